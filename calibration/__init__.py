"""From a recorded sweep to a calibration: board tracking, intrinsics, and the colour field."""

import reconstruction  # noqa: F401  It configures torch, and so must come before any module here that loads torch.
