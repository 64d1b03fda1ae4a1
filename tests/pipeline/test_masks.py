import cv2
import numpy as np
import pytest
from PIL import Image

import skygauge
from tests.synthetic.photos import render_test_scene

SIZE = 1800, 1200


@pytest.fixture(scope="module")
def composite():
    """A rendered scene behind a lattice mast and cables, with its true alpha."""
    scene = render_test_scene(SIZE, 0.4, seed=5)
    occluders = np.zeros(SIZE[::-1], np.uint8)
    for row in (150, 200, 260):
        cv2.line(occluders, (0, row), (1800, row + 180), 255, 2, cv2.LINE_AA)
    zigzag = np.array([(900 + 40 * (index % 2), 300 + 40 * index) for index in range(17)])
    cv2.polylines(occluders, [zigzag, zigzag[::2].copy(), zigzag[1::2].copy()], False, 255, 3, cv2.LINE_AA)
    opacity = occluders / 255
    rgb = scene.rgb * (1 - opacity[..., None]) + 45 * opacity[..., None]
    return rgb.astype(np.uint8), (scene.labels > 0) * (1 - opacity)


def test_sky_alpha_halves_edge_error_of_labels(composite):
    rgb, expected = composite
    sky = skygauge.analyze(rgb)
    band = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((13, 13))) > 0.5
    error = np.abs(sky.sky_alpha - expected)
    assert (sky.sky_alpha.dtype, sky.sky_alpha.shape) == (np.float32, expected.shape)
    assert error[band].mean() < 0.5 * np.abs((sky.labels > 0) - expected)[band].mean()
    assert error[~band].mean() < 0.01
    assert sky.sky_alpha[:600][expected[:600] == 0].mean() < 0.3  # the cables and the mast


def test_sky_alpha_is_zero_outside_mask_and_without_sky(scene):
    mask = np.zeros(scene.labels.shape, bool)
    mask[:, :301] = True
    alpha = skygauge.analyze(scene.rgb, mask=mask).sky_alpha
    assert not alpha[~mask].any()
    assert alpha[:100, :290].mean() > 0.99
    assert not skygauge.analyze(np.zeros_like(scene.rgb)).sky_alpha.any()
    assert skygauge.analyze("missing.jpg").sky_alpha is None


@pytest.mark.parametrize("size", [(33, 21), (700, 40), (41, 900)])
def test_sky_alpha_has_frame_size(scene, size):
    alpha = skygauge.analyze(cv2.resize(scene.rgb, size)).sky_alpha
    assert alpha.shape == size[::-1]
    assert 0 <= alpha.min() <= alpha.max() <= 1


def test_mask_format_writes_python_maps(cli, photo):
    sky = skygauge.analyze(photo)
    expected_masks = {
        "labels": sky.labels,
        "sky": np.where(sky.labels > 0, 255, 0),
        "cloud": np.where(sky.labels == 2, 255, 0),
        "alpha": np.round(255 * sky.sky_alpha),
    }
    for mask_format, expected in expected_masks.items():
        cli("analyze", photo, "--masks", "masks", "--mask-format", mask_format, "--out", "results")
        np.testing.assert_allclose(Image.open("masks/sky.png"), expected, atol=1 if mask_format == "alpha" else 0)
