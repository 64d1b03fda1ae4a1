import inspect
import os
import pydoc
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pvlib
import pytest
from PIL import Image

import skygauge
from tests.synthetic.photos import render_test_scene
from tests.synthetic.videos import make_translating_frames, write_video

LAUSANNE = {"latitude": 46.52, "longitude": 6.57, "timezone": "Europe/Zurich"}


@pytest.fixture(scope="module")
def stack():
    """Four frames whose clouds move 6 px to the right in each step."""
    return np.stack(list(make_translating_frames(6, 90, 4)))


def test_analyze_many_takes_arrays_images_and_paths_in_order(photo):
    images = [render_test_scene((320, 200), cover, seed=1).rgb for cover in (0.0, 1.0)]
    sources = [images[0], photo, Image.fromarray(images[1]), np.zeros((4, 4)), images[0]]
    results = list(skygauge.analyze_many(iter(sources)))
    assert [sky.condition for sky in results] == ["clear", "partial", "overcast", None, "clear"]
    assert [sky.frame for sky in results] == [0, 0, 2, 3, 4]
    assert "float64" in results[3].message
    assert [sky.condition for sky in skygauge.analyze_many(np.stack(images))] == ["clear", "overcast"]


def test_analyze_many_copies_reused_buffer():
    def fill_buffer():
        buffer = np.empty((200, 320, 3), np.uint8)
        for cover in (0.0, 1.0, 0.0):
            buffer[:] = render_test_scene((320, 200), cover, seed=1).rgb
            yield buffer
        buffer[:] = 0

    results = list(skygauge.analyze_many(fill_buffer()))
    assert [sky.condition for sky in results] == ["clear", "overcast", "clear"]
    assert results[-1].overlay()[100:].mean() > 30


@pytest.mark.parametrize(
    "options",
    [
        {"interval": 2, "start_time": "2026-06-21T12:00:00Z"},
        {"time": pd.date_range("2026-06-21 12:00", periods=4, freq="2s", tz="UTC")},
    ],
)
def test_analyze_sequence_measures_motion_in_array_stack(stack, options):
    results = list(skygauge.analyze_sequence(stack, **options))
    assert [sky.offset_s for sky in results] == [0, 2, 4, 6]
    assert results[-1].time == "2026-06-21T12:00:06+00:00"
    assert results[-1].motion_px_s == pytest.approx(3, rel=0.1)
    assert results[-1].motion_direction == pytest.approx(90, abs=3)


def test_analyze_sequence_start_time_crosses_clock_change(stack, tmp_path):
    video = write_video(tmp_path / "a.mp4", stack)
    results = skygauge.analyze_sequence(
        video, every=0, interval=1800, start_time="2026-03-29 01:00:00", camera=LAUSANNE
    )
    assert [sky.time[11:] for sky in results] == [
        "01:00:00+01:00",
        "01:30:00+01:00",
        "03:00:00+02:00",
        "03:30:00+02:00",
    ]


def test_analyze_many_rejects_wrong_time_count(stack):
    with pytest.raises(skygauge.UsageError, match="each of 4 sources, got 1"):
        skygauge.analyze_many(stack, time=["2026-06-21T12:00:00"])
    with pytest.raises(skygauge.UsageError, match="got fewer"):
        list(skygauge.analyze_many(iter(stack), time=["2026-06-21T12:00:00"]))


@pytest.mark.parametrize(
    "time",
    [
        "2026-06-21 10:30:00",
        "2026-06-21T08:30Z",
        datetime(2026, 6, 21, 8, 30, tzinfo=UTC),
        np.datetime64("2026-06-21T10:30:00.000000000"),
        pd.Timestamp("2026-06-21 10:30", tz=ZoneInfo("Europe/Zurich")),
    ],
)
def test_analyze_sun_position_matches_pvlib(scene, time):
    [expected] = pvlib.solarposition.get_solarposition(pd.Timestamp("2026-06-21 08:30Z"), 46.52, 6.57).itertuples()
    sky = skygauge.analyze(scene.rgb, time=time, camera=LAUSANNE)
    assert (sky.sun_azimuth, sky.sun_elevation) == pytest.approx(
        (expected.azimuth, expected.apparent_elevation), abs=0.15
    )


@pytest.mark.parametrize(("elevation", "expected"), [(20, "day"), (-4, "twilight"), (-70, "night")])
def test_analyze_light_follows_known_sun(scene, elevation, expected):
    for rgb in (scene.rgb, np.zeros_like(scene.rgb)):
        assert skygauge.analyze(rgb, sun=(180, elevation)).light == expected


@pytest.mark.parametrize("function", [skygauge.analyze, skygauge.analyze_many, skygauge.analyze_sequence])
def test_help_documents_each_keyword(function):
    text = pydoc.plain(pydoc.render_doc(function))
    names = list(inspect.signature(function).parameters)
    assert {"model", "mask", "camera", "cloud_height", "device", "time"} <= set(names)
    assert [name for name in names if f"{name} : " not in text] == []


def test_analyze_writes_nothing_to_home_directory(photo, tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    code = f"import skygauge; assert skygauge.analyze({str(photo)!r}).status == 'ok'"
    subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": str(home)}, check=True)
    assert list(home.rglob("*")) == []


def test_analyze_error_record_has_no_password():
    sky = skygauge.analyze("http://admin:secret@127.0.0.1/x.jpg")
    assert sky.status == "error"
    assert "secret" not in str(sky.to_dict())


@pytest.mark.parametrize(("written", "expected"), [("00:30", "+02:00"), ("01:30", "+01:00")])
def test_analyze_resolves_repeated_hour_by_modification_time(photo, written, expected):
    path = photo.rename(photo.with_name("20261025_023000.jpg"))
    os.utime(path, (datetime.fromisoformat(f"2026-10-25T{written}Z").timestamp(),) * 2)
    assert skygauge.analyze(path, camera=LAUSANNE).time == f"2026-10-25T02:30:00{expected}"
