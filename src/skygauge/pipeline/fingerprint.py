"""The stored fingerprint of the settings that affect a record.

The string keys are part of the results format: changing one makes every stored record look outdated. A setting that is
added later must leave the text unchanged while it has its default value.
"""

from typing import TYPE_CHECKING

import numpy as np

from skygauge.camera.lens import Equirectangular, Fisheye, Lens, Pinhole
from skygauge.core.fingerprints import CanonicalText, compute_fingerprint, format_fields
from skygauge.models.prompt import Prompt
from skygauge.pipeline.camera_file import Camera

if TYPE_CHECKING:
    from skygauge.pipeline.settings import Settings


def compute_settings_fingerprint(settings: Settings) -> str:
    """Return a hash of `settings` that ignores the model, the device, the camera's name and file paths."""
    fields: dict[str, object] = {
        "model": None,
        "camera": _format_camera(settings.camera),
        "sun": settings.sun,
        "cuts": settings.cuts,
        "every": settings.every,
        "interval": settings.interval,
        "flow": settings.flow,
        "prompt": settings.prompt and _format_prompt(settings.prompt),
        "device": "",
        "max_pixels": settings.max_pixels,
    }
    if settings.forecast_leads_min:
        fields["forecast"] = settings.forecast_leads_min
    if settings.start_time:
        fields["start_time"] = settings.start_time.isoformat()
    content = format_fields("Settings", fields).encode()
    if settings.mask is not None:
        content += repr(settings.mask.shape).encode() + np.packbits(settings.mask).tobytes()
    return compute_fingerprint(content)


def _format_camera(camera: Camera) -> CanonicalText:
    fields: dict[str, object] = {
        "name": None,
        "lens": camera.lens and _format_lens(camera.lens),
        "place": camera.location,
        "zone": camera.zone,
        "mask": None,
        "cloud_height_m": camera.cloud_height_m,
    }
    if camera.clock_offset_s:
        fields["clock_offset_s"] = camera.clock_offset_s
    return format_fields("Camera", fields)


def _format_lens(lens: Lens) -> CanonicalText:
    match lens:
        case Fisheye():
            fields = {
                "projection": lens.projection,
                "fov": lens.fov,
                "center": lens.center,
                "radius": lens.radius,
                "north": lens.north,
                "mirrored": lens.mirrored,
            }
            return format_fields("Fisheye", fields)
        case Equirectangular():
            return format_fields("Equirectangular", {"fov": lens.fov, "heading": lens.heading})
        case Pinhole():
            return format_fields("Pinhole", {"fov": lens.fov, "heading": lens.heading, "tilt": lens.tilt})


def _format_prompt(prompt: Prompt) -> CanonicalText:
    fields = {
        "detector": prompt.detector,
        "segmenter": prompt.segmenter,
        "box_threshold": prompt.box_threshold,
        "text_threshold": prompt.text_threshold,
    }
    return format_fields("Prompt", fields)
