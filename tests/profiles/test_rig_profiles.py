import pytest

from nelu3d import Workspace
from nelu3d.core.errors import Refusal
from nelu3d.profiles.reading import read_profile
from nelu3d.profiles.writing import parse_typed_value

PROFILE = """\
# Bench in room 12
description = "Büro"

[camera]
serial = "00123"  # on the label

[projector]
driver = "screen"

[stage]
driver = "grbl"
port = "COM3"
travel_mm = 150

[board]
columns = 20
rows = 14
square_mm = 12.5
marker_mm = 9

[sweep]
stops = 12
"""


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "home")


def saved(tmp_path, text=PROFILE, encoding="utf-8"):
    (tmp_path / "bench.toml").write_bytes(text.encode(encoding))
    return tmp_path / "bench.toml"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_notepad_and_letter_case_change_nothing(tmp_path, encoding):
    clean = read_profile(saved(tmp_path))
    untidy = PROFILE.replace("[stage]", "[Stage]").replace("travel_mm", "Travel_MM").replace("grbl", "GRBL")
    assert read_profile(saved(tmp_path, untidy.replace("\n", "\r\n"), encoding)) == clean


def test_ansi_text_is_refused_with_the_encoding_to_choose(tmp_path):
    with pytest.raises(Refusal, match="UTF-8"):
        read_profile(saved(tmp_path, encoding="cp1252"))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("12.5", "12,5", r"(?s)line 18.*decimal point"),
        ("150", "150 mm", r"(?s)line 13.*number alone"),
        ('"COM3"', "COM3", r"(?s)line 12.*in quotes"),
        ('"COM3"', "\u201cCOM3\u201d", r"(?s)line 12.*straight quotes"),
        ("stops = 12", "stops =", r"(?s)line 22.*Give the key a value"),
        ('"screen"', '"screen"\ndlp = True', r"(?s)line 9.*lower case"),
        ("stops = 12", 'intrinsics = "C:\\data\\c.yml"', r"(?s)line 22.*single quotes"),
        ("stops = 12", 'intrinsics = "C:\\temp\\new.yml"', r"line 22.*single quotes"),
        ("stops = 12", "stops = 12\nstops = 13", r"stops.*only one"),
        ("stops = 12", "stops = 12\nStops = 13", r"stops twice"),
        ("stops = 12", "stopps = 12", r"line 22: sweep.stopps is not a setting. Did you mean stops\?"),
        ("stops = 12", "gain_db = 3", r"line 22.*Move it under \[exposure\]"),
        ("stops = 12", "stops = 2", r"line 22: sweep.stops cannot be 2: .* 5"),
        ("stops = 12", "far_mm = 400", r"sweep.far_mm is past the end .* 149.5"),
        ("[sweep]", "[sweeps]", r"line 21.*Did you mean sweep\?"),
        ('"grbl"', '"gbrl"', r"line 11: stage.driver .* Did you mean grbl\?"),
        ('driver = "grbl"', "", r"line 10: stage.driver .* zaber"),
        ("travel_mm = 150", "", r"line 10: stage.travel_mm is missing"),
        ("marker_mm = 9", "marker_mm = 19", r"line 15: board: marker_mm must be smaller"),
        ('[projector]\ndriver = "screen"', "", r"\[projector\] table is missing"),
        ("[sweep]", "[virtual]\n[sweep]", r"remove either it or \[camera\]"),
        ('description = "Büro"', "patterns = 3", r"line 2: patterns"),
    ],
)
def test_a_slip_is_named_with_its_line_and_fix(tmp_path, right, wrong, message):
    with pytest.raises(Refusal, match=message):
        read_profile(saved(tmp_path, PROFILE.replace(right, wrong)))


def test_every_fault_is_listed_at_once(tmp_path):
    with pytest.raises(Refusal, match=r"(?s)travel_mm.*stops"):
        read_profile(saved(tmp_path, PROFILE.replace("150", "-1").replace("stops = 12", "stops = 0")))


