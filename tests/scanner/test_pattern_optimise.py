import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.progress import Progress
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.scanner.patterns import make_patterns
from nelu3d.scanner.patterns.optimise import Conditions, optimise_patterns
from nelu3d.ui import cli
from tests.scanner import benches

WIDTH = 400
RIG = Conditions(disparity_px=100)


def decode(patterns, rig):
    """Share of false matches under heavy noise, and the median error in pixels of the refinement."""
    light = gaussian_filter1d((np.array(patterns.images)[:, 0] / 255) ** rig.gamma, rig.blur_px)
    seen = 0.7 * light + 0.1 + np.random.default_rng(0).normal(0, 0.06, (8, *light.shape))

    def windows(values):
        stacked = np.moveaxis(sliding_window_view(values, 5, -1), -3, -2)
        flat = stacked.reshape(*stacked.shape[:-2], -1)
        flat = flat - flat.mean(-1, keepdims=True)
        return flat / (np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-9)

    column = np.arange(WIDTH - 4)
    in_range = np.abs(column - column[:, None]) <= rig.disparity_px / 2
    found = np.where(in_range, windows(seen) @ windows(light).T, -1).argmax(-1)
    slope = np.linalg.norm(np.gradient(light, axis=1), axis=0)
    return (np.abs(found - column) > 4).mean(), np.median(rig.noise / (slope + 1e-9))


def test_optimised_patterns_halve_the_false_matches_and_keep_the_precision():
    false_matches, error_px = decode(optimise_patterns(WIDTH, 4, 3, RIG), RIG)
    for family in ("mixed", "random", "sine"):
        # Of the same finest period.
        rival = decode(make_patterns(PatternSettings(family=family, stripes=WIDTH / 16), WIDTH, 4), RIG)
        assert false_matches < rival[0] / 2
        assert error_px < 1.05 * rival[1]


def test_a_blurred_rig_gets_wider_stripes_in_the_direction_asked_for():
    def crossings(blur_px):
        rig = Conditions(blur_px=blur_px, disparity_px=60, gamma=1, shortest_period_px=6)
        images = np.array(optimise_patterns(4, 240, 3, rig, angle_deg=90).images)
        assert (images == images[..., :1]).all()
        return np.diff(images[..., 0] > 127).sum()

    assert crossings(4) < 0.7 * crossings(0.5)


def test_nonsense_is_refused_and_a_run_can_be_cancelled():
    with pytest.raises(Refusal, match="noise = nan"):
        Conditions(noise=float("nan"))
    with pytest.raises(Refusal, match="1 to 44"):
        optimise_patterns(WIDTH, 4, 0, RIG)
    progress = Progress(lambda step: progress.cancel())
    with pytest.raises(Cancelled):
        optimise_patterns(WIDTH, 4, 3, RIG, progress=progress)


def test_the_command_designs_for_the_calibrated_rig_and_says_when_it_cannot(tmp_path_factory, monkeypatch, capsys):
    home = benches.calibrated_workspace(tmp_path_factory).home
    monkeypatch.setenv("NELU3D_HOME", str(home))
    command = ["patterns", "optimise", "--rig", benches.RIG, "--noise", "0.02", "--use", "--out"]
    assert cli.run([*command, str(home / "first")]) == 0
    printed = capsys.readouterr().out
    assert ("Warning" in printed, "a noise of 0.02," in printed) == (False, True)
    assert float(re.search(r"depth range of (\d+)", printed)[1]) == pytest.approx(59, abs=4)
    # The profile now holds patterns that the calibration has never seen.
    assert cli.run([*command, str(home / "second"), "--disparity-px", "30"]) == 0
    assert "typical values are used" in capsys.readouterr().out
