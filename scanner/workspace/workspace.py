"""The workspace: one folder for profiles, calibrations with their sweeps, scans and logs."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nelu3d import profiles
from nelu3d.core.errors import Action, Refusal, refusing_unusable_paths
from nelu3d.core.files import atomic
from nelu3d.core.folders import expand_home, workspace_home
from nelu3d.core.json_files import make_storable
from nelu3d.profiles.reading import parse_document, parse_profile, read_profile, read_text, suggest
from nelu3d.profiles.rig import RigProfile
from nelu3d.profiles.writing import edit_profile, format_profile
from nelu3d.scanner.workspace.calibrations import Calibrations

if TYPE_CHECKING:
    from nelu3d.metrology.artefacts.verification import Verification
    from nelu3d.scanner.workspace.history import Scan

_BUNDLED = Path(profiles.__file__).parent / "bundled"
_TEMPLATES = Path(profiles.__file__).parent / "templates"


@dataclass(frozen=True)
class RigFile:
    name: str
    path: Path
    key: str  # names the rig's calibrations and its lock

    @property
    def bundled(self) -> bool:
        return self.path.parent == _BUNDLED

    @property
    def reference(self) -> str:
        """Return what `Workspace.rig` finds it by: its name, or its path if it lies outside the workspace."""
        return self.name if self.key == self.name.lower() else str(self.path)

    def read(self) -> RigProfile:
        return read_profile(self.path)


class Workspace:
    """Nothing is created until something is saved."""

    def __init__(self, home: Path | str | None = None) -> None:
        self.home = workspace_home(home)

    @refusing_unusable_paths()
    def rigs(self) -> list[RigFile]:
        """Return the user's rigs, then the bundled ones that they have not edited."""
        own = _profiles_in(self.home / "profiles")
        bundled = {name: path for name, path in _profiles_in(_BUNDLED).items() if name not in own}
        return [RigFile(path.stem, path, name) for name, path in (own | bundled).items()]

    def templates(self) -> dict[str, Path]:
        return _profiles_in(_TEMPLATES) | _profiles_in(_BUNDLED)

    @refusing_unusable_paths()
    def rig(self, rig: str | Path) -> RigFile:
        """Find a rig by name, or by the path of a TOML file."""
        known, path = self.rigs(), expand_home(rig).resolve()
        for found in known:
            if found.key == str(rig).lower() or found.path.resolve() == path:
                return found
        if path.is_file():
            # Two benches may each have a rig.toml, and must never be given each other's calibration.
            return RigFile(path.stem, path, f"{path.stem}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}")
        if path.suffix.lower() == ".toml":
            raise Refusal(f"There is no profile at {path}.", "Check the path, or make a new rig.", Action.new_rig)
        if str(rig).lower() in self.templates():
            raise Refusal(f"{rig} is a template.", "Make your own rig from it.", Action.new_rig)
        raise Refusal(f"There is no rig named {rig}.", f"{suggest(str(rig), (found.key for found in known))}")

    def template(self, name: str) -> dict[str, Any]:
        """Return a template's tables, to be filled in and given to `create_rig`."""
        path = self.templates().get(name.lower())
        if path is None:
            raise Refusal(f"There is no template named {name}.", f"{suggest(name, self.templates())}")
        return parse_document(read_text(path), path).unwrap()

    def new_rig_path(self, name: str, force: bool = False) -> Path:
        if not re.fullmatch(r"\w([\w -]{0,62}\w)?", name) or re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name):
            raise Refusal(f"{name!r} cannot name a rig.", "Use letters, digits and hyphens, as in bench-2.")
        taken = next((found for found in self.rigs() if found.key == name.lower()), None)
        if taken and not force:
            raise Refusal(
                f"There is already a rig named {taken.name}.", "Choose another name, or replace it.", Action.overwrite
            )
        return taken.path if taken and not taken.bundled else self.home / "profiles" / f"{name}.toml"

    def create_rig(self, name: str, tables: Mapping[str, Any], force: bool = False) -> RigFile:
        _save_profile(format_profile(tables), self.new_rig_path(name, force))
        return self.rig(name)

    def edit_rig(self, rig: str | Path, changes: Mapping[str, Any]) -> RigFile:
        """Set each "table.key", keeping the comments. Nothing is saved unless the whole profile is then right."""
        found = self.rig(rig)
        text, path = read_text(found.path), found.path
        if found.bundled:
            text, path = format_profile(self.template(found.name)), self.new_rig_path(found.name, force=True)
        _save_profile(edit_profile(text, changes, path), path)
        return self.rig(path)

    def calibrations(self, rig: str | Path) -> Calibrations:
        return Calibrations(self.home / "calibrations" / self.rig(rig).key)

    def scans(self, words: str = "") -> "list[Scan]":
        """Return the scans, newest first, in whose part, operator, note, rig or time every one of the words occurs."""
        from nelu3d.scanner.workspace.history import search

        return search(self.home / "scans", words)

    def scan(self, name: str) -> "Scan":
        """Find a scan by its name, or by the path of its folder or of anything in it."""
        from nelu3d.scanner.workspace.history import find_named

        if scan := find_named(self.scans(), name):
            return scan
        raise Refusal(
            f"There is no scan named {name} in {self.home}.",
            "Look its name up in the list of scans.",
            Action.list_scans,
        )

    def verifications(self, rig: str | Path) -> "list[Verification]":
        """Return a rig's trend, oldest first."""
        from nelu3d.metrology.artefacts.verification import verifications

        return verifications(self.home / "verifications", self.rig(rig).key)

    def remembered(self, what: str) -> str:
        """Return the last rig or operator, or nothing."""
        with suppress(OSError, UnicodeError):
            return (self.home / f"last-{what}.txt").read_text("utf-8")
        return ""

    def remember(self, what: str, text: str) -> None:
        with suppress(Refusal), atomic(self.home / f"last-{what}.txt", force=True) as draft:
            draft.write_text(text, "utf-8")

    def unused(self, kind: str, suffix: str = "") -> Path:
        """Return a free path in one of the workspace's folders, named after the time."""
        return self.free_path(kind, datetime.now().strftime("%Y-%m-%d_%H%M%S"), suffix)

    def free_path(self, kind: str, stem: str, suffix: str = "") -> Path:
        paths = (self.home / kind / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        return next(path for path in paths if not path.exists())


def _profiles_in(folder: Path) -> dict[str, Path]:
    paths = (path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".toml")
    return {path.stem.lower(): path for path in paths}


def _save_profile(text: str, path: Path) -> None:
    if make_storable(text) != text:
        raise Refusal(
            "Nothing was saved, because a setting holds a character that is not Unicode.",
            "Set the terminal's encoding to UTF-8, or rename the file that the setting names.",
        )
    try:
        parse_profile(text, path)
    except Refusal as refusal:
        raise refusal.within(before="Nothing was saved, because the profile would be wrong.") from refusal
    with atomic(path, force=True) as draft:
        draft.write_text(text, "utf-8")
