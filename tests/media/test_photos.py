import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pillow_jxl  # noqa: F401 (registers the encoder)
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

import skygauge
from skygauge.core.errors import InputError, TooLargeError
from skygauge.media.discovery import find_media
from skygauge.media.photos import convert_to_frame, open_image, read_photo
from skygauge.media.resize import resize_image
from tests.synthetic.image_files import COLORS, make_quadrants, sample_quadrants


def save_with_opencv(suffix, maximum=65535):
    def save(rgb, path):
        path.write_bytes(cv2.imencode(suffix, np.round(rgb[..., ::-1] * (maximum / 255)).astype(np.uint16))[1])

    return save


def save_with_pillow(file_format, mode="RGB", **options):
    return lambda rgb, path: Image.fromarray(rgb).convert(mode, dither=0, palette=1).save(path, file_format, **options)


def save_planar_tiff(compression):
    return lambda rgb, path: tifffile.imwrite(
        path, np.moveaxis(rgb, 2, 0) * np.uint16(257), photometric="rgb", compression=compression
    )


SAVERS = {
    "jpeg": save_with_pillow("JPEG", quality=95),
    "progressive": save_with_pillow("JPEG", progressive=True, quality=95),
    "cmyk": save_with_pillow("JPEG", "CMYK", quality=95),
    "alpha": save_with_pillow("PNG", "RGBA"),
    "palette": save_with_pillow("PNG", "P"),
    "bmp": save_with_pillow("BMP"),
    "tiff": save_with_pillow("TIFF"),
    "tiff-lzw": save_with_pillow("TIFF", compression="tiff_lzw"),
    "tiff-cmyk": save_with_pillow("TIFF", "CMYK"),
    "tiff-planar": save_planar_tiff(None),
    "tiff-planar-lzw": save_planar_tiff("lzw"),
    "webp": save_with_pillow("WEBP", quality=95),
    "webp-lossless": save_with_pillow("WEBP", lossless=True),
    "avif": save_with_pillow("AVIF", quality=95, speed=10),
    "jxl": save_with_pillow("JXL", lossless=True, effort=1),
    "jxl-container": save_with_pillow("JXL", use_container=True, effort=1),
    "heic": lambda rgb, path: pillow_heif.from_pillow(Image.fromarray(rgb)).save(path, quality=95),
} | {
    f"{suffix}-{bits}-bit": save_with_opencv(f".{suffix}", 2**bits - 1)
    for suffix in ("png", "tif")
    for bits in (10, 12, 14, 16)
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pillow_limit", [Image.MAX_IMAGE_PIXELS, 1000])
@pytest.mark.parametrize("kind", SAVERS)
def test_read_photo_decodes_each_format_whatever_its_name_and_pillows_limit(kind, pillow_limit, tmp_path, monkeypatch):
    SAVERS[kind](make_quadrants(), path := tmp_path / "空 ü.JPG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    frame = read_photo(path, pixels=1000)
    assert (frame.size, frame.rgb.shape, frame.full().shape) == ((96, 64), (32, 48, 3), (64, 96, 3))
    assert sample_quadrants(frame.rgb) == pytest.approx(COLORS, abs=4)
    assert frame.full().flags.writeable
    with pytest.raises(TooLargeError, match="96x64"):
        read_photo(path, max_pixels=96 * 64 - 1)


@pytest.mark.parametrize("kind", SAVERS)
def test_read_photo_refuses_a_truncated_file(kind, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    SAVERS[kind](noise, path := tmp_path / "a.jpg")
    content = path.read_bytes()
    for length in (20, len(content) * 2 // 3):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut off|no pixels"):
            read_photo(path)


def test_read_photo_leaves_pillows_globals_alone(photo):
    program = f"""
import warnings
import cv2, onnxruntime
from PIL import Image
before = Image.MAX_IMAGE_PIXELS, list(warnings.filters)
from skygauge.media.photos import read_photo
read_photo({str(photo)!r})
assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_read_photo_keeps_a_16_bit_dark_frame_black(tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", np.random.default_rng(0).normal(600, 30, (64, 96)).astype(np.uint16))
    assert read_photo(path).rgb.max() <= 3


def test_analyze_gives_the_same_cover_for_12_bit_samples(scene, tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", scene.rgb[..., ::-1] * np.uint16(16))
    actual, expected = skygauge.analyze(path), skygauge.analyze(scene.rgb)
    assert (actual.light, actual.cloud_cover) == (expected.light, pytest.approx(expected.cloud_cover, abs=0.01))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_read_photo_applies_the_orientation_as_pillow_does(orientation, file_format, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(make_quadrants()).save(path := tmp_path / "a.jpg", file_format, exif=exif, speed=10)
    upright = ImageOps.exif_transpose(Image.open(path))
    expected = sample_quadrants(np.asarray(upright))
    frame = read_photo(path, pixels=1000)
    assert frame.size == upright.size == convert_to_frame(Image.open(path)).size
    assert sample_quadrants(frame.rgb) == pytest.approx(expected, abs=3)
    assert sample_quadrants(frame.full_gray()).ravel() == pytest.approx(expected @ [0.299, 0.587, 0.114], abs=3)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_read_photo_applies_the_orientation_of_a_16_bit_tiff(compression, tmp_path):
    stored = np.rot90(make_quadrants()) * np.uint16(257)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, compression=compression, extratags=[(274, "H", 1, 6)])
    frame = read_photo(path)
    assert frame.size == (96, 64)
    assert np.array_equal(frame.rgb, make_quadrants())


@pytest.mark.parametrize("has_rotation_property", [True, False])
def test_read_photo_rotates_a_heic_once(has_rotation_property, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "\x09irot\x01"  # a search of the bytes would find a rotation here
    stored = Image.fromarray(np.rot90(make_quadrants()))
    pillow_heif.from_pillow(stored).save(path := tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    if not has_rotation_property:
        assert b"irot\x03" in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(b"irot\x03", b"irot\x00"))
    assert sample_quadrants(read_photo(path).rgb) == pytest.approx(COLORS, abs=4)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF", "JXL", "16-bit", "palette"])
def test_read_photo_marks_transparent_pixels(kind, tmp_path):
    expected = np.broadcast_to(np.arange(96) >= 48, (64, 96))
    rgba = np.dstack([make_quadrants(), expected * np.uint8(255)])
    path = tmp_path / "a.png"
    if kind == "16-bit":
        cv2.imwrite(path, rgba * np.uint16(257))
    elif kind == "palette":
        Image.fromarray(rgba).quantize(8).save(path)
    else:
        Image.fromarray(rgba).save(path, kind, lossless=True, quality=100)
    frame = read_photo(path, pixels=1000)
    assert np.array_equal(frame.opaque, expected[::2, ::2])
    assert not frame.rgb[~frame.opaque].any()


def test_analyze_excludes_transparent_pixels_from_the_sky(scene):
    alpha = np.full(scene.rgb.shape[:2], 255, np.uint8)
    alpha[:, : alpha.shape[1] // 2] = 0
    labels = skygauge.analyze(Image.fromarray(np.dstack([scene.rgb, alpha]))).labels
    assert not labels[:, : alpha.shape[1] // 2 - 4].any()
    assert labels.any()


def encode_jpeg(rgb, **options):
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", **options)
    return content.getvalue()


def add_junk_before_scan(content):
    return content.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)


def zero_spectral_end(content):
    """Reproduce the invalid scan header of Samsung's panoramas, which makes libjpeg warn."""
    offset = content.index(b"\xff\xda") + 12
    return content[:offset] + b"\0" + content[offset + 1 :]


@pytest.mark.parametrize(
    ("options", "alter"),
    [
        ({}, bytes),
        ({"progressive": True}, bytes),
        ({"restart_marker_rows": 1}, bytes),
        ({}, add_junk_before_scan),
        ({}, zero_spectral_end),
    ],
)
def test_read_photo_refuses_a_truncated_jpeg_with_an_end_marker(options, alter, scene, tmp_path):
    content = alter(encode_jpeg(scene.rgb, **options))
    content = content[: len(content) * 2 // 3]
    (path := tmp_path / "a.jpg").write_bytes(content + b"\xff\xd9")
    with pytest.raises(InputError, match="cut off"):
        read_photo(path, pixels=5000)


@pytest.mark.parametrize(
    "alter",
    [
        add_junk_before_scan,
        zero_spectral_end,
        lambda content: content[:-2],
        lambda content: content[:-2] + bytes(40) + content[-2:],
        lambda content: content + b"appended video",
        lambda content: content.replace(b"JFIF\0\x01", b"JFIF\0\x03"),
        lambda content: content[:2] + b"\xff\xe1\x00\x10Exif\0\0damaged!" + content[2:],
    ],
)
def test_read_photo_accepts_a_complete_jpeg_with_a_cameras_irregularities(alter, scene, tmp_path):
    content = encode_jpeg(scene.rgb)
    (path := tmp_path / "a.jpg").write_bytes(alter(content))
    assert np.array_equal(read_photo(path).rgb, Image.open(io.BytesIO(content)))


def test_read_photo_decodes_a_jpeg_with_unusual_sampling_factors(tmp_path):
    content = bytearray(encode_jpeg(np.full((64, 64, 3), 128, np.uint8), subsampling=0))
    content[content.index(b"\xff\xc0") + 11] = 0x42  # 4:1:0
    (path := tmp_path / "a.jpg").write_bytes(content)
    assert np.array_equal(read_photo(path).rgb, Image.open(path))


@pytest.mark.parametrize(("length", "cause"), [(0, "empty"), (3000, "cut off"), (30, "cut off")])
def test_analyze_gives_an_error_record_with_the_cause(photo, length, cause):
    photo.write_bytes(photo.read_bytes()[:length])
    sky = skygauge.analyze(photo)
    assert (sky.status, sky.cloud_cover, sky.labels) == ("error", None, None)
    assert cause in sky.message


def test_analyze_refuses_a_huge_image_by_its_header(tmp_path):
    Image.new("L", (8, 8)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 13_000, 8, 0, 0, 0, 0)
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert "260 megapixels" in skygauge.analyze(path).message


def test_open_image_does_not_report_the_callers_exception_as_a_damaged_file(photo):
    with pytest.raises(KeyError), open_image(photo):
        raise KeyError


def test_find_media_recognises_photos_without_a_suffix(photo):
    photo.rename(photo.with_suffix(""))
    photo.with_suffix(".ts").write_text("Get TypeScript;\n" * 100)
    assert [media.name for media in find_media([photo.parent])] == ["sky"]


@pytest.mark.parametrize("source_size", [(1000, 750), (1999, 1501)])
def test_resize_image_agrees_with_area_averaging(source_size, scene):
    source = cv2.resize(scene.rgb, source_size)
    difference = cv2.absdiff(
        resize_image(source, (352, 288)), cv2.resize(source, (352, 288), interpolation=cv2.INTER_AREA)
    )
    assert difference.mean() < 1
