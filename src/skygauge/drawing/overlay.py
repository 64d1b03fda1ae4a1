"""Overlays: labels, motion, the sun and a caption drawn on an image, and their JPEG encoding."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg

from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, RGB, Array, LabelMap, Size, get_image_size
from skygauge.core.files import atomic_write_path
from skygauge.core.parallel import map_in_threads
from skygauge.core.record import Record
from skygauge.media.frame import OUTPUT_SIGNATURE
from skygauge.media.resize import compute_reduced_size, resize_image

type Color = tuple[int, int, int]
# Blue and orange remain distinct with colour blindness.
SKY_COLORS: dict[int, Color] = {CLEAR: (0, 110, 255), CLOUD: (255, 150, 30)}
_STRIP_ROWS = 64
_MIN_THREADED_PIXELS = 10_000_000
_JPEG_MAX_SIDE = 65_500
_JFIF_HEADER_BYTES = 20  # the SOI marker and the APP0 segment
_WHITE, _BLACK, _YELLOW = (255, 255, 255), (0, 0, 0), (255, 235, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def blend_label_colors(
    rgb: RGB, labels: LabelMap, colors: Mapping[int, Color], opacity: float, *, in_place: bool = False
) -> RGB:
    """Blend each label's colour into an image.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (rows, columns, 3)
    labels : ndarray of uint8, shape (rows, columns)
    colors : mapping of int to (int, int, int)
        Pixels whose label has no colour are unchanged.
    opacity : float
        Of the colours, in [0, 1].
    in_place : bool, default False
        Modify and return `rgb`.
    """
    color_table = np.zeros((1, 256, 3), np.uint8)
    color_table[0, list(colors)] = list(colors.values())
    has_color = np.zeros(256, np.uint8)
    has_color[list(colors)] = 1
    result = rgb if in_place else rgb.copy()

    def blend_strip(top: int) -> None:  # strips keep the temporary arrays of a 50 MP photo small
        strip, strip_labels = result[top : top + _STRIP_ROWS], labels[top : top + _STRIP_ROWS]
        colored = cv2.LUT(cv2.cvtColor(strip_labels, cv2.COLOR_GRAY2RGB), color_table)
        cv2.copyTo(cv2.addWeighted(strip, 1 - opacity, colored, opacity, 0), cv2.LUT(strip_labels, has_color), strip)

    tops = range(0, len(result), _STRIP_ROWS)
    list(map_in_threads(blend_strip, tops) if labels.size > _MIN_THREADED_PIXELS else map(blend_strip, tops))
    return result


def draw_overlay(
    rgb: RGB, labels: LabelMap, record: Record, *, source_size: Size | None = None, sun_path: Array | None = None
) -> RGB:
    """Return a copy of an image with clear sky blue, cloud orange, the skyline white, the sun yellow, and a caption.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (rows, columns, 3)
    labels : ndarray of uint8, shape (rows, columns)
    record : Record
    source_size : (int, int), optional
        The size of the frame that the record's pixel coordinates refer to. The default is the size of `rgb`.
    sun_path : ndarray, shape (count, 3), optional
        `Nowcast.sun_path`, drawn as a line that is marked at each lead time of the record's forecast.
    """
    overlay = blend_label_colors(rgb, labels, SKY_COLORS, 0.33)
    size = get_image_size(rgb)
    line_scale = max(1.0, max(size) / 900)
    outlines = cv2.findContours((labels != NOT_SKY).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(overlay, outlines, -1, _WHITE, round(line_scale))
    if record.motion_direction is not None:
        _draw_arrow(overlay, record.motion_direction, line_scale)
    to_overlay = np.divide(size, source_size or size)
    if sun_path is not None and len(sun_path) > 1:
        leads_min = [forecast["lead_min"] for forecast in record.forecast or ()]
        _draw_sun_path(overlay, sun_path[:, 0], sun_path[:, 1:] * to_overlay, leads_min, line_scale)
    if record.sun_x is not None and record.sun_y is not None:
        center = (to_overlay * (record.sun_x, record.sun_y)).astype(int).tolist()
        for color, thickness in ((_BLACK, 4), (_YELLOW, 2)):
            cv2.circle(overlay, center, max(3, min(size) // 30), color, round(thickness * line_scale), cv2.LINE_AA)
    if size[0] >= 240:
        lines = [line for line in (format_caption(record), _format_forecast(record)) if line]
        _draw_caption(overlay, lines, line_scale)
    return overlay


def format_caption(record: Record) -> str:
    """Return a one-line summary of `record`."""
    if record.cloud_cover is None:
        return record.status.replace("_", " ")
    caption = f"{record.cloud_cover:.0%} cloud, {record.oktas}/8, {record.condition}, {record.light}"
    return caption if record.motion_px_s is None else f"{caption}, {record.motion_px_s:.1f} px/s"


def _format_forecast(record: Record) -> str | None:
    """Return the forecast of the sun's occlusion, or else of the cover, in one line."""
    forecasts = record.forecast or []
    sun = [
        f"{item['sun_occlusion']:.0%} in {item['lead_min']:g} min"
        for item in forecasts
        if item["sun_occlusion"] is not None
    ]
    if sun:
        return f"sun hidden {record.sun_occlusion:.0%}, {', '.join(sun)}"
    cover = [
        f"{item['cloud_cover']:.0%} in {item['lead_min']:g} min"
        for item in forecasts
        if item["cloud_cover"] is not None
    ]
    return f"cloud {', '.join(cover)}" if cover else None


