"""Normal equations whose shared unknowns are few, and whose poses are tied to one another only by the light."""

from dataclasses import dataclass, field

import numpy as np

from nelu3d.calibration.camera.bundle import POSE, SHARED


@dataclass
class NormalEquations:
    """Each block is J' W J with one more row and column for the residual, so that one product fills it."""

    stops: np.ndarray  # (stops, SHARED + POSE + 1, the same): the shared unknowns, that stop's pose, the residual
    tied: list[int] = field(default_factory=list)  # the stops that `ties` holds
    ties: np.ndarray | None = None  # square, over the shared unknowns, each tied stop's pose, and the residual

    @classmethod
    def empty(cls, stops: int) -> "NormalEquations":
        return cls(np.zeros((stops, SHARED + POSE + 1, SHARED + POSE + 1)))

    def add(self, stop: int, whitened_rows: np.ndarray) -> None:
        self.stops[stop] += whitened_rows.T @ whitened_rows

    def eliminate_poses(self) -> "Reduced":
        """Form the Schur complement. Untied poses go one by one, so the work grows only with the number of stops."""
        rest, pose = np.r_[:SHARED, -1], slice(SHARED, -1)
        own, coupling = self.stops[:, pose, pose], self.stops[:, pose][:, :, rest]
        reduced, covariance = self.stops.sum(0)[np.ix_(rest, rest)], np.linalg.inv(own)
        following, joint = covariance @ coupling, coupling.copy()
        if self.ties is not None:
            tied_own = self.ties[pose, pose].copy()
            for place, stop in enumerate(self.tied):
                block = slice(POSE * place, POSE * (place + 1))
                tied_own[block, block] += own[stop]
            joint[self.tied] += self.ties[pose][:, rest].reshape(len(self.tied), POSE, -1)
            solved = np.linalg.solve(tied_own, joint[self.tied].reshape(len(tied_own), -1))
            following[self.tied] = solved.reshape(len(self.tied), POSE, -1)
            reduced += self.ties[np.ix_(rest, rest)]
        reduced -= np.tensordot(joint, following, ((0, 1), (0, 1)))
        return Reduced(reduced[:-1, :-1], reduced[:-1, -1], following, covariance)


@dataclass(frozen=True, eq=False)
class Reduced:
    information: np.ndarray  # (SHARED, SHARED)
    gradient: np.ndarray  # (SHARED,)
    following: np.ndarray  # (stops, POSE, SHARED + 1)
    pose_covariance: np.ndarray  # (stops, POSE, POSE), from each stop's own terms, with the shared unknowns known

    def pose_steps(self, shared_step: np.ndarray) -> np.ndarray:
        return self.following[..., -1] - self.following[..., :-1] @ shared_step
