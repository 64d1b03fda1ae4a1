"""Inference of the patch classifier on photos and videos."""

import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from skygauge.camera.lens import compute_ray_grid
from skygauge.camera.visibility import MIN_SKY_FRACTION
from skygauge.core.arrays import Array, Size, get_image_size
from skygauge.core.cpu import get_cpu_count
from skygauge.core.errors import InputError
from skygauge.core.record import Light, RecordFields
from skygauge.drawing.overlay import Color
from skygauge.media.frame import Frame
from skygauge.media.photos import read_photo
from skygauge.media.resize import compute_reduced_size, resize_labels
from skygauge.media.video import SampledFrame
from skygauge.models.loading import Model, load_model
from skygauge.patches.grid import (
    CLASSES,
    ELEMENTS,
    LABEL_OF_CLASS,
    PATCH_LIGHTS,
    PatchSettings,
    extract_patch_grid,
    prepare_image,
)
from skygauge.patches.result import PUBLISHED_COLORS, PatchLabelMap, PatchSky
from skygauge.pipeline.outputs import AnalysisTask, write_outputs, write_video_outputs
from skygauge.pipeline.result import NO_SKY, Sky, compute_label_fields, get_frame_fields
from skygauge.pipeline.settings import Settings
from skygauge.pipeline.validity import check_region, compute_valid_region, resize_settings_mask
from skygauge.pipeline.video_frames import map_video_frames

NETWORK_NAME = "patches"
MEASUREMENT_PIXELS = 512 * 384  # the resolution at which cover and colours are measured


def predict_class_probabilities(model: Model, features: Array) -> Array:
    """Return the probabilities (..., 9) of `CLASSES` for `features` (..., n). A class that `model` lacks gets 0."""
    outputs = model.run(NETWORK_NAME, features=features.reshape(-1, features.shape[-1]))
    class_indices = [CLASSES.index(name) for name in model.card.classes]
    probabilities = np.zeros((*features.shape[:-1], len(CLASSES)), np.float32)
    probabilities[..., class_indices] = outputs["probabilities"].reshape(*features.shape[:-1], -1)
    return probabilities


