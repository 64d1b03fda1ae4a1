import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

import skygauge
from skygauge.core.record import FIELDS
from tests.synthetic.photos import render_test_scene


@pytest.mark.parametrize(
    ("cover", "condition"), [(0.0, "clear"), (0.35, "partial"), (0.65, "partial"), (1.0, "overcast")]
)
def test_analyze_measures_rendered_scenes(cover, condition):
    scene = render_test_scene((640, 400), cover, seed=11)
    sky = skygauge.analyze(scene.rgb)
    assert sky.cloud_cover == pytest.approx(scene.cloud_cover, abs=0.08 if condition == "partial" else 0.02)
    assert (sky.condition, sky.descriptor_condition, sky.light) == (condition, condition, "day")
    assert np.mean((sky.labels > 0) == (scene.labels > 0)) > 0.98


def test_analyze_segments_rendered_night():
    scene = render_test_scene((640, 400), 1.0, "night", 4)
    sky = skygauge.analyze(scene.rgb)
    assert sky.light == "night"
    assert np.mean((sky.labels > 0) == (scene.labels > 0)) > 0.95


def test_analyze_segments_real_photos():
    temple, rocket = skygauge.analyze(load_sample_image("china.jpg")), skygauge.analyze(data.rocket())
    assert temple.labels[:100, 400:].all()
    assert not temple.labels[330:].any()
    assert temple.light == "day"
    assert rocket.labels[:100, 120:280].mean() > 0.9
    assert rocket.condition != "overcast"


@pytest.mark.parametrize("name", ["coffee", "chelsea", "astronaut"])
def test_analyze_finds_no_sky_indoors(name):
    sky = skygauge.analyze(getattr(data, name)())
    assert (sky.status, sky.cloud_cover, sky.oktas, sky.descriptor) == ("no_sky", None, None, None)
    assert not sky.labels.any()


def test_analyze_rejects_black_frame_with_caption():
    frame = np.random.default_rng(0).integers(0, 5, (300, 400, 3), np.uint8)
    frame[5:15, 10:150:3] = 255
    sky = skygauge.analyze(frame)
    assert (sky.status, sky.cloud_cover, sky.light) == ("too_dark", None, "night")


@pytest.mark.parametrize("seed", range(8))
def test_analyze_record_is_consistent_with_labels(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(60, 900, 2).tolist())
    sky = skygauge.analyze(render_test_scene(size, rng.random(), seed=seed).rgb)
    assert tuple(json.loads(json.dumps(sky.to_dict(), allow_nan=False))) == FIELDS
    assert (sky.labels.shape[::-1], sky.labels.dtype) == (size, np.uint8)
    assert sky.cloud_cover == pytest.approx((sky.labels == 2).sum() / (sky.labels > 0).sum(), abs=0.01)
    assert sky.sky_fraction == pytest.approx((sky.labels > 0).mean(), abs=0.01)
    assert np.linalg.norm(sky.descriptor) == pytest.approx(1, abs=1e-4)
    assert 0 < sky.uncertainty <= 0.5


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2)])
def test_analyze_accepts_extreme_aspect_ratios(shape):
    assert (
        skygauge.analyze(np.full((*shape, 3), (90, 140, 230), np.uint8), lens="fisheye", sun=(0, 30)).labels.shape
        == shape
    )


def test_analyze_is_equal_for_path_image_and_array(photo):
    results = [skygauge.analyze(source) for source in (photo, Image.open(photo), np.asarray(Image.open(photo)))]
    assert len({sky.cloud_cover for sky in results}) == 1
    assert results[0]._repr_jpeg_().startswith(b"\xff\xd8")


def test_analyze_ignores_pixels_outside_mask(scene):
    mask = np.zeros(scene.labels.shape, bool)
    mask[:150, :320] = True
    whole, part = skygauge.analyze(scene.rgb), skygauge.analyze(scene.rgb, mask=mask)
    assert not part.labels[~mask].any()
    assert part.cloud_cover == pytest.approx((whole.labels[mask] == 2).mean(), abs=0.015)
    assert part.sky_fraction > 0.97
    assert "shapes differ" in skygauge.analyze(scene.rgb, mask=mask[:, :400]).message


@pytest.mark.parametrize(
    "options",
    [
        {"cuts": (0.9, 0.1)},
        {"lens": "pinhole"},
        {"sun": (0, 100)},
        {"evry": 3},
        {"model": "nowhere"},
        {"device": "tpu"},
        {"forecast": [0]},
        {"start_time": "noon"},
        {"camera": 3},
    ],
)
def test_analyze_names_invalid_option(scene, options):
    with pytest.raises(skygauge.UsageError, match=rf"\b{next(iter(options))}\b"):
        skygauge.analyze(scene.rgb, **options)


def test_analyze_imports_no_optional_library(photo):
    code = f"import sys; from skygauge import *; analyze({str(photo)!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in modules
    assert not {
        "torch",
        "pandas",
        "sklearn",
        "matplotlib",
        "av",
        "netCDF4",
        "scipy",
        "xarray",
        "pyproj",
        "jinja2",
        "astropy",
    } & set(modules)
