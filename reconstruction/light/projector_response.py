"""Watching a scan's residuals for signs that the projector is no longer the one that was calibrated."""

from nelu3d.reconstruction.light.ambient import Ambient

from nelu3d.core.errors import Action, Refusal


def require_same_response(ambient: Ambient, most_gamma_change: float) -> None:
    change = ambient.gamma_change
    if abs(change) > most_gamma_change:
        raise Refusal(
            f"The patterns' mid-tones are {'darker' if change > 0 else 'brighter'} than they were in the sweep, as if "
            f"the gamma had changed by {abs(change):.0%}.",
            "Undo any change to the projector's picture settings or to the camera's gamma, or recalibrate.",
            Action.calibrate,
        )
