import cv2
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
from PIL import Image

from skygauge.core.errors import InputError
from skygauge.media.color import decode_srgb, encode_srgb
from skygauge.media.color_management import BT2020, DISPLAY_P3, HLG, PQ
from skygauge.media.photos import read_photo
from skygauge.media.video import read_video
from tests.synthetic.image_files import (
    COLORS,
    SRGB_TO_BT2020,
    SRGB_TO_P3,
    make_quadrants,
    make_swapped_icc_profile,
    sample_quadrants,
    set_avif_code_points,
    write_subsampled_exr,
)
from tests.synthetic.videos import write_video

LINEAR = decode_srgb(make_quadrants())
# One 8-bit step of PQ is 4% of the light, which the gamut conversion would amplify in a saturated colour.
PALE_COLORS = np.array([[200, 120, 100], [140, 170, 120], [100, 140, 210], [150, 150, 150]], np.uint8)
PALE_LINEAR = decode_srgb(make_quadrants(PALE_COLORS))


def encode_pq(linear):
    power = (linear * 203 / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def encode_hlg(linear):
    scene = linear * 0.2649
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(abs(12 * scene - 0.28467)) + 0.55991)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_read_photo_applies_the_icc_profile(file_format, tmp_path):
    stored = Image.fromarray(make_quadrants()[..., ::-1])
    stored.save(
        path := tmp_path / "a",
        file_format,
        icc_profile=make_swapped_icc_profile(),
        quality=95 if file_format != "TIFF" else None,
    )
    assert sample_quadrants(read_photo(path).rgb) == pytest.approx(COLORS, abs=4)


@pytest.mark.parametrize("container", ["avif", "heic", "mp4"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "signal"),
    [
        (DISPLAY_P3, 13, encode_srgb(PALE_LINEAR @ SRGB_TO_P3.T) / 255),
        (BT2020, PQ, encode_pq(PALE_LINEAR @ SRGB_TO_BT2020.T)),
        (DISPLAY_P3, PQ, encode_pq(PALE_LINEAR @ SRGB_TO_P3.T)),
        (BT2020, HLG, encode_hlg(PALE_LINEAR @ SRGB_TO_BT2020.T)),
    ],
    ids=["p3", "pq", "p3-pq", "hlg"],
)
def test_convert_to_srgb_applies_the_code_points(container, primaries, transfer, signal, tmp_path):
    stored = np.round(255 * signal).astype(np.uint8)
    path = tmp_path / f"a.{container}"
    if container == "avif":
        Image.fromarray(stored).save(path, quality=100, speed=10)
        set_avif_code_points(path, primaries, transfer)
    elif container == "heic":
        heif = pillow_heif.from_pillow(Image.fromarray(stored))
        heif.save(path, quality=100, color_primaries=primaries, transfer_characteristics=transfer)
    else:
        write_video(path, [stored], codec="libx264rgb", code_points=(primaries, transfer))
    if container == "mp4":
        rgb = next(read_video(path, every=0, interval=None, pixels=None, max_pixels=10**6)).frame.rgb
    else:
        rgb = read_photo(path).rgb
    assert sample_quadrants(rgb) == pytest.approx(PALE_COLORS, abs=7)


LINEAR_SAVERS = {
    "radiance": lambda path: path.write_bytes(cv2.imencode(".hdr", LINEAR[..., ::-1])[1]),
    "exr": lambda path: OpenEXR.File({}, {"RGB": LINEAR}).write(str(path)),
    "exr-bt2020": lambda path: OpenEXR.File(
        {"chromaticities": (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)},
        {"RGB": (LINEAR @ SRGB_TO_BT2020.T).astype(np.float32)},
    ).write(str(path)),
    "tiff": lambda path: tifffile.imwrite(path, LINEAR, photometric="rgb"),
    "tiff-big-endian": lambda path: tifffile.imwrite(path, LINEAR, photometric="rgb", byteorder=">", bigtiff=True),
    "tiff-double": lambda path: tifffile.imwrite(path, LINEAR.astype(float), photometric="rgb"),
    "tiff-lzw": lambda path: tifffile.imwrite(path, LINEAR, photometric="rgb", compression="lzw", predictor=3),
    "tiff-logluv": lambda path: path.write_bytes(cv2.imencode(".tif", LINEAR[..., ::-1], [259, 34676])[1]),
    "tiff-planar": lambda path: tifffile.imwrite(path, np.moveaxis(LINEAR, 2, 0), photometric="rgb"),
    "tiff-half": lambda path: tifffile.imwrite(path, LINEAR.astype(np.float16), photometric="rgb"),
    "tiff-half-planar-lzw": lambda path: tifffile.imwrite(
        path, np.moveaxis(LINEAR, 2, 0).astype(np.float16), photometric="rgb", compression="lzw", predictor=3
    ),
}


@pytest.mark.parametrize("kind", LINEAR_SAVERS)
def test_read_photo_keeps_linear_values(kind, tmp_path):
    LINEAR_SAVERS[kind](path := tmp_path / "a")
    assert sample_quadrants(read_photo(path).linear) == pytest.approx(sample_quadrants(LINEAR), abs=0.01)


@pytest.mark.parametrize("sampling", [1, 2])
def test_read_photo_converts_a_luminance_chroma_exr_with_alpha(sampling, tmp_path):
    luminance = LINEAR @ np.float32([0.2126, 0.7152, 0.0722])
    alpha = np.ones_like(luminance)
    alpha[:4] = 0
    channels = {"Y": luminance, "A": alpha}
    for name, index in (("RY", 0), ("BY", 2)):
        channels[name] = (LINEAR[..., index] / luminance - 1)[::sampling, ::sampling]
    frame = read_photo(write_subsampled_exr(tmp_path / "a.exr", channels))
    assert sample_quadrants(frame.linear) == pytest.approx(sample_quadrants(LINEAR), abs=0.002)
    assert np.array_equal(frame.opaque, alpha > 0)


def test_read_photo_refuses_a_truncated_exr_without_writing_to_stdout(tmp_path, capfd):
    LINEAR_SAVERS["exr"](path := tmp_path / "a.exr")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut off"):
        read_photo(path)
    assert capfd.readouterr().out == ""


def write_radiance(path, header):
    path.write_bytes(cv2.imencode(".hdr", LINEAR[..., ::-1])[1].tobytes().replace(b"\n", b"\n" + header, 1))
    return path


def test_read_photo_reads_radiance_header_variables(tmp_path):
    header = (
        b"\tEXPOSURE=7\nEXPOSURE=2\nEXPOSURE= 2.5e-1\nVIEW= -vta -vh 90\nVIEW= -vh 180\n"
        b"CAPDATE= 2024:06:22 19:30:05\nGMT= 2024:06:22 17:30:05\n"
    )
    frame = read_photo(write_radiance(tmp_path / "a.hdr", header))
    assert (frame.view, frame.exposure) == ("-vta -vh 90 -vh 180", 0.5)
    assert frame.time.isoformat() == "2024-06-22T19:30:05+02:00"
    assert sample_quadrants(frame.linear) == pytest.approx(2 * sample_quadrants(LINEAR), abs=0.02)


def test_read_photo_ignores_the_time_of_a_rendering(tmp_path):
    assert read_photo(write_radiance(tmp_path / "a.hdr", b"rpict -x 96\nCAPDATE= 2024:06:22 19:30:05\n")).time is None


def test_read_photo_refuses_an_invalid_radiance_exposure(tmp_path):
    with pytest.raises(InputError, match="EXPOSURE=0"):
        read_photo(write_radiance(tmp_path / "a.hdr", b"EXPOSURE=0\n"))
