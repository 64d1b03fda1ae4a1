"""The analysis of one camera's frames in order: a filtered skyline, motion, wind and a forecast."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2

from skygauge.camera.motion import PUBLISHED_STEP_S, DisTracker, FarnebackTracker, Motion
from skygauge.camera.segmentation import SkyMaps
from skygauge.camera.skyline import TemporalSkyMaskFilter
from skygauge.camera.wind import compute_heading_drift, estimate_wind
from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap, Size
from skygauge.core.cpu import get_cpu_count
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.core.parallel import map_in_threads
from skygauge.core.record import RecordFields
from skygauge.media.resize import compute_reduced_size, resize_image
from skygauge.media.series import SeriesEntry
from skygauge.media.video import Deadline, SampledFrame
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.camera_file import Camera
from skygauge.pipeline.forecast import SunForecastTracker
from skygauge.pipeline.result import Sky, join_messages, round_bearing, round_value
from skygauge.pipeline.video_frames import map_video_frames

FLOW_PIXELS = 480 * 270
MAX_VIDEO_THREADS = 3  # each holds decoded frames, and the serial steps cannot keep up with more
MAX_HEADING_DRIFT_DEG = 5.0


class SequenceTracker:
    """The state of one camera between frames. Its memory use is bounded.

    Parameters
    ----------
    analyzer : Analyzer
    """

    def __init__(self, analyzer: Analyzer) -> None:
        self._base_analyzer = self._analyzer = analyzer
        self._size = (0, 0)
        self._skyline = TemporalSkyMaskFilter()
        self._reset_history()

    def _reset_history(self) -> None:
        self._forecast = SunForecastTracker(self._analyzer.settings, self._size)
        self._reset_motion()

    def _reset_motion(self) -> None:
        self._dis = DisTracker(self._size, self._analyzer.settings.camera.lens)
        self._farneback = FarnebackTracker()
        self._previous_offset_s: float | None = None

    def track_frame(self, sampled_frame: SampledFrame, maps: SkyMaps) -> Sky:
        """Return the result of the next frame, given the network's `maps` for it."""
        frame = sampled_frame.frame
        is_resized = frame.size != self._size
        if is_resized:
            self._size = frame.size
            self._analyzer = self._base_analyzer
            self._skyline = TemporalSkyMaskFilter()
        previous_analyzer = self._analyzer
        self._analyzer = self._analyzer.fit_to_frame(frame)  # the first image circle that is found is kept
        if is_resized or sampled_frame.after_gap or self._analyzer is not previous_analyzer:
            self._reset_history()
        sky_logits = self._skyline.update(maps)
        if self._analyzer.settings.prompt:
            sky_logits = self._analyzer.segment_prompted_sky(frame, maps, fixed=not self._skyline.moved)
        maps = replace(maps, sky=sky_logits)
        sky = self._analyzer.measure_frame(frame, maps)
        if sky.status != "ok" or sky.pixels is None:
            self._reset_motion()
            return sky
        if frame.offset_s is None:
            return _add_fields(sky, {"message": "Motion needs a capture time, or the interval between frames."})
        sky_mask = sky.pixels.packed[..., 0] > 127
        step_s = None if self._previous_offset_s is None else frame.offset_s - self._previous_offset_s
        self._previous_offset_s = frame.offset_s
        motion = self._measure_motion(sampled_frame, frame.offset_s, sky_mask, sky_logits)
        sky = _add_fields(sky, self._compute_fields(motion, step_s), motion=motion)
        sky = self._forecast.fill_hidden_sun(sky, maps, sky_mask, frame.offset_s, camera_moved=self._skyline.moved)
        return self._forecast.add_forecast(sky, frame, maps, sky_mask)

    def _compute_fields(self, motion: Motion | None, step_s: float | None) -> RecordFields:
        if motion is None:
            return {"message": _explain_missing_motion(step_s)}
        settings = self._analyzer.settings
        fields = _compute_motion_fields(motion) | _compute_wind_fields(motion, settings.camera, self._size)
        if settings.flow == "farneback":
            fields["flow_px_per_step"] = round_value(motion.speed_px_s * PUBLISHED_STEP_S)
        return fields

    def _measure_motion(
        self, sampled_frame: SampledFrame, offset_s: float, sky_mask: BoolMap, sky_logits: FloatMap
    ) -> Motion | None:
        frame = sampled_frame.frame
        size = compute_reduced_size(frame.size, FLOW_PIXELS)
        gray = _convert_to_gray(frame.rgb, size)
        if self._analyzer.settings.flow == "farneback":
            return self._farneback.measure_motion(offset_s, frame.full(), gray, sky_mask, sky_logits)
        for earlier_offset_s, rgb in sampled_frame.earlier:
            if rgb.shape == frame.rgb.shape:
                self._dis.add_frame(earlier_offset_s, _convert_to_gray(rgb, size))
        return self._dis.measure_motion(offset_s, gray, sky_mask, sky_logits, view_changed=self._skyline.moved)


