"""What is known of the shared unknowns beforehand, and how much of it the photographs allow us to keep.

Each group of unknowns has a few widths of prior, narrowest first. A wider one is taken only when its marginal
likelihood is clearly better, so given intrinsics and a flat board stand until the photographs contradict them.
"""

from dataclasses import dataclass, replace

import numpy as np

from nelu3d.calibration.camera import bundle as unknowns
from nelu3d.calibration.camera.bundle import DEGREES, SHARED, Bundle
from nelu3d.calibration.camera.normal_equations import Reduced

_HELD_OR_FREE = (0.0, 0.03, 0.2, 1.0)


@dataclass(frozen=True, eq=False)
class Group:
    columns: np.ndarray
    sigma: np.ndarray | float  # at a width of 1
    widths: tuple[float, ...] = (1.0,)
    chosen: int = 0
    rarity: float = 4.0  # the log odds against any width but the narrowest


@dataclass(frozen=True, eq=False)
class Priors:
    """Unknowns that are in no group are held at their mean."""

    mean: np.ndarray  # (SHARED,)
    groups: dict[str, Group]

    @classmethod
    def of_camera_and_board(cls, start: Bundle, intrinsics_given: bool) -> "Priors":
        camera = start.camera
        size, radius = max(camera.width, camera.height), np.hypot(camera.width, camera.height) / 2 / camera.focal_px
        unknown = _HELD_OR_FREE if intrinsics_given else (1.0,)
        stretch_widths = _HELD_OR_FREE if intrinsics_given else (0.03, 0.2, 1.0)
        height_mm = start.half_board_mm.max() / 100 / (DEGREES - 1) ** 2
        groups = {
            "focal length": Group(unknowns.FOCAL, camera.focal_px * (0.1 if intrinsics_given else 1), unknown),
            "pixel shape": Group(unknowns.ASPECT, 0.01 * camera.focal_px, _HELD_OR_FREE, rarity=8.0),
            "principal point": Group(unknowns.PRINCIPAL_POINT, 0.05 * size, unknown),
            "distortion": Group(unknowns.RADIAL, np.array([0.1 / radius**2, 0.03 / radius**4]), unknown),
            "fine distortion": Group(unknowns.RADIAL_K3, 0.03 / radius**6, _HELD_OR_FREE),
            "decentring": Group(unknowns.TANGENTIAL, 0.002, _HELD_OR_FREE if intrinsics_given else (0.3, 1.0)),
            "stretch": Group(unknowns.PRINT_STRETCH, 0.005, stretch_widths, rarity=2.0),
            "bow": Group(unknowns.FLATNESS[DEGREES == 2], height_mm[DEGREES == 2], (0.0, 0.15, 1.0), rarity=0.5),
            "waves": Group(unknowns.FLATNESS[DEGREES > 2], height_mm[DEGREES > 2], _HELD_OR_FREE),
        }
        return cls(start.shared.copy(), groups)

    def with_group(self, name: str, group: Group) -> "Priors":
        return replace(self, groups=self.groups | {name: group})

    def with_mean(self, columns: np.ndarray, values: np.ndarray | float) -> "Priors":
        mean = self.mean.copy()
        mean[columns] = values
        return replace(self, mean=mean)

    def sigmas(self) -> np.ndarray:
        sigmas = np.zeros(SHARED)
        for group in self.groups.values():
            sigmas[group.columns] = np.multiply(group.sigma, group.widths[group.chosen])
        return sigmas

    def posterior(self, equations: Reduced, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the best shared unknowns, their covariance, and the log marginal likelihood up to a constant."""
        sigmas = self.sigmas()
        pull = sigmas * (equations.gradient + equations.information @ (shared - self.mean))
        values, vectors = np.linalg.eigh(equations.information * np.outer(sigmas, sigmas))
        values = np.maximum(values, 0) + 1
        inverse = vectors / values @ vectors.T
        log_likelihood = (pull @ inverse @ pull - np.log(values).sum()) / 2
        return self.mean + sigmas * (inverse @ pull), inverse * np.outer(sigmas, sigmas), float(log_likelihood)

    def widen_to_fit(self, equations: Reduced, shared: np.ndarray) -> "Priors":
        """Change one group at a time, the one that gains most, for as long as any gains."""

        def merit(priors: Priors) -> float:
            rarity = sum(group.rarity for group in priors.groups.values() if group.chosen)
            return priors.posterior(equations, shared)[2] - rarity

        best = self
        while True:
            others = [
                best.with_group(name, replace(group, chosen=choice))
                for name, group in best.groups.items()
                for choice in range(len(group.widths))
                if choice != group.chosen
            ]
            merits = [merit(other) for other in others]
            if not others or not max(merits) > merit(best) + 0.5:
                return best
            best = others[int(np.argmax(merits))]