def test_paths_start_at_the_profile_and_not_at_the_working_folder(tmp_path):
    assert read_profile(saved(tmp_path, PROFILE + 'intrinsics = "c.yml"')).sweep.intrinsics == tmp_path / "c.yml"


def test_an_edit_keeps_comments_and_spelling(tmp_path, workspace):
    path = saved(tmp_path, PROFILE.replace("stops", "Stops") + "# near_mm =\n# the end\n", "utf-8-sig")
    changes = {"camera.serial": "77", "sweep.stops": 19, "sweep.near_mm": 5, "exposure.gain_db": 3, "stage.port": None}
    profile, text = workspace.edit_rig(path, changes).read(), path.read_text("utf-8")
    assert (profile.exposure.gain_db, profile.stage.port) == (3, "")
    assert text.startswith("# Bench in room 12")
    assert 'serial = "77"  # on the label' in text
    assert "Stops = 19\nnear_mm = 5\n# the end" in text


def test_an_edit_can_swap_the_stage(tmp_path, workspace):
    profile = workspace.edit_rig(saved(tmp_path), {"stage": {"driver": "manual", "travel_mm": 80}}).read()
    assert (profile.stage.driver, profile.travel_mm, profile.board.columns) == ("manual", 80, 20)


@pytest.mark.parametrize("changes", [{"sweep.stops": 1}, {"swep.stops": 9}, {"stops": 9}, {"sweep.a.b": 1}])
def test_a_wrong_edit_leaves_the_file_alone(tmp_path, workspace, changes):
    path = saved(tmp_path)
    with pytest.raises(Refusal):
        workspace.edit_rig(path, changes)
    assert path.read_text("utf-8") == PROFILE


def test_typed_values_keep_leading_zeros_and_need_no_quotes():
    typed = {"camera.serial": "00123", "sweep.stops": "19", "projector.resolution": "[8, 6]", "stage.driver": "zaber"}
    assert [parse_typed_value(*pair) for pair in typed.items()] == ["00123", 19, [8, 6], "zaber"]


@pytest.mark.parametrize("template", list(Workspace(".").templates()))
def test_a_new_rig_equals_its_template_and_explains_every_setting(workspace, template):
    rig = workspace.create_rig("bench", workspace.template(template))
    assert rig.read() == read_profile(workspace.templates()[template])
    assert "# stops = 15" in rig.path.read_text("utf-8")


def test_editing_a_bundled_rig_never_touches_the_installation(workspace):
    bundled = workspace.rig("virtual-dlp")
    before = bundled.path.read_bytes()
    workspace.edit_rig("virtual-dlp", {"sweep.stops": 7})
    assert workspace.rig("Virtual-DLP").read().sweep.stops == 7
    assert bundled.path.read_bytes() == before


@pytest.mark.parametrize("name", ["../up", "a/b", "a\\b", "", "con", "bench.", "virtual-dlp"])
def test_a_name_cannot_leave_the_workspace_or_replace_a_rig(workspace, name):
    with pytest.raises(Refusal):
        workspace.create_rig(name, workspace.template("dlp"))
    assert not workspace.home.exists()


def test_two_files_of_one_name_do_not_share_calibrations(tmp_path, workspace):
    (tmp_path / "other").mkdir()
    assert workspace.calibrations(saved(tmp_path)) != workspace.calibrations(saved(tmp_path / "other"))


@pytest.mark.parametrize(
    ("patterns", "angle_deg"), [("", 90), ("[patterns]\nseed = 1", 90), ("[patterns]\nangle_deg = 0", 0)]
)
def test_stripes_cross_a_virtual_rigs_baseline_unless_told_otherwise(tmp_path, patterns, angle_deg):
    path = tmp_path / "rig.toml"
    path.write_text(f"[virtual]\nbaseline_deg = -90\n{patterns}")
    assert read_profile(path).patterns.angle_deg == angle_deg
