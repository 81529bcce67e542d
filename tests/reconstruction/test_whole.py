"""Whole objects on the virtual turntable, against their known shapes and poses."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from distributed import LocalCluster
from scipy.spatial import KDTree

from nelu3d.core.errors import Refusal
from nelu3d.core.views import ViewLabel, write_labels
from nelu3d.core.whole import Whole
from nelu3d.geometry.rigid import separation_mm, transform_points
from nelu3d.reconstruction.settings import DEFAULTS, ROUGH
from nelu3d.reconstruction.whole import merging
from nelu3d.reconstruction.whole.solved_view import solve_view
from nelu3d.scanner.turning.merging import merge
from tests.reconstruction.bench import Bench, stand_in_for_a_gpu

UNOPTIMISED = replace(DEFAULTS, whole=replace(DEFAULTS.whole, sdf=replace(DEFAULTS.whole.sdf, steps=0)))


class Turntable:
    def __init__(self, calibration):
        self.bench, self.calibration = Bench(), calibration
        self.captures = {}
        self.bench.rig.clear()
        self.empty = self.bench.capture()
        self.table = solve_view(self.empty, calibration)

    def put(self, shape, label):
        self.bench.rig.place(shape)
        self.bench.rig.lay(int(label.placement), label.angle_deg)
        return np.vstack([np.column_stack(self.bench.rig.object_pose()), [0, 0, 0, 1]])

    def solved(self, shape, placements, step_deg):
        turns = [(str(placement), angle) for placement in placements for angle in range(0, 360, step_deg)]
        views = {}
        for label in (ViewLabel(f"{n:03d}", *turn) for n, turn in enumerate(turns)):
            self.put(shape, label)
            capture = self.captures[shape, label] = self.bench.capture()
            views[label] = solve_view(replace(capture, empty=self.empty), self.calibration)
        return views

    def merged(self, views, settings=DEFAULTS):
        return merging.merge_views(views, self.calibration, self.table, settings=settings)

    def errors_mm(self, shape, whole):
        self.put(shape, ViewLabel("", "0", 0))
        return np.abs(self.bench.rig.true_distance_mm(whole.mesh.vertices_mm[whole.mesh.triangles].mean(1)))

    def pose_errors_mm(self, shape, labels, whole):
        true = {label.name: self.put(shape, label) for label in labels}
        first, points_mm = true[whole.report["frame"]], whole.mesh.vertices_mm[::100].astype(float)
        misplaced = (
            view["first_from_view"] @ true[view["name"]] @ np.linalg.inv(first) for view in whole.report["views"]
        )
        return np.array([separation_mm(motion, np.eye(4), points_mm) for motion in misplaced])


@pytest.fixture(scope="module")
def table(virtual_calibration):
    return Turntable(virtual_calibration)


@pytest.fixture(scope="module")
def views(table):
    return table.solved("figure", (0, 1), 60)


@pytest.fixture(scope="module")
def round_views(table):
    return table.solved("pawn", (0,), 60)


@pytest.fixture(scope="module")
def whole(table, views):
    return table.merged(views)


def test_two_placements_make_one_closed_object_without_the_table(table, views, whole):
    errors_mm, solid = table.errors_mm("figure", whole), trimesh.Trimesh(whole.solid.vertices_mm, whole.solid.triangles)
    assert errors_mm.mean() < 0.04
    assert errors_mm.max() < 2
    assert table.pose_errors_mm("figure", views, whole).max() < 0.08
    assert (solid.is_watertight, solid.is_winding_consistent, solid.euler_number) == (True, True, 2)
    assert whole.report["solid"]["volume_mm3"] == pytest.approx(solid.volume, rel=1e-3)
    assert whole.report["measured"]["share"] > 0.9
    assert (~whole.made_up).sum() == len(whole.mesh.vertices_mm) == len(whole.sigma_mm)


def test_the_sigmas_cover_the_errors_and_keep_what_all_views_share(table, views, whole):
    table.put("figure", ViewLabel("", "0", 0))
    assert np.mean(np.abs(table.bench.rig.true_distance_mm(whole.mesh.vertices_mm)) < 2 * whole.sigma_mm) > 0.95
    assert np.median(whole.sigma_mm) < 0.1
    waxen = {label: replace(view, shared_sigma_mm=0.2) for label, view in list(views.items())[:6]}
    assert table.merged(waxen, ROUGH).sigma_mm.min() > 0.2


def test_the_photographs_earn_a_fifth_of_the_error(table, views, whole):
    fused = table.merged(views, UNOPTIMISED)
    assert table.errors_mm("figure", whole).mean() < 0.8 * table.errors_mm("figure", fused).mean()


@pytest.mark.parametrize("witnesses", [2, 6])
def test_an_unsure_view_that_sees_through_the_part_carves_no_hole_in_it(table, views, witnesses):
    some = dict(list(views.items())[:witnesses])
    label, view = next(iter(some.items()))
    depth = view.depth
    rows, columns = np.nonzero(depth.point_at >= 0)
    row, column = int(np.median(rows)), int(np.median(columns))
    patch = np.s_[row - 8 : row + 8, column - 8 : column + 8]
    points, free_mm, sigma_mm = depth.point_at[patch].ravel(), depth.free_mm.copy(), depth.sigma_mm.copy()
    points_mm = depth.points_mm.copy()
    points_mm[points] *= 1.012  # 7 mm too deep, as bounced light can put them
    free_mm[patch], sigma_mm[points] = 1.012 * free_mm[patch], 0.5
    some[label] = replace(view, depth=replace(depth, points_mm=points_mm, free_mm=free_mm, sigma_mm=sigma_mm))
    solid = table.merged(some, UNOPTIMISED).solid
    gaps_mm = KDTree(solid.vertices_mm).query(depth.points_mm[points])[0]
    assert np.percentile(gaps_mm, 80) < depth.pixel_mm


def test_the_folder_reads_back(whole, tmp_path):
    loaded = Whole.load(whole.save(tmp_path / "whole"))
    np.testing.assert_array_equal(loaded.solid.triangles, whole.solid.triangles)
    np.testing.assert_array_equal(loaded.sigma_mm, whole.sigma_mm)
    assert loaded.report == whole.report


def test_views_with_no_angles_are_joined_and_a_stranger_is_left_out_by_name(table, views, round_views):
    unlabelled = {ViewLabel(label.name): view for label, view in list(views.items())[:8]}
    whole = table.merged(unlabelled | {ViewLabel("stranger"): next(iter(round_views.values()))}, ROUGH)
    assert list(whole.report["left_out"]) == ["stranger"]
    assert table.pose_errors_mm("figure", views, whole).max() < 0.2


def test_a_table_that_counts_backwards_and_slips_is_overruled(table, views):
    upright = list(views.items())[:6]
    told = {replace(label, angle_deg=3 * (n > 2) - label.angle_deg): view for n, (label, view) in enumerate(upright)}
    whole = table.merged(told, ROUGH)
    assert not whole.report["left_out"]
    assert table.pose_errors_mm("figure", views, whole).max() < 0.2


def test_a_round_part_takes_its_angles_from_the_table_and_its_underside_is_made_up(table, round_views):
    whole = table.merged(round_views, ROUGH)
    assert np.median(table.errors_mm("pawn", whole)) < 0.15
    turns = [np.trace(np.array(view["first_from_view"])[:3, :3]) for view in whole.report["views"]]
    assert turns == pytest.approx([3, 2, 0, -1, 0, 2], abs=0.02)  # 1 + 2 cos(angle)
    assert whole.report["scan_next"]["side"] == "underside"
    x, y, heights_mm = transform_points(whole.solid.vertices_mm, whole.table_from_camera).T
    underside = (np.hypot(x, y) < 20) & (heights_mm < 5)
    assert (heights_mm.min() > -1.5, underside.sum() > 300, whole.made_up[underside].all()) == (True, True, True)


def test_views_of_two_objects_are_refused(table, views, round_views):
    other = {ViewLabel(f"1{label.name}", "other", label.angle_deg): view for label, view in round_views.items()}
    with pytest.raises(Refusal, match="No sound fit"):
        table.merged(dict(list(views.items())[:6]) | other, ROUGH)


def test_one_view_is_refused_and_so_are_mostly_failed_ones(table, views):
    first, second, *_ = views
    with pytest.raises(Refusal, match="at least two"):
        table.merged({first: views[first]})
    with pytest.raises(Refusal, match="view 001: Too dark"):
        table.merged({first: views[first], second: Refusal("Too dark.")})


def test_a_folder_is_merged_alike_on_a_cluster_and_a_large_camera_is_thinned(table, views, tmp_path, monkeypatch):
    labels, calibration = list(views)[:6], table.calibration.save(tmp_path / "rig.nelu")
    for label in labels:
        table.captures["figure", label].write(tmp_path / "views" / label.name)
    table.empty.write(tmp_path / "views" / "empty")
    write_labels(tmp_path / "views", labels)
    monkeypatch.setattr("nelu3d.reconstruction.whole.solved_view._MAX_POINTS", 4000)
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        there = merge(tmp_path / "views", calibration, scheduler=cluster.scheduler_address)
    here = merge(tmp_path / "views", calibration)
    assert there.report["measured"] == here.report["measured"]
    assert here.report["measured"]["cell_mm"] == pytest.approx(2 * views[labels[0]].depth.pixel_mm, rel=0.05)
    assert table.errors_mm("figure", here).mean() < 0.1


def test_a_merge_in_torch_agrees_with_the_kernels(table, views, whole, monkeypatch):
    stand_in_for_a_gpu(monkeypatch)
    in_torch = merging.merge_views(views, table.calibration, table.table, device="cuda")
    assert 0 < np.abs(in_torch.solid.vertices_mm - whole.solid.vertices_mm).max() < 0.005
