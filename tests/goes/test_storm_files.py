from datetime import UTC, datetime, timedelta

import netCDF4
import numpy as np
import pytest

from skygauge.core.errors import InputError
from skygauge.goes.study.glm import read_flashes
from skygauge.goes.study.ibtracs import read_tracks
from tests.synthetic.satellite import START, write_flashes, write_tracks


def test_read_flashes_treats_time_offsets_as_unsigned(tmp_path):
    flashes = read_flashes(write_flashes(tmp_path, [30.0], [-80.0], offset_s=15))
    assert flashes.time_s[0] - START.timestamp() == pytest.approx(15, abs=0.01)
    assert read_flashes(write_flashes(tmp_path, [], [])).latitude.size == 0


def test_read_flashes_drops_degraded_flashes(tmp_path):
    flashes = read_flashes(write_flashes(tmp_path, [30, 31, 32, 33], [-80] * 4, flags=[1, 0, 3, 5]))
    assert flashes.latitude.tolist() == [31]
    assert flashes.time_s.size == 1


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".0", ",0"),
        lambda text: "Storms of 2025\n\n" + text.lower(),
        lambda text: text.replace("2025-06-21", "6/21/2025").replace(" 06:00:00", " 6:00"),
        lambda text: text.replace("2025-06-21", "21.06.2025"),
    ],
)
def test_read_tracks_interpolates_across_antimeridian_in_any_csv_dialect(tmp_path, reformat):
    start = datetime(2025, 6, 21, 6, tzinfo=UTC)
    path = write_tracks(tmp_path / "tracks.csv", [(start, 10.0, 179.0), (start + timedelta(hours=6), 12.0, -177.0)])
    path.write_text(reformat(path.read_text()))
    [track] = read_tracks(path)
    assert track.interpolate_position(start + timedelta(hours=3)) == pytest.approx((11, -179))
    assert track.interpolate_position(start - timedelta(hours=1)) is None
    assert track.name == "ANA"


def test_read_tracks_rejects_ambiguous_date(tmp_path):
    path = write_tracks(tmp_path / "tracks.csv", [(START, 10, 20)])
    path.write_text(path.read_text().replace("2025-06-01", "6/1/2025"))
    with pytest.raises(InputError, match="day and month are ambiguous"):
        read_tracks(path)


def test_read_tracks_reads_netcdf(tmp_path):
    with netCDF4.Dataset(tmp_path / "tracks.nc", "w") as dataset:
        for name, length in (("storm", 1), ("date_time", 3), ("text", 19)):
            dataset.createDimension(name, length)
        for name, texts in {
            "sid": ["A1"],
            "name": ["ANA"],
            "iso_time": [["2025-06-01 18:00:00", "2025-06-01 21:00:00", ""]],
            "nature": [["TS", "ET", ""]],
        }.items():
            characters = np.array(texts, "S19")[..., None].view("S1")
            dataset.createVariable(name, "S1", (*("storm", "date_time")[: characters.ndim - 1], "text"))[:] = characters
        for name in ("lat", "lon"):
            dataset.createVariable(name, "f4", ("storm", "date_time"), fill_value=-9999)[0, :2] = (20, 23)
    [track] = read_tracks(tmp_path / "tracks.nc")
    assert track.interpolate_position(datetime(2025, 6, 1, 19, tzinfo=UTC)) == pytest.approx((21, 21))
    assert track.interpolate_position(datetime(2025, 6, 1, 21, tzinfo=UTC)) is None  # extratropical by then
