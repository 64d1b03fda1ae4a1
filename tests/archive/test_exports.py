from pathlib import Path

import pyarrow.parquet

from skygauge.archive.exports import export_results
from skygauge.archive.file_state import FileState
from skygauge.archive.store import open_store
from skygauge.core.record import Record
from tests.synthetic.history import read_exported, read_stored
from tests.synthetic.photos import encode_test_jpeg


def test_export_results_keeps_names_as_text_and_leaves_other_files_alone(cli):
    Path("=cmd().jpg").write_bytes(encode_test_jpeg())
    cli("analyze", "=cmd().jpg", "--out", "out", "--parquet")
    assert [row["source"] for row in read_exported()] == ["'=cmd().jpg"]
    [row] = pyarrow.parquet.read_table("out/results.parquet").to_pylist()
    assert [row | {"forecast": None}] == read_stored()
    Path("results.csv").write_text("my own")
    assert "not written by skygauge" in cli("analyze", "=cmd().jpg", "--out", ".", status=2).err
    assert Path("results.csv").read_text() == "my own"


def test_export_results_gives_each_forecast_lead_its_columns(tmp_path):
    forecasts = [
        None,
        [{"lead_min": 5.0, "cloud_cover": 0.25, "sun_occlusion": None}],
        [{"lead_min": 0.5, "cloud_cover": 0.75, "sun_occlusion": 1.0}],
    ]
    with open_store(tmp_path) as store:
        list(store.stage_records(FileState(b"video"), [Record(forecast=forecast) for forecast in forecasts]))
        export_results(store, parquet=True)
    assert [record["forecast"] for record in read_stored(tmp_path)] == forecasts
    columns = ["cloud_cover_0.5min", "sun_occlusion_0.5min", "cloud_cover_5min", "sun_occlusion_5min"]
    rows = read_exported(tmp_path)
    assert list(rows[0])[-4:] == columns
    assert [list(row.values())[-4:] for row in rows] == [
        ["", "", "", ""],
        ["", "", "0.25", ""],
        ["0.75", "1.0", "", ""],
    ]
    assert pyarrow.parquet.read_table(tmp_path / "results.parquet")["cloud_cover_5min"].to_pylist() == [
        None,
        0.25,
        None,
    ]
