"""The calibration of a fisheye camera from its frames."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path

import cv2
import numpy as np

from skygauge.camera.image_circle import Circle, find_image_circle
from skygauge.camera.lens import Fisheye, compute_angular_distance, direction
from skygauge.camera.segmentation import segment_images
from skygauge.camera.sun import compute_sun_position
from skygauge.camera.sun_disc import MIN_ROUNDNESS, find_sun_disc
from skygauge.camera.sun_track import SunTrack, SunTrackFit
from skygauge.core.arrays import RGB, Array, Size, get_image_size
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike, write_text
from skygauge.core.parallel import map_in_threads
from skygauge.media.discovery import find_media
from skygauge.media.photos import read_photo
from skygauge.media.resize import compute_reduced_size, resize_image
from skygauge.models.loading import load_model
from skygauge.pipeline.camera_file import Camera, format_camera_file

MAX_FRAME_COUNT = 500  # more are subsampled evenly
MIN_SUN_COUNT = 8
MIN_TRACK_DEG = 25.0  # about two hours
MAX_MEDIAN_ERROR_DEG = 3.0
MAX_LATITUDE_ERROR_DEG = 8.0  # a smaller error, or tilt, is left to the lens's centre
# A camera that is tilted east or west by 1 degree has the same track as one whose clock is off by about 5 minutes. A
# smaller offset is therefore left to the lens's centre, which changes no record's time.
MIN_CLOCK_OFFSET_S = 480
_MIN_COST_GAIN = 9.0  # three standard deviations
_SEARCH_PIXELS = 400 * 400
_FOLD_COUNT, _BLOCK_COUNT = 3, 9


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """The result of `calibrate`.

    Attributes
    ----------
    camera : Camera
        With the fitted lens, the location, the time zone and the clock offset.
    size : (int, int)
        Width and height of the frames.
    frame_count : int
        The number of frames that were used.
    circle : Circle or None
        The edge of the lit area, if it is circular.
    times : list of datetime
        The corrected capture times of the frames in which the sun was found.
    observed, predicted : ndarray, shape (count, 2)
        The sun's x and y in those frames, as found and as `camera` gives them.
    errors_deg : ndarray, shape (count,)
        The angle between the found and the computed sun, each by a fit that left out that part of the track.
    mean_image : ndarray of uint8, shape (rows, columns, 3)
        The mean of the frames, at a reduced size.
    message : str or None
        A warning, if the given latitude was replaced.
    """

    camera: Camera
    size: Size
    frame_count: int
    circle: Circle | None
    times: list[datetime]
    observed: Array
    predicted: Array
    errors_deg: Array
    mean_image: RGB
    message: str | None

    @property
    def median_error_deg(self) -> float:
        """The median of `errors_deg`."""
        return float(np.median(self.errors_deg))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the camera file.

        Raises
        ------
        UsageError
            If `path` exists and `overwrite` is false.
        """
        check_output_path(Path(path), overwrite=overwrite)
        comment = (
            f"# Fitted to the sun in {len(self.times)} frames of {self.size[0]}x{self.size[1]} pixels. "
            f"Median error on frames left out: {self.median_error_deg:.2f} degrees.\n"
        )
        if self.message:
            comment += f"# {self.message}\n"
        write_text(Path(path), comment + format_camera_file(self.camera))


def check_output_path(path: Path, *, overwrite: bool) -> None:
    """Raise `UsageError` if `path` is a directory, or if it exists and `overwrite` is false."""
    if path.is_dir():
        raise UsageError(f"{path} is a directory, expected the name of a file.")
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path} exists. Choose another name, or pass --overwrite (overwrite=True in Python).")


@dataclass(frozen=True, eq=False)
class _TimedImage:
    time: datetime
    size: Size
    rgb: RGB


