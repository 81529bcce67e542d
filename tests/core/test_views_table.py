import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.views import ViewLabel, read_labels, write_labels


@pytest.fixture
def folder(tmp_path):
    for name in ("000", "001", "002", "empty"):
        (tmp_path / name).mkdir()
    return tmp_path


def test_labels_read_back_and_views_need_none(folder):
    assert read_labels(folder) == [ViewLabel("000"), ViewLabel("001"), ViewLabel("002")]
    labels = [ViewLabel("000", "1", 0), ViewLabel("001", "1", -22.5), ViewLabel("002", "2")]
    write_labels(folder, labels)
    assert read_labels(folder) == labels


def test_a_spreadsheets_table_is_understood(folder):
    (folder / "views.csv").write_text("Folder;Placement;Angle (deg)\r\n0;A;0\r\n1;a;22,5°\r\n2;B;45\r\n", "utf-8-sig")
    assert [(one.placement, one.angle_deg) for one in read_labels(folder)] == [("a", 0), ("a", 22.5), ("b", 45)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("000,0,half", "Line 2 .* 'half'"),
        ("000,0,0\n0,0,90", "two different placements or angles"),
        ("000,0,22,5", "22.5"),
    ],
)
def test_a_row_that_cannot_be_trusted_is_named(folder, rows, cause):
    (folder / "views.csv").write_text(f"folder,placement,angle_deg\n{rows}\n")
    with pytest.raises(Refusal, match=cause):
        read_labels(folder)


def test_only_another_placement_is_another_side():
    labels = [ViewLabel("", placement) for placement in ("2", "2-1", "", "1", "b")]
    assert [labels[0].on_another_side_than(label) for label in labels] == [False, False, False, True, True]