def _draw_caption(overlay: RGB, lines: list[str], line_scale: float) -> None:
    thickness, margin = round(line_scale), round(7 * line_scale)
    unit_width = max(cv2.getTextSize(line, _FONT, 1, thickness)[0][0] for line in lines)
    font_scale = min(0.55 * line_scale, (overlay.shape[1] - 2 * margin) / unit_width)
    width, height = np.max([cv2.getTextSize(line, _FONT, font_scale, thickness)[0] for line in lines], axis=0).tolist()
    overlay[-len(lines) * (height + margin) - margin :, : width + 2 * margin] //= 4
    for index, line in enumerate(reversed(lines)):
        origin = margin, len(overlay) - margin - index * (height + margin)
        cv2.putText(overlay, line, origin, _FONT, font_scale, _WHITE, thickness, cv2.LINE_AA)


def _draw_arrow(overlay: RGB, direction_deg: float, line_scale: float) -> None:
    half_length = 0.09 * min(get_image_size(overlay))
    center = np.array([overlay.shape[1] - 1.5 * half_length, 1.5 * half_length])
    half_vector = half_length * np.array([np.sin(np.radians(direction_deg)), -np.cos(np.radians(direction_deg))])
    tail, tip = ((center + sign * half_vector).round().astype(int).tolist() for sign in (-1, 1))
    for color, thickness in ((_BLACK, 6), (_WHITE, 3)):
        cv2.arrowedLine(overlay, tail, tip, color, round(thickness * line_scale), cv2.LINE_AA, tipLength=0.3)


def _draw_sun_path(
    overlay: RGB, path_leads_min: Array, points: Array, leads_min: list[float], line_scale: float
) -> None:
    vertices = points.astype(np.int32)
    for color, thickness in ((_BLACK, 3), (_YELLOW, 1)):
        cv2.polylines(overlay, [vertices], False, color, round(thickness * line_scale), cv2.LINE_AA)
    previous = vertices[0]
    for lead_min, vertex in zip(path_leads_min, vertices, strict=True):
        if lead_min not in leads_min or np.hypot(*(vertex - previous)) < 16 * line_scale:
            continue  # labels of slow clouds would overlap
        previous = vertex
        x, y = vertex.tolist()
        origin = x + round(5 * line_scale), y - round(6 * line_scale)
        cv2.putText(
            overlay,
            f"{lead_min:g}",
            (origin[0] + 1, origin[1] + 1),
            _FONT,
            0.45 * line_scale,
            _BLACK,
            round(line_scale),
            cv2.LINE_AA,
        )
        cv2.putText(overlay, f"{lead_min:g}", origin, _FONT, 0.45 * line_scale, _YELLOW, round(line_scale), cv2.LINE_AA)
        for color, radius in ((_BLACK, 4), (_YELLOW, 3)):
            cv2.circle(overlay, (x, y), round(radius * line_scale), color, cv2.FILLED, cv2.LINE_AA)


def save_overlay(file: Path | BinaryIO, rgb: RGB, *, mark: str = OUTPUT_SIGNATURE) -> None:
    """Write `rgb` to a path or a binary file as JPEG, with `mark` as its comment. It is subsampled if JPEG needs it."""
    step = -(-max(rgb.shape) // _JPEG_MAX_SIDE)
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(rgb[::step, ::step]), 88, colorsubsampling="420")
    comment = mark.encode()
    content = (
        jpeg[:_JFIF_HEADER_BYTES] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[_JFIF_HEADER_BYTES:]
    )
    if isinstance(file, Path):
        file.write_bytes(content)
    else:
        file.write(content)


def write_overlay(path: Path, rgb: RGB, *, mark: str = OUTPUT_SIGNATURE) -> None:
    """Write `rgb` to `path` atomically, as `save_overlay` encodes it."""
    with atomic_write_path(path) as partial_path:
        save_overlay(partial_path, rgb, mark=mark)


def encode_data_url(rgb: RGB, pixels: int) -> str:
    """Return `rgb`, reduced to at most about `pixels`, as a JPEG data URL."""
    save_overlay(content := io.BytesIO(), resize_image(rgb, compute_reduced_size(get_image_size(rgb), pixels)))
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