def calibrate(
    frames: PathLike | Iterable[PathLike], *, latitude: float, longitude: float, timezone: str | tzinfo | None = None
) -> Calibration:
    """Fit a fisheye lens that points at the zenith, and the camera's clock, to the sun's track.

    Parameters
    ----------
    frames : path or iterable of paths
        Photos of one fixed camera, or directories of them, with capture times. The sun must be visible in at least 8,
        over two hours or more. Unreadable files and those of a minority size are skipped.
    latitude, longitude : float
        Degrees north and east.
    timezone : str or tzinfo, optional
        The time zone of capture times that have none. By default a fixed UTC offset is fitted.

    Returns
    -------
    Calibration

    Raises
    ------
    UsageError
        If a parameter is invalid.
    InputError
        If the frames do not determine the lens. The message gives the cause.
    """
    camera = Camera(latitude=latitude, longitude=longitude, timezone=timezone)
    if camera.location is None:
        raise UsageError("latitude and longitude are required.")
    images = _read_images([frames] if isinstance(frames, str | os.PathLike) else frames)
    size = images[0].size
    mean_image = np.asarray(sum(image.rgb / np.float32(len(images)) for image in images), np.uint8)
    circle = find_image_circle(mean_image, size)
    times, observed = _find_sun_positions(images, circle)
    prior_circle = circle or Circle(*Fisheye().get_circle(size))

    def create_track(camera: Camera) -> SunTrack:
        assert camera.location is not None
        corrected_times = (camera.correct_time(time) for time in times)
        positions = [compute_sun_position(time, camera.location) for time in corrected_times if time]
        return SunTrack(
            direction(*np.transpose(positions)), observed, camera.location[0], prior_circle, circle is not None
        )

    is_naive = [time.tzinfo is None for time in times]
    fit_zone = camera.zone is None and any(is_naive)
    if fit_zone and not all(is_naive):
        raise InputError("Some capture times have a time zone and some have none. Give the timezone.")
    track = create_track(replace(camera, zone=UTC) if fit_zone else camera)
    extent_deg = float(compute_angular_distance(track.directions[:, None], track.directions).max())
    if extent_deg < MIN_TRACK_DEG:
        raise InputError(
            f"The sun's track is {extent_deg:.0f} degrees long, expected at least {MIN_TRACK_DEG:g}. "
            "Add frames from other hours of the day."
        )
    center_s = 120 * camera.location[1] if fit_zone else 0  # halfway between UTC and local solar time
    fit = track.search_clock_offset(center_s=center_s)
    free_fit = track.search_clock_offset(center_s=center_s, fit_latitude=True)
    # A wrong latitude and a camera that is tilted north or south give the same track. The skyline tells them apart.
    tilt_deg = free_fit.latitude_deg - latitude
    is_inconsistent = abs(tilt_deg) > MAX_LATITUDE_ERROR_DEG and fit.cost - free_fit.cost > 3 * _MIN_COST_GAIN
    fit_latitude = is_inconsistent and circle is not None and _is_level(images, circle, tilt_deg)
    message = None
    if fit_latitude:
        fit = free_fit
        camera = replace(camera, location=(round(fit.latitude_deg, 1), camera.location[1]))
        message = (
            f"The sun's track contradicts latitude {latitude:g}, and the skyline shows a level camera. "
            f"The fitted latitude {fit.latitude_deg:.1f} replaces it. Check the location and the camera's date."
        )
    elif is_inconsistent:
        raise InputError(
            f"The sun's track fits latitude {free_fit.latitude_deg:.0f}, not {latitude:g}. Either the latitude or the "
            f"camera's date is wrong, or the camera is tilted by {abs(tilt_deg):.0f} degrees from the zenith."
        )
    if fit_zone:
        camera = replace(camera, zone=_round_utc_offset(fit.clock_offset_s))
    track = create_track(camera)
    errors_deg = _cross_validate(track, size, fit_latitude=fit_latitude)
    if (median_error_deg := float(np.median(errors_deg))) > MAX_MEDIAN_ERROR_DEG:
        raise InputError(
            f"The fit misses the sun by {median_error_deg:.1f} degrees on frames left out, expected at most "
            f"{MAX_MEDIAN_ERROR_DEG:g}. Check that the camera is a fixed fisheye that points at the zenith."
        )
    camera = replace(camera, clock_offset_s=round(_fit_lens_and_clock(track).clock_offset_s))
    track = create_track(camera)
    lens = track.fit_lens([0]).lens
    return Calibration(
        camera=replace(camera, lens=lens),
        size=size,
        frame_count=len(images),
        circle=circle,
        times=[time for time in map(camera.correct_time, times) if time],
        observed=observed,
        predicted=np.column_stack(lens.project_directions(track.directions, size)[:2]),
        errors_deg=errors_deg,
        mean_image=mean_image,
        message=message,
    )


def _read_images(sources: Iterable[PathLike]) -> list[_TimedImage]:
    """Return the readable photos that have a capture time and the most common size, in order of time."""
    files = list(find_media(list(sources)))
    paths = [file.path for file in files if not (file.is_video or file.error_message)]
    if not paths:
        cause = next((f" {file.path}: {file.error_message}" for file in files if file.error_message), "")
        raise InputError(f"No photos were found. Calibration needs photos with capture times, not a video.{cause}")

    def read_image(index: int) -> _TimedImage | None:
        try:
            frame = read_photo(paths[index], pixels=_SEARCH_PIXELS)
        except InputError:
            return None
        rgb = resize_image(frame.rgb, compute_reduced_size(frame.size, _SEARCH_PIXELS))
        return None if frame.time is None else _TimedImage(frame.time, frame.size, rgb)

    indices = np.linspace(0, len(paths) - 1, min(len(paths), MAX_FRAME_COUNT)).round().astype(int).tolist()
    images = [image for image in map_in_threads(read_image, indices) if image]
    if not images:
        raise InputError(f"None of the {len(paths)} photos is readable and has a capture time in its metadata or name.")
    sizes = [image.size for image in images]
    size = max(dict.fromkeys(sizes), key=sizes.count)
    return sorted((image for image in images if image.size == size), key=lambda image: image.time.replace(tzinfo=None))


