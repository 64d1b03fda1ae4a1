import cv2
import numpy as np
import pytest
from PIL import Image

from skygauge.media.photos import convert_to_frame, read_photo
from skygauge.media.resize import resize_mask
from skygauge.pipeline.stars import compute_star_fields, correct_light
from tests.synthetic.image_files import write_fits
from tests.synthetic.stars import render_night

SIZE = (640, 480)


def compute_fields(frame, sky_mask, light="night", condition="clear", has_fisheye=False):
    frame = convert_to_frame(frame) if isinstance(frame, np.ndarray) else frame
    sky = resize_mask(sky_mask, (320, 224))
    return compute_star_fields(frame, sky, light=light, condition=condition, has_fisheye=has_fisheye)


@pytest.mark.parametrize(
    ("size", "star_sigma_px", "suffix"),
    [
        (SIZE, 0.7, "png"),
        (SIZE, 1.0, "jpg"),
        (SIZE, 1.5, "jpg"),
        ((1920, 1080), 0.8, "jpg"),
        ((1920, 1080), 2.0, "jpg"),
    ],
)
def test_compute_star_fields_counts_stars_at_source_resolution(size, star_sigma_px, suffix, tmp_path):
    rgb, sky_mask = render_night(size, 150, star_sigma_px=star_sigma_px, hot_pixel_count=300)
    Image.fromarray(rgb).save(path := tmp_path / f"a.{suffix}", quality=90)
    fields = compute_fields(read_photo(path, pixels=20_000), sky_mask)
    assert fields == {"star_count": pytest.approx(150, rel=0.1)}


@pytest.mark.parametrize(
    ("options", "quality"),
    [
        ({"noise": 0}, 90),
        ({"noise": 12}, 90),
        ({"hot_pixel_count": 600}, 95),
        ({"hot_pixel_count": 600}, 70),
        ({"hot_pixel_count": 600, "hot_pixel_width": 2}, 90),
    ],
)
def test_compute_star_fields_takes_a_starless_all_sky_view_as_overcast(options, quality, tmp_path):
    rgb, sky_mask = render_night(SIZE, 0, **options)
    cv2.putText(rgb, "2024-06-22 01:30:05 gain 250", (10, 240), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (200, 200, 200))
    Image.fromarray(rgb).save(path := tmp_path / "a.jpg", quality=quality)
    fields = compute_fields(read_photo(path), sky_mask)
    assert (fields.get("condition"), fields.get("cloud_cover"), fields.get("oktas")) == ("overcast", 1, 8)


def test_compute_star_fields_subtracts_wide_hot_pixels_but_not_lamps():
    rgb, sky_mask = render_night(SIZE, 150, hot_pixel_count=200, hot_pixel_width=2)
    rgb[10:100:10, 10:100:10] = rgb[11:100:10, 10:100:10] = 255
    assert compute_fields(rgb, sky_mask)["star_count"] == pytest.approx(150, rel=0.2)


def test_compute_star_fields_needs_an_all_sky_view_to_overrule_the_network():
    rgb = np.full((480, 640, 3), 40, np.uint8)
    sky_mask = np.broadcast_to(np.arange(480)[:, None] < 280, (480, 640))
    assert compute_fields(rgb, sky_mask) == {"star_count": 0}
    assert compute_fields(rgb, sky_mask, has_fisheye=True)["condition"] == "overcast"


def test_compute_star_fields_does_not_overrule_by_day_under_the_moon_or_with_cloud():
    rgb, sky_mask = render_night(SIZE, 0)
    assert compute_fields(rgb, sky_mask, light="twilight") == {}
    assert compute_fields(rgb, sky_mask, condition="overcast") == {"star_count": 0}
    cv2.circle(rgb, (300, 200), 15, (255, 255, 255), -1)
    assert compute_fields(rgb, sky_mask) == {"star_count": 0}


def test_compute_star_fields_gives_starless_gaps_maximum_uncertainty():
    fields = compute_fields(*render_night(SIZE, 0), condition="partial")
    assert (fields["uncertainty"], fields.get("cloud_cover")) == (0.5, None)
    assert "uncertainty" not in compute_fields(*render_night(SIZE, 150), condition="partial")


def test_compute_star_fields_ignores_dust_on_a_lit_dome():
    rgb, sky_mask = render_night(SIZE, 150, noise=0.5)
    rgb[sky_mask] = 170 + rgb[sky_mask] // 8
    assert compute_fields(rgb, sky_mask, condition="overcast") == {"star_count": 0}


@pytest.mark.parametrize(
    ("keywords", "expected"), [({"EXPOSURE": "120.0"}, "night"), ({"EXPTIME": 0.001}, "day"), ({}, "day")]
)
def test_correct_light_takes_a_long_exposure_as_night(keywords, expected, tmp_path):
    frame = read_photo(write_fits(tmp_path / "a.fits", np.zeros((8, 8), np.uint16), **keywords))
    assert correct_light(frame, "day") == expected