class PatchClassifier:
    """A loaded patch model with its settings.

    Parameters
    ----------
    model : Path or None
        A model directory, or None for the shipped model.
    settings : Settings
        The mask, camera, cuts and video sampling.
    patch_size : int, optional
        In pixels; by default the model's.
    stride : int, optional
        In pixels; by default `patch_size`.
    colors : mapping of int to (int, int, int), default `PUBLISHED_COLORS`
        The overlay's RGB colour for each of the three labels.
    """

    def __init__(
        self,
        model: Path | None,
        settings: Settings,
        *,
        patch_size: int | None = None,
        stride: int | None = None,
        colors: Mapping[int, Color] = PUBLISHED_COLORS,
    ) -> None:
        self.model = load_model(model, "patches", threads=get_cpu_count())
        self.settings = settings
        self.colors = colors
        trained = PatchSettings.from_json(self.model.card.input)
        patch_size = trained.patch_size if patch_size is None else patch_size
        self.patch_settings = replace(trained, patch_size=patch_size, stride=patch_size if stride is None else stride)

    def classify_frame(self, frame: Frame, timings: dict[str, float] | None = None) -> PatchSky:
        """Return the result of `frame`, and add the duration of each step to `timings`.

        Raises `InputError` if the frame is smaller than a patch or its aspect ratio is not the mask's.
        """
        timings = {} if timings is None else timings
        measurement_size = compute_reduced_size(frame.size, MEASUREMENT_PIXELS)
        valid_region = compute_valid_region(frame, self.settings, measurement_size)
        with _record_duration(timings, "prepare"):
            rgb = prepare_image(frame.rgb, frame.size, self.patch_settings)
        with _record_duration(timings, "features"):
            grid, features = extract_patch_grid(rgb, self.patch_settings, frame.opaque)
        with _record_duration(timings, "predict"):
            probabilities = predict_class_probabilities(self.model, features)
        classes = probabilities.argmax(axis=2).astype(np.uint8)
        get_image = (lambda: frame.rgb) if get_image_size(frame.rgb) == frame.size else frame.full
        pixels = PatchLabelMap(
            frame.size, LABEL_OF_CLASS[classes], self.settings.mask, get_image, grid=grid, valid_region=valid_region
        )
        if valid_region is not None and valid_region.any():  # black, invalid pixels would count as night
            probabilities = probabilities * grid.compute_coverage(valid_region)[..., None]
        fields = get_frame_fields(frame, self.settings.camera.correct_time(frame.time))
        fields |= {"light": _classify_light(probabilities), "model": self.model.identity}
        fields |= self._compute_cover_fields(frame, pixels, measurement_size)
        if "cloud_cover" not in fields:
            pixels = replace(pixels, packed=np.zeros_like(classes))
        return PatchSky(pixels=pixels, classes=classes, colors=self.colors, timings=timings, **fields)

    def _compute_cover_fields(self, frame: Frame, pixels: PatchLabelMap, size: Size) -> RecordFields:
        rgb = resize_labels(frame.rgb, size)  # nearest-neighbour sampling does not read the other pixels
        if rejection := check_region(rgb, pixels.valid_region):
            return rejection
        lens = self.settings.camera.lens
        fields = compute_label_fields(
            replace(pixels, region=None).compute_labels(size),
            rgb,
            self.settings.cuts,
            None if self.settings.mask is None else resize_settings_mask(self.settings, size),
            compute_ray_grid(lens, frame.size, size).solid_angle if lens else None,
        )
        return fields if fields and (fields["sky_fraction"] or 0) >= MIN_SKY_FRACTION else NO_SKY

    def classify_files(self, tasks: Iterable[AnalysisTask]) -> Iterator[Sky]:
        """Yield the records of photos and videos, and write their masks and overlays.

        Files are processed one at a time, each on all CPUs. A file that fails yields an error record.
        """
        with ThreadPoolExecutor(1) as executor:
            # The session is created while the first file is decoded. If that fails, the first prediction raises.
            executor.submit(self.model.get_session, NETWORK_NAME)
            for task in tasks:
                if task.media.is_video:
                    yield from write_video_outputs(task, self._classify_video(task.media.path))
                else:
                    yield self._classify_photo(task, executor)

    def _classify_photo(self, task: AnalysisTask, executor: Executor) -> Sky:
        timings: dict[str, float] = {}
        try:
            if task.media.error_message:
                raise InputError(task.media.error_message)
            with _record_duration(timings, "decode"):
                frame = read_photo(task.media.path, pixels=self.patch_settings.decode_pixels)
            if task.overlay and get_image_size(frame.rgb) != frame.size:
                frame = replace(frame, full=executor.submit(frame.full).result)  # decoded during classification
            sky = self.classify_frame(frame, timings)
        except InputError as error:
            return self._make_error_record(task.media.path, error)
        with _record_duration(timings, "write"):
            return replace(write_outputs(task, sky), pixels=None)  # frees the image before the next one is decoded

    def _classify_video(self, path: str) -> Iterator[tuple[Sky, SampledFrame | None]]:
        def classify_sampled_frame(sampled_frame: SampledFrame) -> tuple[Sky, SampledFrame | None]:
            return self.classify_frame(sampled_frame.frame), sampled_frame

        def handle_error(error: InputError, frame_index: int) -> tuple[Sky, SampledFrame | None]:
            return replace(self._make_error_record(path, error), frame=frame_index), None

        return map_video_frames(
            path, self.settings, classify_sampled_frame, handle_error, pixels=self.patch_settings.decode_pixels
        )

    def _make_error_record(self, path: str, error: InputError) -> PatchSky:
        return PatchSky(source=path, status="error", message=str(error), model=self.model.identity)


def _classify_light(probabilities: Array) -> Light:
    """Return the light with the largest total of the class `probabilities` (..., 9)."""
    totals = probabilities.reshape(-1, len(PATCH_LIGHTS), len(ELEMENTS)).sum(axis=(0, 2))
    return PATCH_LIGHTS[int(totals.argmax())]


@contextmanager
def _record_duration(timings: dict[str, float], step: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    timings[step] = round(time.perf_counter() - start_s, 4)