def _find_sun_positions(images: Sequence[_TimedImage], circle: Circle | None) -> tuple[list[datetime], Array]:
    """Return the capture times of the images that show the sun's disc, and its positions in source pixels."""
    grid = get_image_size(images[0].rgb)
    scale = np.divide(images[0].size, grid)
    inside = np.ones(grid[::-1], bool)
    if circle is not None:
        rows, columns = np.ogrid[: grid[1], : grid[0]]
        inside = np.hypot(columns * scale[0] - circle.center_x, rows * scale[1] - circle.center_y) < circle.radius
    # What is saturated in a third of the frames is a caption or a wall, since the sun moves.
    saturated_count = np.sum([image.rgb[..., 0] > 240 for image in images], axis=0, dtype=np.uint16)
    is_static = cv2.morphologyEx(
        (saturated_count > len(images) / 3).view(np.uint8), cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8)
    )
    inside &= cv2.dilate(is_static, np.ones((9, 9), np.uint8)) == 0
    discs = [(image.time, find_sun_disc(image.rgb, inside)) for image in images]
    found = [(time, disc) for time, disc in discs if disc and disc.roundness >= MIN_ROUNDNESS]
    if len(found) < MIN_SUN_COUNT:
        raise InputError(
            f"The sun's disc was found in {len(found)} of {len(images)} frames, expected at least {MIN_SUN_COUNT}. "
            "Use frames of a day with some sunshine."
        )
    return [time for time, _ in found], np.array([(disc.x, disc.y) for _, disc in found]) * scale


def _round_utc_offset(offset_s: float) -> tzinfo:
    """Return the nearest whole-hour time zone, or a half-hour one if that is very near."""
    half_hours = round(offset_s / 1800)
    hours = half_hours / 2 if abs(offset_s - half_hours * 1800) < MIN_CLOCK_OFFSET_S else round(offset_s / 3600)
    return timezone(timedelta(hours=min(max(hours, -14), 14)))


def _is_level(images: Sequence[_TimedImage], circle: Circle, tilt_deg: float) -> bool:
    """Return whether the sky is too well centred in `circle` for the camera to be tilted by `tilt_deg`."""
    samples = [image.rgb for image in images[:: max(1, len(images) // 4)]]
    sky_logits = np.mean([maps.sky for maps in segment_images(load_model(None, "sky"), samples)], axis=0)
    if not (sky_logits > 0).any():
        return False
    centroid = (np.argwhere(sky_logits > 0).mean(axis=0)[::-1] + 0.5) * images[0].size / get_image_size(sky_logits)
    # A tilt replaces a crescent of sky with ground, which moves the centroid by half the tilt.
    return math.dist(centroid, (circle.center_x, circle.center_y)) / circle.radius < abs(tilt_deg) / 90 / 4


def _fit_lens_and_clock(track: SunTrack, *, fit_latitude: bool = False) -> SunTrackFit:
    """Return the fit with a clock offset if that is large and significant, and else the fit without one."""
    with_offset = track.search_clock_offset(fit_latitude=fit_latitude)
    without_offset = track.move_to_latitude(with_offset.latitude_deg).fit_lens([0])
    is_significant = without_offset.cost - with_offset.cost > _MIN_COST_GAIN
    return with_offset if is_significant and abs(with_offset.clock_offset_s) >= MIN_CLOCK_OFFSET_S else without_offset


def _cross_validate(track: SunTrack, size: Size, *, fit_latitude: bool) -> Array:
    """Return each observation's error in degrees, from a fit that left out its contiguous block of the track."""
    count = len(track.pixels)
    folds = np.arange(count) * _BLOCK_COUNT // count % _FOLD_COUNT
    errors_deg = np.zeros(count)
    for fold in range(_FOLD_COUNT):
        fit = _fit_lens_and_clock(track.select(folds != fold), fit_latitude=fit_latitude)
        left_out = track.select(folds == fold).move_to_latitude(fit.latitude_deg)
        observed = fit.lens.unproject_pixels(left_out.pixels[:, 0], left_out.pixels[:, 1], size)[0]
        errors_deg[folds == fold] = compute_angular_distance(observed, left_out.compute_directions(fit.clock_offset_s))
    return errors_deg
