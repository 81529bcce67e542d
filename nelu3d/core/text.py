"""Text that came from a user or a file name, and may hold anything."""

import re
from typing import Annotated

from pydantic import BeforeValidator


def storable(text: object) -> object:
    """Python reads a byte that is not UTF-8 as a lone surrogate, which no file can hold. It becomes U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text) if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(storable)]
