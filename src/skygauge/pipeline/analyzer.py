"""The analysis of single frames."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import numpy as np

from skygauge.camera import visibility
from skygauge.camera.descriptor import compute_descriptor
from skygauge.camera.image_circle import fit_lens_to_image
from skygauge.camera.lens import Fisheye, Lens, compute_ray_grid
from skygauge.camera.segmentation import (
    MAX_LOGIT,
    SkyMaps,
    convert_mask_to_logits,
    get_measurement_size,
    pack_logits,
    segment_images,
)
from skygauge.core.arrays import BoolMap, FloatMap, Size, get_image_size
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.core.record import RecordFields
from skygauge.core.redaction import redact_secrets
from skygauge.drawing.keogram import extract_keogram_column
from skygauge.media.frame import Frame
from skygauge.media.photos import read_photo
from skygauge.media.resize import resize_image
from skygauge.media.stretch import has_only_noise
from skygauge.media.timestamps import localize_time
from skygauge.models.loading import load_model
from skygauge.models.prompt import segment_sky_by_prompt
from skygauge.pipeline.camera_file import Camera
from skygauge.pipeline.daylight import compute_daylight_fields, get_frame_lens, is_open_dome
from skygauge.pipeline.result import (
    NO_SKY,
    TOO_DARK,
    UNUSABLE,
    LazyLabelMap,
    Sky,
    compute_label_fields,
    get_frame_fields,
    join_messages,
    round_value,
)
from skygauge.pipeline.settings import Settings
from skygauge.pipeline.stars import compute_star_fields, correct_light
from skygauge.pipeline.sun_fields import compute_sun_fields
from skygauge.pipeline.validity import check_region, compute_valid_region, resize_settings_mask

MAX_UNCERTAINTY = 0.5


class Analyzer:
    """Settings with their loaded model. It is thread-safe."""

    def __init__(self, settings: Settings, *, threads: int = 1) -> None:
        self.settings = settings
        self.model = load_model(settings.model, "sky", threads=threads, device=settings.device)
        self.pixels: int = self.model.card.input["pixels"]
        self._prompted_masks: dict[Size, BoolMap] = {}

    def read_frame(self, path: PathLike, name: str | None = None) -> Frame:
        """Decode a photo at the lowest resolution that the network needs. `name` replaces `path` as the source."""
        frame = read_photo(path, pixels=self.pixels, max_pixels=self.settings.max_pixels, name=name)
        zone = self.settings.camera.zone
        if frame.time is None or frame.time.tzinfo or zone is None:
            return frame
        with suppress(OSError):  # the modification time resolves the hour that repeats when clocks go back
            fold = localize_time(frame.time, zone, os.path.getmtime(path)).fold
            frame = replace(frame, time=frame.time.replace(fold=fold))
        return frame

    def analyze_photo(self, path: str) -> Sky:
        """Return the result of a photo, or an error record if it cannot be read."""
        try:
            return self.analyze_frames([self.read_frame(path)])[0]
        except InputError as error:
            return self.make_error_record(path, error)

    def analyze_frames(self, frames: Sequence[Frame]) -> list[Sky]:
        """Return the results of independent frames."""
        results = []
        for frame, maps in zip(frames, self.segment_frames(frames), strict=True):
            if self.settings.prompt:
                maps = replace(maps, sky=self.segment_prompted_sky(frame, maps, fixed=self.settings.camera != Camera()))
            sky = self.fit_to_frame(frame).measure_frame(frame, maps)
            if self.settings.forecast_leads_min:
                sky = replace(sky, message=join_messages(sky.message, "The forecast requires a video or --sequence."))
            results.append(sky)
        return results

    def fit_to_frame(self, frame: Frame) -> Analyzer:
        """Return an analyzer whose fisheye has the image circle found in `frame`, or `self` if none is to be fitted."""
        lens = self.settings.camera.lens
        if lens is None or frame.view is not None or (fitted := fit_lens_to_image(lens, frame.rgb, frame.size)) is lens:
            return self
        analyzer = copy.copy(self)
        analyzer.settings = replace(self.settings, camera=replace(self.settings.camera, lens=fitted))
        return analyzer

    def segment_frames(self, frames: Sequence[Frame]) -> list[SkyMaps]:
        """Run the sky network on `frames`."""
        return segment_images(self.model, [frame.rgb for frame in frames])

    def segment_prompted_sky(self, frame: Frame, maps: SkyMaps, *, fixed: bool) -> FloatMap:
        """Return sky logits from Grounded SAM 2. If `fixed`, the first non-empty mask is reused."""
        assert self.settings.prompt is not None
        sky = self._prompted_masks.get(frame.size) if fixed else None
        if sky is None or not sky.any():
            sky = segment_sky_by_prompt(frame.rgb, self.settings.prompt, self.settings.device)
            self._prompted_masks = {frame.size: sky}
        return resize_image(convert_mask_to_logits(sky), get_image_size(maps.sky))

    def make_error_record(self, source: str | None, error: InputError | str, **fields: Any) -> Sky:
        """Return the record of a frame that could not be analysed."""
        source = source and redact_secrets(source)
        return Sky(
            source=source, status="error", message=redact_secrets(str(error)), model=self.model.identity, **fields
        )

    def get_capture_time(self, frame: Frame) -> datetime | None:
        """Return the time of `frame`: from `start_time` if that is set, and in the camera's zone if it has none."""
        start_time = self.settings.camera.correct_time(self.settings.start_time)
        if start_time is None or frame.offset_s is None:
            return self.settings.camera.correct_time(frame.time)
        offset = timedelta(seconds=frame.offset_s)
        if start_time.tzinfo is None:
            return start_time + offset
        return (start_time.astimezone(UTC) + offset).astimezone(start_time.tzinfo)  # correct across a DST change

    def measure_frame(self, frame: Frame, maps: SkyMaps) -> Sky:
        """Return all measurements that need only one frame, or an error record."""
        time = self.get_capture_time(frame)
        fields = get_frame_fields(frame, time) | {
            "light": correct_light(frame, maps.light),
            "model": self.model.identity,
        }
        try:
            return self._measure_frame(frame, maps, time, fields.copy())
        except InputError as error:  # the mask does not fit, or decoding at full resolution failed
            fields |= {"status": "error", "message": str(error)}
            return Sky(**fields)

    def _measure_frame(self, frame: Frame, maps: SkyMaps, time: datetime | None, fields: RecordFields) -> Sky:
        lens = get_frame_lens(frame, self.settings)
        region = compute_valid_region(frame, self.settings, get_image_size(maps.sky), lens)
        logits = maps.sky
        if is_open_dome(frame, self.settings):
            logits = np.full_like(maps.sky, MAX_LOGIT)
            if frame.linear is not None:  # a smooth dome is an iced lens in a photo, but a sky model in an HDR file
                maps = replace(maps, is_unusable=False)
        if region is not None:
            logits = np.where(region, logits, np.float32(-MAX_LOGIT))
        packed = pack_logits(logits, maps.cloud)
        pixels = LazyLabelMap(frame.size, packed, self.settings.mask, frame.full, valid_region=region)
        keogram_column = extract_keogram_column(frame.rgb)

        cover_fields = _check_frame(frame, maps, logits, region) or self._compute_cover_fields(
            frame, maps, pixels, lens
        )
        sky_mask = logits > 0 if "cloud_cover" in cover_fields else None
        daylight_fields = compute_daylight_fields(frame, time, sky_mask, self.settings)
        cie_fit = daylight_fields.pop("cie_fit", None)
        fields |= cast("RecordFields", daylight_fields) | cover_fields
        if (sun_elevation := fields.get("sun_elevation")) is not None:
            fields["light"] = visibility.classify_light(sun_elevation)
        if sky_mask is None:
            pixels = replace(pixels, packed=np.zeros((2, 2, 2), np.uint8), region=None)
            return Sky(pixels=pixels, keogram_column=keogram_column, **fields)

        if fields["light"] == "night" and (condition := fields["condition"]):
            has_fisheye = isinstance(lens, Fisheye)
            star_fields = compute_star_fields(
                frame, sky_mask, light="night", condition=condition, has_fisheye=has_fisheye
            )
            _merge_fields(fields, star_fields)
            if "condition" in star_fields:  # a starless sky is overcast, in the label map too
                maps = replace(maps, cloud=np.full_like(maps.cloud, MAX_LOGIT))
                pixels = replace(pixels, packed=pack_logits(logits, maps.cloud))
        else:
            sun_azimuth = fields.get("sun_azimuth")
            sun_deg = None if sun_azimuth is None or sun_elevation is None else (sun_azimuth, sun_elevation)
            _merge_fields(fields, compute_sun_fields(maps, sky_mask, frame.size, lens, sun_deg))
            if fields["oktas"] and fields["condition"] != "clear":
                fields |= self._classify_genus(maps)
        fields |= self._compute_descriptor_fields(frame, maps, sky_mask)
        return Sky(pixels=pixels, cie_fit=cie_fit, keogram_column=keogram_column, **fields)

    def _compute_descriptor_fields(self, frame: Frame, maps: SkyMaps, sky_mask: BoolMap) -> RecordFields:
        if not self.model.has_network("descriptor"):
            return {}
        descriptor, condition = compute_descriptor(self.model, frame.rgb, maps, sky_mask)
        return {"descriptor": descriptor, "descriptor_condition": condition}

    def _compute_cover_fields(
        self, frame: Frame, maps: SkyMaps, pixels: LazyLabelMap, lens: Lens | None
    ) -> RecordFields:
        size = get_measurement_size(maps, frame.size)
        fields = compute_label_fields(
            replace(pixels, region=None).compute_labels(size),
            resize_image(maps.rgb, size),
            self.settings.cuts,
            None if self.settings.mask is None else resize_settings_mask(self.settings, size),
            compute_ray_grid(lens, frame.size, size).solid_angle if lens else None,
        )
        if fields is None:
            return NO_SKY
        uncertainty = maps.expected_error
        if uncertainty is None:  # a model without an error head has a linear calibration on its card
            intercept, slope = self.model.card.settings["uncertainty"]
            uncertainty = intercept + slope * pixels.compute_expected_error()
        return fields | {"uncertainty": round_value(min(MAX_UNCERTAINTY, uncertainty))}

    def _classify_genus(self, maps: SkyMaps) -> RecordFields:
        genus = self.model.card.settings.get("genus")
        if maps.genus_logits is None or genus is None:
            return {}
        index = int(maps.genus_logits.argmax())
        probability = 1 / float(np.exp(maps.genus_logits - maps.genus_logits[index]).sum())
        if probability < genus["min_probability"]:
            return {}
        return {"cloud_genus": genus["classes"][index], "cloud_genus_probability": round_value(probability, 3)}


def _merge_fields(fields: RecordFields, new_fields: RecordFields) -> None:
    """Update `fields` in place, and keep the messages of both."""
    message = join_messages(fields.get("message"), new_fields.get("message"))
    fields |= new_fields
    fields["message"] = message


def _check_frame(frame: Frame, maps: SkyMaps, sky_logits: FloatMap, region: BoolMap | None) -> RecordFields | None:
    """Return the status and message of a frame whose cover cannot be measured, and else None."""
    if rejection := check_region(maps.rgb, region):
        return rejection
    if maps.light == "night" and has_only_noise(frame.rgb):  # a capped lens at high gain
        return TOO_DARK
    if not visibility.has_sky(sky_logits, region):
        return NO_SKY
    return UNUSABLE if maps.is_unusable else None