def _convert_to_gray(rgb: RGB, size: Size) -> Array:
    return resize_image(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size)


def _add_fields(sky: Sky, fields: RecordFields, *, motion: Motion | None = None) -> Sky:
    """Return `sky` with `fields` and `motion`. A message is appended to the existing one."""
    fields = fields | {"message": join_messages(sky.message, fields.get("message"))}
    return replace(sky, motion=motion, **fields)


def _explain_missing_motion(step_s: float | None) -> str:
    if not step_s:
        return "Motion needs an earlier frame."
    return f"The sky has no features that can be tracked, or it changed too much in the step of {step_s:g} s."


def _compute_motion_fields(motion: Motion) -> RecordFields:
    return {
        "motion_px_s": round_value(motion.speed_px_s),
        "motion_direction": round_bearing(motion.direction_deg),
        "motion_confidence": round_value(motion.confidence, 2),
    }


def _compute_wind_fields(motion: Motion, camera: Camera, size: Size) -> RecordFields:
    if not motion.is_coherent:
        return {"message": "The clouds are still, or have no common direction."}
    if motion.includes_camera_motion:
        return {"message": "The camera moved, and Farneback flow includes that motion."}
    if camera.lens is None:
        return {"message": "The wind needs the lens."} if camera.cloud_height_m else {}
    if (wind := estimate_wind(motion, camera.lens, size)) is None:
        return {"message": "The clouds are too near the horizon to give the wind."}
    bearing_deg, speed_heights_s = wind
    fields: RecordFields = {}
    if camera.cloud_height_m:
        fields["wind_speed_m_s"] = round_value(speed_heights_s * camera.cloud_height_m, 2)
    if not camera.lens.oriented:
        return fields | {"message": "The wind's bearing needs the lens's heading."}
    if compute_heading_drift(motion, camera.lens, size) > MAX_HEADING_DRIFT_DEG:
        return fields | {"message": "The camera has panned away from its heading, so the wind's bearing is unknown."}
    return fields | {"wind_from": round_bearing(bearing_deg)}


def analyze_video(
    analyzer: Analyzer, path: PathLike, name: str | None = None, *, deadline: Deadline = math.inf
) -> Iterator[tuple[Sky, SampledFrame | None]]:
    """Yield the result of each sampled frame of a video, with the frame, or with None for an error record.

    Parameters
    ----------
    analyzer : Analyzer
    path : str or path
    name : str, optional
        Replaces `path` as the records' source.
    deadline : float or callable, optional
        A `time.monotonic` value, or a function that returns one, after which decoding ends with an error record.
    """

    def create_error_record(error: InputError, index: int) -> SampledFrame | Sky:
        return analyzer.make_error_record(name or str(path), error, frame=index)

    sampled_frames = map_video_frames(
        path,
        analyzer.settings,
        lambda sampled_frame: sampled_frame,
        create_error_record,
        pixels=max(analyzer.pixels, FLOW_PIXELS),
        name=name,
        deadline=deadline,
    )
    return track_frames(analyzer, sampled_frames)


def analyze_series(analyzer: Analyzer, entries: Iterable[SeriesEntry]) -> Iterator[Sky]:
    """Yield the result of each photo of an ordered series. An unreadable photo gives an error record."""
    return (sky for sky, _ in track_frames(analyzer, entries))


def track_frames(
    analyzer: Analyzer, items: Iterable[SampledFrame | SeriesEntry | Sky]
) -> Iterator[tuple[Sky, SampledFrame | None]]:
    """Yield the result of each of one camera's frames, in order, with the frame, or with None for an error record.

    Photos are decoded and the network runs in worker threads. An item that is already a `Sky` passes through.
    """

    def segment_item(item: SampledFrame | SeriesEntry | Sky) -> tuple[SampledFrame, SkyMaps] | Sky:
        if isinstance(item, Sky):
            return item
        if isinstance(item, SeriesEntry):
            try:
                frame = analyzer.read_frame(item.path)
            except InputError as error:
                return analyzer.make_error_record(item.path, error)
            time = frame.time and frame.time.replace(fold=max(frame.time.fold, item.fold))
            item = SampledFrame(replace(frame, time=time, offset_s=item.offset_s), after_gap=item.after_gap)
        return item, analyzer.segment_frames([item.frame])[0]

    tracker = SequenceTracker(analyzer)
    for result in map_in_threads(segment_item, items, threads=min(get_cpu_count(), MAX_VIDEO_THREADS)):
        yield (result, None) if isinstance(result, Sky) else (tracker.track_frame(*result), result[0])
