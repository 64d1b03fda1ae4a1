"""Writers for the image formats that Pillow cannot write, and helpers for comparing decoded pixels."""

import struct

import numpy as np
import tifffile

COLORS = np.array([[200, 60, 40], [50, 180, 70], [60, 90, 210], [150, 150, 150]], np.uint8)
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
# CSS Color 4: linear sRGB to linear Display P3, and to linear BT.2020.
SRGB_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
SRGB_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def make_quadrants(colors=COLORS, size=(96, 64)):
    return np.reshape(colors, (2, 2, 3)).repeat(size[1] // 2, axis=0).repeat(size[0] // 2, axis=1)


def sample_quadrants(image):
    height, width = image.shape[:2]
    return image[height // 4 :: height // 2, width // 4 :: width // 2].reshape(4, -1).astype(float)


def make_mosaic(rgb, pattern):
    mosaic = np.empty(rgb.shape[:2], rgb.dtype)
    for index, letter in enumerate(pattern):
        mosaic[index // 2 :: 2, index % 2 :: 2] = rgb[index // 2 :: 2, index % 2 :: 2, "RGB".index(letter)]
    return mosaic


def write_fits(path, data, *, tile_compressed=False, **keywords):
    from astropy.io import fits

    header = fits.Header({key.replace("_", "-"): value for key, value in keywords.items()})
    hdus = (
        [fits.PrimaryHDU(header=header), fits.CompImageHDU(data)]
        if tile_compressed
        else [fits.PrimaryHDU(data, header)]
    )
    fits.HDUList(hdus).writeto(path)
    return path


def write_dng(path, linear, orientation=1):
    """Write linear sRGB in [0, 1] as a 12-bit RGGB DNG with a black level of 256 and unequal channel gains."""
    neutral = np.array([0.5, 1, 0.625])
    mosaic = make_mosaic((256 + linear * neutral * (4095 - 256)).astype(np.uint16), "RGGB")
    xyz_to_camera = neutral[:, None] * np.linalg.inv(SRGB_TO_XYZ)

    def to_rationals(values):
        return [part for value in np.ravel(values) for part in (round(10_000 * value), 10_000)]

    tags = [
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (36867, "s", 0, "2024:06:22 19:30:05"),  # DateTimeOriginal
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "Synthetic"),  # UniqueCameraModel
        (50714, "H", 1, 256),  # BlackLevel
        (50717, "H", 1, 4095),  # WhiteLevel
        (50721, "2i", 9, to_rationals(xyz_to_camera)),  # ColorMatrix1
        (50728, "2I", 3, to_rationals(neutral)),  # AsShotNeutral
        (50778, "H", 1, 21),  # CalibrationIlluminant1: D65
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)
    return path


def make_swapped_icc_profile():
    """Return sRGB's profile with the red and blue primaries exchanged, under another description."""
    from PIL import ImageCms

    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    return profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))


def set_avif_code_points(path, primaries, transfer):
    content = path.read_bytes()
    offset = content.index(b"colrnclx") + 8
    path.write_bytes(content[:offset] + struct.pack(">HH", primaries, transfer) + content[offset + 4 :])


def write_subsampled_exr(path, channels):
    """Write an uncompressed half-float scan-line OpenEXR file whose channels may be smaller than its Y channel."""
    height, width = channels["Y"].shape
    samplings = {name: height // len(channels[name]) for name in sorted(channels)}
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    channel_list = b"".join(name.encode() + struct.pack("<xi4x2i", 1, step, step) for name, step in samplings.items())
    attributes = [
        (b"channels", b"chlist", channel_list + b"\0"),
        (b"compression", b"compression", b"\0"),
        (b"dataWindow", b"box2i", window),
        (b"displayWindow", b"box2i", window),
        (b"lineOrder", b"lineOrder", b"\0"),
        (b"pixelAspectRatio", b"float", struct.pack("<f", 1)),
        (b"screenWindowCenter", b"v2f", bytes(8)),
        (b"screenWindowWidth", b"float", struct.pack("<f", 1)),
    ]
    header = b"v/1\x01\x02\0\0\0"
    for name, type_name, value in attributes:
        header += b"%s\0%s\0%s%s" % (name, type_name, struct.pack("<i", len(value)), value)
    lines = []
    for y in range(height):
        rows = [channels[name][y // step] for name, step in samplings.items() if y % step == 0]
        samples = np.concatenate(rows).astype("<f2").tobytes()
        lines.append(struct.pack("<2i", y, len(samples)) + samples)
    offsets = np.cumsum([len(header) + 1 + 8 * height, *map(len, lines[:-1])], dtype="<i8")
    path.write_bytes(header + b"\0" + offsets.tobytes() + b"".join(lines))
    return path
