"""The refusals that every kind of stage shares."""

from nelu3d.core.errors import DeviceError


def require_homed(homed: bool) -> None:
    if not homed:
        raise DeviceError("The stage does not know where it is. Home it first.")


def require_within(position_mm: float, travel_mm: float) -> None:
    if not -1e-6 <= position_mm <= travel_mm + 1e-6:
        raise DeviceError(
            f"{position_mm:g} mm is outside the stage's travel of 0 to {travel_mm:g} mm. "
            "Shorten the sweep, or correct travel_mm in the profile."
        )
