"""A scene and its mask as an image, with coastlines, a legend and the time."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skygauge.core.arrays import CLEAR, CLOUD, RGB, Array
from skygauge.core.errors import InputError
from skygauge.core.files import atomic_write_path, check_replaceable
from skygauge.drawing.mask_files import build_png_signature
from skygauge.drawing.overlay import SKY_COLORS, blend_label_colors
from skygauge.goes.grid import Grid, Window, cache_per_grid
from skygauge.goes.mask_file import translate_write_errors
from skygauge.goes.masking import STORED_METHOD, CloudMask, compute_cloud_fraction
from skygauge.goes.scenes import INVALID
from skygauge.goes.terrain import DATA_DIRECTORY
from skygauge.media.discovery import read_output_signature
from skygauge.media.frame import OUTPUT_SIGNATURE

SIDE_RANGE_PX = (640, 2500)  # of the image's longer side
BLACK_K, WHITE_K = 315.0, 205.0
_COLORS = {0: SKY_COLORS[CLEAR], 1: SKY_COLORS[CLOUD], 2: (230, 0, 60), 3: (170, 0, 230)}  # then thunderstorm, cyclone
_OPACITY = 0.3
_LINE_COLORS = {"borders": (165, 175, 190), "coastlines": (255, 255, 255)}
_CAPTION_BACKGROUND = (24, 28, 34)
_MAX_SEGMENT_KM = 500  # a longer segment joins points on both sides of a cut in the projection
_SUBPIXEL_BITS = 4


def render_quicklook(result: CloudMask) -> tuple[RGB, RGB]:
    """Return the scene in grey, with cold as white, and the same with its classes in colour.

    Both have coastlines and a caption below the scene, and have the same even size.
    """
    longer_side = max(result.mask.shape)
    scale = np.clip(longer_side, *SIDE_RANGE_PX) / longer_side
    size = tuple(2 * max(1, round(scale * length / 2)) for length in result.mask.shape[::-1])
    classes, values = (
        cv2.resize(layer, size, interpolation=cv2.INTER_NEAREST_EXACT)
        for layer in (result.mask if result.classes is None else result.classes, result.scene.values)
    )
    if result.method == STORED_METHOD:
        levels = np.where(values == 1, 200, 50)
    else:
        levels = np.nan_to_num((BLACK_K - values) * np.float32(255 / (BLACK_K - WHITE_K))).clip(0, 255)
    gray = cv2.cvtColor(np.where(classes == INVALID, 0, levels).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    overlay = blend_label_colors(gray, classes, _COLORS, _OPACITY)
    for name, color in _LINE_COLORS.items():
        segments = _project_outlines(result.scene.grid, name, result.scene.window, size)
        for image in (gray, overlay):
            cv2.polylines(image, segments, False, color, 1, cv2.LINE_AA, _SUBPIXEL_BITS)  # type: ignore[call-overload]
    caption = _draw_caption(result, max(size[0], SIDE_RANGE_PX[0]))
    margin = (caption.shape[1] - size[0]) // 2
    gray, overlay = (
        np.vstack(
            [cv2.copyMakeBorder(image, 0, 0, margin, margin, cv2.BORDER_CONSTANT, value=_CAPTION_BACKGROUND), caption]
        )
        for image in (gray, overlay)
    )
    return gray, overlay


@cache
def _read_outlines(name: str) -> Array:
    """Return longitudes and latitudes (points, 2), with a row of NaN after each line."""
    with np.load(DATA_DIRECTORY / "outlines.npz") as file:
        points = file[name]
    return np.where(points == np.iinfo(np.int16).min, np.nan, points / 100)


@cache_per_grid(2)
def _project_outlines(grid: Grid, name: str, window: Window, size: tuple[int, int]) -> Array:
    """Return the line segments (count, 2, 2) near a window, in fixed-point pixels of an image of `size`."""
    longitude, latitude = _read_outlines(name).T
    points = np.column_stack(grid.project(latitude, longitude)[::-1])
    segments = np.stack([points[:-1], points[1:]], axis=1)
    segments = segments[np.linalg.norm(np.diff(points, axis=0), axis=1) * grid.pixel_km < _MAX_SEGMENT_KM]
    origin = np.array([span.start for span in window[::-1]])
    extent = np.array([span.stop for span in window[::-1]]) - origin
    fractions = (segments + 0.5 - origin) / extent
    is_near = (fractions.max(axis=1) > 0).all(axis=1) & (fractions.min(axis=1) < 1).all(axis=1)
    return np.asarray(np.round((fractions[is_near] * size - 0.5) * 2**_SUBPIXEL_BITS), np.int32)


def _draw_caption(result: CloudMask, width: int) -> RGB:
    scene = result.scene
    font_px = max(14, width // 70)
    font = ImageFont.load_default(font_px)
    image = Image.new("RGB", (width, 2 * round(1.8 * font_px)), _CAPTION_BACKGROUND)
    draw = ImageDraw.Draw(image)
    fraction = compute_cloud_fraction(result.mask)
    parts = [
        f"GOES-{scene.metadata.satellite}" if scene.metadata else "",
        f"{scene.time:%Y-%m-%d %H:%M:%S} UTC" if scene.time else "time unknown",
        "" if fraction is None else f"{fraction:.1%} cloud",
    ]
    draw.text((font_px, font_px), "    ".join(filter(None, parts)), "white", font, anchor="lm")
    names = result.class_names or ("clear", "cloud")
    legend = {name: _COLORS[index] for index, name in enumerate(names)} | {"no data": (0, 0, 0)}
    left, middle, half = float(font_px), 2.5 * font_px, 0.45 * font_px
    for name, color in legend.items():
        draw.rectangle((left, middle - half, left + 2 * half, middle + half), color, outline="gray")
        draw.text((left + 1.3 * font_px, middle), name, "white", font, anchor="lm")
        left += draw.textlength(name, font) + 2.6 * font_px
    return np.asarray(image)


def write_quicklook(path: Path, result: CloudMask) -> None:
    """Write the coloured image as PNG, atomically. Raise an `InputError` if `path` is another file or unwritable."""
    check_replaceable(path, read_output_signature, InputError)
    image = Image.fromarray(render_quicklook(result)[1])
    with translate_write_errors(path), atomic_write_path(path) as partial:
        image.save(partial, "PNG", pnginfo=build_png_signature(OUTPUT_SIGNATURE), compress_level=1)
