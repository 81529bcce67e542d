"""A plain phase-shifting decoder, as a whole program: python benchmarks/plain_decoder.py SCAN PROJECTOR.npz OUT.npy

It reads a thorough scan's fine waves, unwraps them by their beats, and triangulates with a calibrated projector.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

_USUAL, _PHASES = 3, 4
_MIN_MODULATION = 0.02  # of the strongest


def decode(folder: Path, projector: dict[str, np.ndarray]) -> np.ndarray:
    paths, periods = sorted(folder.glob("pattern_*"))[_USUAL:], projector["periods_px"]
    frames = np.array([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths], np.float32)
    first, second, third, fourth = frames.reshape(_PHASES, len(periods), *frames.shape[1:])
    cosine, sine = third - first, second - fourth
    cycles, modulation = np.arctan2(sine, cosine) / np.float32(2 * np.pi), np.hypot(cosine, sine).mean(0)

    def nearest(guess: np.ndarray, phase: np.ndarray, period: float) -> np.ndarray:
        return period * (phase + np.rint(guess / period - phase))

    column = projector["middle_column"]
    for index in np.argsort(periods)[1:]:  # from the slowest beat to the quickest
        column = nearest(column, cycles[0] - cycles[index], 1 / (1 / periods[0] - 1 / periods[index]))
    column = np.mean([nearest(column, phase, period) for phase, period in zip(cycles, periods, strict=True)], 0)
    offset, inverse_depth = column - projector["middle_column"], np.float32(0)
    for coefficient in projector["inverse_depth"]:
        inverse_depth = inverse_depth * offset + coefficient
    return np.where(modulation > _MIN_MODULATION * modulation.max(), 1 / inverse_depth, np.nan)


if __name__ == "__main__":
    np.save(sys.argv[3], decode(Path(sys.argv[1]), dict(np.load(sys.argv[2]))))
