"""Plain parts, whose faces alone do not say how their views fit together."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.plain_parts import ON_ITS_SIDE, UPRIGHT, UPSIDE_DOWN, Presentation, Step, block, cylinder, ell, tray
from nelu3d import Inspection
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.views import ViewLabel
from nelu3d.core.whole import Whole
from nelu3d.drivers.virtual.shapes import Pose, column
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.relations import distance
from nelu3d.reconstruction.settings import DEFAULTS, ROUGH
from nelu3d.reconstruction.whole.merging import merge_views
from nelu3d.reconstruction.whole.solved_view import solve_view
from tests.reconstruction.bench import Bench, thorough
from tests.reconstruction.plugs import ALMOST_SYMMETRIC_PLUG, dented

ELL = ell((30, 16, 20), 0.2)


class Table:
    def __init__(self, calibration, *patterns):
        self.bench, self.calibration = Bench(*patterns), calibration
        self.bench.rig.clear()
        empty = self.bench.capture()
        self.empty = replace(empty, info=empty.info.model_copy(update={"reference_for": calibration.summary.id}))
        self.bare = solve_view(self.empty, calibration)

    def solve(self, shown):
        captures = ((label, self.bench.capture()) for label in shown.staged(self.bench.rig))
        return {label: solve_view(replace(one, empty=self.empty), self.calibration) for label, one in captures}

    def merge(self, views, settings=DEFAULTS):
        return merge_views(views, self.calibration, self.bare, settings=settings)


def errors_mm(shown, whole):
    return np.abs(shown.part.distance_mm(shown.in_part_frame(whole)[0]))


def assert_true_to_size(shown, whole, max_error_mm=0.25):
    sizes = shown.size_errors_mm(whole)
    assert len(sizes) >= 2
    for error_mm, sigma_mm in sizes:
        assert abs(error_mm) < min(3 * sigma_mm, max_error_mm)  # a pixel is 0.62 mm wide


@pytest.fixture(scope="module")
def table(virtual_calibration):
    return Table(virtual_calibration)


@pytest.fixture(scope="module")
def steady(table):
    shown = Presentation.of(ELL)
    views = table.solve(shown)
    return shown, views, table.merge(views)


def test_a_steady_table_gives_the_right_size_and_no_warning(steady):
    shown, _, whole = steady
    assert_true_to_size(shown, whole)
    assert whole.report["warnings"] == []


def test_a_part_that_slips_along_a_face_keeps_its_length_and_the_slip_is_told(table, steady):
    poses = dict(steady[0].poses)
    for label in list(poses)[4:]:
        poses[label] = Pose(poses[label].rotation, poses[label].origin + poses[label].rotation @ column(1.5, 0, 0))
    slipped = Presentation(ELL, {label: pose for label, pose in poses.items() if label.angle_deg >= 180})
    whole = table.merge(steady[1] | table.solve(slipped))
    assert_true_to_size(steady[0], whole)
    (warning,) = whole.report["warnings"]
    assert "slipped on the table before view 004" in warning


def test_a_part_turned_by_hand_keeps_its_size_and_is_less_sure_than_on_a_table(table, steady):
    shown = Presentation.of(ELL, handling="by hand", seed=1).unlabelled()
    whole = table.merge(table.solve(shown))
    assert_true_to_size(shown, whole, 0.45)  # only the outlines hold it, and their sigma is a quarter of a pixel
    assert np.median(whole.shared_sigma_mm) > np.median(steady[2].shared_sigma_mm)


def test_wrong_angles_are_told_and_overruled(table, steady):
    shown, views, _ = steady
    whole = table.merge({replace(label, angle_deg=0.9 * label.angle_deg): view for label, view in views.items()})
    assert_true_to_size(shown, whole)
    assert any("The recorded angle is wrong" in text and "not 40.5" in text for text in whole.report["warnings"])


def test_a_table_that_never_turned_is_told_and_gives_one_side(table, steady):
    (first, *_) = steady[0].poses.values()
    shown = Presentation(ELL, {ViewLabel(f"{n:03d}", "1", 90.0 * n): first for n in range(4)})
    whole = table.merge(table.solve(shown), ROUGH)
    assert any("The part did not turn" in text for text in whole.report["warnings"])
    assert np.median(errors_mm(shown, whole)) < 0.1
    assert whole.report["measured"]["area_mm2"] < 0.7 * steady[2].report["measured"]["area_mm2"]


def test_two_ends_at_an_unknown_angle_are_refused_until_a_placement_shows_both(virtual_calibration):
    table = Table(virtual_calibration)  # its own, so that earlier tests do not choose its noise
    shown = Presentation.of(ALMOST_SYMMETRIC_PLUG, (UPRIGHT, UPSIDE_DOWN, ON_ITS_SIDE), views=6)
    first, second = table.solve(shown), table.solve(shown)
    with pytest.raises(Refusal, match=r"more than one way.*on its side") as refused:
        table.merge(dict(list(first.items())[:12]), ROUGH)
    assert refused.value.action is Action.add_placement
    for whole in map(table.merge, (first, second)):  # end for end, it fits the second's noise nearly as well
        assert np.percentile(errors_mm(shown, whole), 99.8) < 0.27
        assert np.mean(errors_mm(shown, whole) > 3 * whole.sigma_mm) < 0.002
        assert whole.report["warnings"] == []


def test_two_shallow_marks_at_an_unknown_angle_are_refused(table):
    marked = dented(cylinder((26, 20, 26), 1), (12, -59.6, 0), (3, 59.6, 13), radius_mm=40)  # 0.4 mm deep
    with pytest.raises(Refusal, match="more than one way"):
        table.merge(table.solve(Presentation.of(marked, (UPRIGHT, UPSIDE_DOWN), views=6)), ROUGH)


def test_a_fully_round_part_merges_when_turned_over(table):
    shown = Presentation.of(cylinder((24, 16, 24), 1), (UPRIGHT, UPSIDE_DOWN), views=6)
    whole = table.merge(table.solve(shown))
    assert_true_to_size(shown, whole)
    assert any("taken to be turned over" in text for text in whole.report["warnings"])


def test_a_dent_underneath_is_never_put_on_top(table):
    shown = Presentation.of(dented(block((28, 14, 18), 0.5), (10, 20.5, 4)), (UPRIGHT, UPSIDE_DOWN), views=6)
    points_mm = shown.in_part_frame(table.merge(table.solve(shown)))[0]
    inner = points_mm[(np.abs(points_mm[:, 0]) < 25) & (np.abs(points_mm[:, 2]) < 15), 1]
    assert inner[inner < 0].max() < -13.7
    assert 12.3 < inner[inner > 0].min() < 13.3  # its rim hides its bottom, at 12.5


def test_what_a_face_shares_reaches_the_folder_and_the_uncertainty_of_a_size(steady, tmp_path):
    shown, _, whole = steady
    faces = [(shown.camera_from_part("000") @ [x, 10, 0, 1])[:3] for x in (-30, 30)]

    def length(folder):
        inspection = Inspection.open(folder)
        return distance(*(inspection.select(face, "plane") for face in faces)).reading

    loose = replace(whole, shared_sigma_mm=whole.shared_sigma_mm + 0.2).save(tmp_path / "loose")
    assert length(loose).value == pytest.approx(60, abs=0.1)
    assert length(loose).high > 60.8
    (loose / "shared_sigma.npy").unlink()  # as in a folder that an earlier version wrote
    assert Whole.load(loose).shared_sigma_mm is None
    assert length(loose).high < 60.2


def test_a_good_tray_passes_and_none_of_the_stand_is_in_it(table):
    part, model = tray()
    shown = Presentation.of(part, seed=2)
    whole = table.merge(table.solve(shown))
    assert errors_mm(shown, whole).max() < 1.5 * whole.report["measured"]["cell_mm"]
    inspection = Inspection.of(whole).compared(CadModel("tray", model.vertices, model.faces, "mm"))
    report = inspection.judge(Plan(tolerance_mm=0.6))
    assert report.passed, (report.summary, report.rows)


def test_a_round_a_chamfer_and_a_scratch_are_as_the_photographs_show_them(thorough_calibration):
    true, table = Step(rounding_mm=1.5, chamfer_mm=1.5, scratch_mm=0.25), Table(thorough_calibration, thorough)
    shown = Presentation.of(true.part, (UPRIGHT, ON_ITS_SIDE), views=6)
    found = true.measure(shown.in_part_frame(table.merge(table.solve(shown)))[0])
    assert found.rounding_mm == pytest.approx(1.5, abs=0.2)
    assert found.chamfer_mm == pytest.approx(1.5, abs=0.3)
    assert found.scratch_mm == pytest.approx(0.25, abs=0.08)


def test_views_under_a_projector_that_has_turned_say_so_and_their_sigma_covers_it(virtual_calibration, table, steady):
    turned, shown = Table(virtual_calibration), steady[0]
    turned.bench.rig.configure(turned.bench.rig.settings.model_copy(update={"projector_bump_deg": 0.08}))
    turned.empty = turned.bench.capture()
    turned.bare = solve_view(turned.empty, virtual_calibration)
    whole = turned.merge(turned.solve(shown))
    good = table.merge({label: replace(view, drift=None) for label, view in steady[1].items()}).report
    assert steady[2].report["stretch"] is None
    assert abs(good["stretch"]["share"]) < 0.001 < whole.report["stretch"]["share"] / 3
    assert "the views disagree" in " ".join(whole.report["warnings"])
    assert "agree with each other" in " ".join(good["warnings"])
    assert np.median(whole.shared_sigma_mm) > 0.003 * min(shown.part.half_mm)
