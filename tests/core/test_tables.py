import csv

import pytest

from skygauge.core.errors import InputError
from skygauge.core.tables import read_table, write_table

CLEAN = "image,light\nzürich.jpg,day\nb.jpg,night\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        f"My frames, spring\n\n{CLEAN},\n\n".encode(),
        CLEAN.replace("image,light", ' Image , "LIGHT"').encode(),
    ],
)
def test_read_table_accepts_spreadsheet_dialects(tmp_path, content):
    (path := tmp_path / "t.csv").write_bytes(content)
    assert [row for _, row in read_table(path, ["image"])] == list(csv.DictReader(CLEAN.splitlines()))


def test_read_table_names_missing_column(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN)
    with pytest.raises(InputError, match="label"):
        list(read_table(path, ["label"]))


def test_write_table_escapes_formulas_reversibly(tmp_path):
    write_table(path := tmp_path / "t.csv", ["name", "value"], [{"name": "=1+1", "value": -2.5}])
    assert path.read_text().splitlines()[1] == "'=1+1,-2.5"
    assert [row["name"] for _, row in read_table(path, ["name"])] == ["=1+1"]


def test_read_table_prefers_utf8_for_short_cjk_text(tmp_path):
    (path := tmp_path / "t.csv").write_text("image,label\n肤腑甫昂肤.jpg,labels/skyfinder-10917.png\n", "utf-8")
    assert [row["image"] for _, row in read_table(path, ["image"])] == ["肤腑甫昂肤.jpg"]
