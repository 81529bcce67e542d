"""One click selects a feature, with a model and without."""

import numpy as np
import pytest

from nelu3d import Inspection, Refusal
from nelu3d.drivers.virtual.scenes import STAND_Y, STILL
from nelu3d.drivers.virtual.shapes import column, turn
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.faces import face_named
from nelu3d.metrology.inspection.relations import angle, distance
from tests.inspection import parts
from tests.inspection.specimens import EXAMPLES, View, block, bump, housing

with_and_without_cad = pytest.mark.parametrize("compared", [False, True], ids=["alone", "with CAD"])


@with_and_without_cad
@pytest.mark.parametrize(("at", "height"), [((30, 20, 25), 0.5), ((30, 20, 25), -0.5), ((87, 20, 25), 0.5)])
def test_a_defect_is_never_an_outlier(compared, at, height):
    view = View(block(), warp=bump(at, height))
    inspection = view.inspection.compared(block()) if compared else view.inspection
    assert inspection.select(view.at([60, 10, 25])).form.value == pytest.approx(0.52, abs=0.06)


@with_and_without_cad
def test_a_long_face_is_selected_whole_and_alone(compared):
    view = View(block())
    inspection = view.inspection.compared(block()) if compared else view.inspection
    face = inspection.select(view.at([10, 40, 12]))
    along = (inspection.mesh.vertices_mm[face.vertices] - view.at([0, 0, 0])) @ (view.at([1, 0, 0]) - view.at([0] * 3))
    assert face.kind == "plane"
    assert np.ptp(along) > 75
    assert face.form.value < 0.06


@with_and_without_cad
def test_a_step_is_measured_square_to_its_faces_and_not_along_the_camera(compared, view, aligned):
    inspection = aligned if compared else view.inspection
    top, ledge, end = (inspection.select(view.at(point)) for point in ([5, 5, 26], [66, 30, 16], [80, 30, 8]))
    assert distance(top, ledge).reading.value == pytest.approx(10, abs=0.01)
    assert distance(inspection.select(view.at([66, 30, 16]), "point"), top).reading.value == pytest.approx(10, abs=0.02)
    assert angle(top, end).reading.value == pytest.approx(90, abs=0.05)
    assert "Distance" not in inspection.relate(top, end)


@with_and_without_cad
def test_a_hole_gives_its_diameter_within_its_uncertainty(compared, view, aligned):
    hole = (aligned if compared else view.inspection).select(view.at([13, 21, 20]))
    assert hole.kind == "hole"
    assert hole.diameter.low < 30 < hole.diameter.high
    assert hole.diameter.value == pytest.approx(30, abs=0.03)


def test_figures_are_in_the_parts_frame(view, aligned):
    assert aligned.select(view.at([13, 21, 20])).shape.centre == pytest.approx([25, 30, 13], abs=0.05)
    assert aligned.deviation_at(view.at([5, 5, 26])) == pytest.approx(0, abs=0.05)
    section = aligned.section("y", view.at([5, 30, 26]))
    assert (section.axes, section.level_mm) == (("x", "z"), pytest.approx(30, abs=0.05))
    assert section.flat_mm.max(axis=(0, 1)) == pytest.approx([80, 26], abs=0.1)
    assert np.ptp(section.cad_flat_mm, axis=(0, 1)) == pytest.approx([80, 26], abs=1e-3)
    assert section.save("cut.csv").read_text().startswith("of,x1_mm,z1_mm,x2_mm,z2_mm\nscan,")


def test_a_ball_is_a_sphere_and_nothing_else():
    inspection = Inspection.of(parts.scan(parts.ball_on_plate(), pixels=220))
    point = np.array([-25, 0, 460])
    assert inspection.select(point).diameter.value == pytest.approx(40, abs=0.03)
    with pytest.raises(Refusal, match="no plane at that point"):
        inspection.select(point, "plane")
    face = face_named(CadModel("ball", *parts.ball_on_plate()), "sphere", np.array([-25.0, 0, -20]))
    assert face.shape.radius == pytest.approx(20)


def test_the_example_model_is_the_virtual_rigs_housing():
    bench = turn(0, 35) @ (column(1, -1, -1) * (housing().sample(2000).points.T - column(40, 0, 13)))
    assert np.abs(STILL["housing"].distance(bench + column(0, STAND_Y, 0))).max() < 0.005


def test_a_step_file_in_inches_is_read_in_millimetres(tmp_path):
    millimetre = "( LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.) );"
    inch = (
        "( CONVERSION_BASED_UNIT('INCH',#9001) LENGTH_UNIT() NAMED_UNIT(#9003) );\n"
        f"#9001 = LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#9002);\n#9002 = {millimetre}\n"
        "#9003 = DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);"
    )
    (tmp_path / "Ø.STP").write_text((EXAMPLES / "housing.step").read_text().replace(millimetre, inch))
    cad = CadModel.read(tmp_path / "Ø.STP")
    assert face_named(cad, "hole", 25.4 * np.array([25, 30, 0])).shape.radius == pytest.approx(25.4 * 15, abs=1e-3)
