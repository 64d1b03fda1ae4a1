import cv2
import numpy as np
import pytest
from skimage import data
from skimage.feature import local_binary_pattern

import skygauge
from skygauge.patches.grid import PatchSettings, extract_patch_grid


def compute_reference_features(hsv, codes):
    hue, saturation, value = np.radians(2.0 * hsv[..., 0]), hsv[..., 1] / 255, hsv[..., 2] / 255
    resultant = (saturation * np.exp(1j * hue)).sum() / max(saturation.sum(), 1e-12)
    hue_deviation = np.degrees(np.sqrt(-2 * np.log(np.clip(abs(resultant), 1e-6, 1))))
    histogram = np.bincount(codes.astype(int).ravel(), minlength=10) / codes.size
    return np.array(
        [
            np.degrees(np.angle(resultant)) % 360,
            saturation.mean(),
            value.mean(),
            hue_deviation,
            saturation.std(),
            value.std(),
            *histogram,
        ]
    )


@pytest.mark.parametrize(("size", "stride"), [(64, 64), (48, 20), (17, 40), (200, 3)])
@pytest.mark.parametrize("kind", ["photo", "noise"])
def test_patch_features_matches_numpy_and_scikit_image(size, stride, kind):
    rgb = (
        data.rocket()[100:320, 200:430]
        if kind == "photo"
        else np.random.default_rng(size).integers(0, 256, (215, 230, 3), np.uint8)
    )
    hsv, codes = (
        cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV),
        local_binary_pattern(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 8, 1, "uniform"),
    )
    tops, lefts = (range(0, length - size + 1, stride) for length in codes.shape)
    expected = np.array(
        [
            [
                compute_reference_features(*(part[top : top + size, left : left + size] for part in (hsv, codes)))
                for left in lefts
            ]
            for top in tops
        ]
    )
    features = skygauge.patch_features(rgb, size, stride)
    assert (features.shape, features.dtype) == (expected.shape, np.float32)
    assert np.abs((features - expected + 180) % 360 - 180)[..., [0, 3]].max() < 0.1
    assert features[..., [1, 2, 4, 5]] == pytest.approx(expected[..., [1, 2, 4, 5]], abs=1e-5)
    # Where a neighbour equals the centre exactly, scikit-image's answer depends on its rounding.
    assert features[..., 6:] == pytest.approx(expected[..., 6:], abs=0.03 if kind == "photo" else 0.004)


def test_patch_features_gives_gray_zero_hue_and_maximum_deviation():
    features = skygauge.patch_features(np.full((64, 64, 3), 90, np.uint8))[0, 0]
    assert features[:6] == pytest.approx([0, 0, 90 / 255, np.degrees(np.sqrt(-2 * np.log(1e-6))), 0, 0])


def test_patch_features_rejects_an_image_smaller_than_a_patch():
    with pytest.raises(ValueError, match="80x40, smaller than one patch"):
        skygauge.patch_features(np.zeros((40, 80, 3), np.uint8))


def test_upsample_to_pixels_gives_the_edge_strip_its_own_patch():
    grid, _ = extract_patch_grid(np.zeros((64, 150, 3), np.uint8), PatchSettings())
    assert np.bincount(grid.upsample_to_pixels(np.array([[0, 1, 2]], np.uint8), (150, 64))[0]).tolist() == [64, 64, 22]
