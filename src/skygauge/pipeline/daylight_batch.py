"""Daylight analysis of sky captures: the CIE type with the sun found in the image, photometry and patch luminances."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Unpack

import numpy as np

from skygauge.camera import photometry
from skygauge.camera.cie import Group
from skygauge.camera.lens import Lens
from skygauge.camera.radiance import LUMINOUS_EFFICACY_LM_W, format_sky_description
from skygauge.camera.tregenza import PATCH_AZIMUTH_DEG, PATCH_COUNT, PATCH_ELEVATION_DEG, PatchAverager
from skygauge.core.arrays import NOT_SKY, Array, FloatMap, get_image_size
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike
from skygauge.core.parallel import map_in_threads
from skygauge.core.record import FIELDS
from skygauge.media.discovery import MediaFile, find_media
from skygauge.media.file_types import detect_file_type
from skygauge.media.frame import Frame
from skygauge.pipeline import daylight
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.result import Sky, join_messages, round_value
from skygauge.pipeline.settings import Options, Settings, create_settings

type SunSource = Literal["given", "time", "disc", "fit"]

_LENS_MESSAGE = "The CIE type needs the lens: give --lens or --camera, and for a pinhole --fov, --heading and --tilt."


@dataclass(frozen=True, kw_only=True, eq=False)
class DaylightResult:
    """The daylight analysis of one image. A value that cannot be measured is None.

    Attributes
    ----------
    sky : Sky
        The image's record, with `cie_type`, `sky_view_factor`, the sun's position and the `message`.
    name : str
        The file's path relative to the directory in which it was found.
    sun_source : {"given", "time", "disc", "fit"} or None
        The origin of the sun's position: the `sun` option, the capture time, the visible disc, or the CIE fit.
    cie_group : {"overcast", "intermediate", "clear"} or None
    cie_residual, cie_relative_error : float or None
        The errors of the best type, also if it was rejected. See `CieFit`.
    cie_runner_up, cie_runner_up_residual, cie_plausible, dome_seen
        See `CieFit`.
    zenith_luminance_cd_m2 : float or None
        The mean luminance within 6 degrees of the zenith, for a calibrated image.
    diffuse_illuminance_lux : float or None
        The horizontal illuminance from the upper hemisphere without the sun's disc, for a calibrated image.
    calibration : float or None
        The luminance in cd/m2 of a pixel value of 1.
    luminance : ndarray, shape (rows, columns), or None
        The luminance map at reduced size: in cd/m2 if the image is calibrated, and else in pixel values.
    patch_luminance : ndarray, shape (145,), or None
        The mean sky luminance of each Tregenza patch without the sun's disc, in the same unit. NaN if obstructed.
    """

    sky: Sky
    name: str
    sun_source: SunSource | None = None
    cie_group: Group | None = None
    cie_residual: float | None = None
    cie_relative_error: float | None = None
    cie_runner_up: int | None = None
    cie_runner_up_residual: float | None = None
    cie_plausible: list[int] | None = None
    dome_seen: float | None = None
    zenith_luminance_cd_m2: float | None = None
    diffuse_illuminance_lux: float | None = None
    calibration: float | None = field(default=None, repr=False)
    luminance: FloatMap | None = field(default=None, repr=False)
    patch_luminance: Array | None = field(default=None, repr=False)

    @property
    def sun(self) -> tuple[float, float] | None:
        """The sun's azimuth and elevation, in degrees."""
        if self.sky.sun_azimuth is None or self.sky.sun_elevation is None:
            return None
        return self.sky.sun_azimuth, self.sky.sun_elevation

    def to_dict(self) -> dict[str, Any]:
        """Return the values of `DAYLIGHT_FIELDS`: the record's fields, then the scalar attributes."""
        return self.sky.to_dict() | {name: getattr(self, name) for name in _DETAIL_FIELDS}

    def to_patch_rows(self) -> list[dict[str, Any]]:
        """Return one row of `PATCH_FIELDS` per Tregenza patch, or no rows if no sky was measured."""
        if self.patch_luminance is None:
            return []
        fit = self.sky.cie_fit
        missing = np.full(PATCH_COUNT, np.nan)
        return [
            {
                "source": self.sky.source,
                "patch": index + 1,
                "azimuth": int(PATCH_AZIMUTH_DEG[index]),
                "elevation": int(PATCH_ELEVATION_DEG[index]),
                "luminance": _round_significant(self.patch_luminance[index]),
                "unit": "relative" if self.calibration is None else "cd/m2",
                "measured_normalized": _round_significant((fit.measured if fit else missing)[index]),
                "fitted_normalized": _round_significant((fit.fitted if fit and self.sky.cie_type else missing)[index]),
            }
            for index in range(PATCH_COUNT)
        ]

    def to_radiance(self) -> str | None:
        """Return a Radiance description of the fitted sky, scaled to the image, or None if there is no CIE type."""
        if self.sky.cie_type is None or self.sky.cie_fit is None:
            return None
        scale = 1.0 if self.calibration is None else self.calibration / LUMINOUS_EFFICACY_LM_W
        return format_sky_description(self.sky.cie_type, self.sun, scale * self.sky.cie_fit.zenith_luminance)


_DETAIL_FIELDS = tuple(item.name for item in fields(DaylightResult) if item.repr and item.name not in ("sky", "name"))
DAYLIGHT_FIELDS = (*FIELDS, *_DETAIL_FIELDS)
PATCH_FIELDS = (
    "source",
    "patch",
    "azimuth",
    "elevation",
    "luminance",
    "unit",
    "measured_normalized",
    "fitted_normalized",
)


def analyze_daylight(
    sources: PathLike | Iterable[PathLike],
    *,
    calibration: float | None = None,
    exclude: Sequence[str] = (),
    **options: Unpack[Options],
) -> Iterator[DaylightResult]:
    """Find the CIE sky type and the photometric values of sky captures, in parallel.

    Parameters
    ----------
    sources : path or iterable of paths
        HDR files, photos and directories. Videos in a directory are skipped.
    calibration : float, optional
        The luminance in cd/m2 of a pixel value of 1 in the HDR files. The default is 179 for a Radiance picture whose
        header has a VIEW or an EXPOSURE other than 1; other files are uncalibrated.
    exclude : sequence of str, optional
        Glob patterns of files and directories to skip.
    **options
        The options of `skygauge.analyze`, such as `lens`, `camera`, `mask` and `sun`. Without a sun or a capture time
        and location, the sun is located in each image.

    Yields
    ------
    DaylightResult
        One per file, in order. A file that cannot be used has ``result.sky.status == "error"``.

    Raises
    ------
    UsageError
        If an option is invalid, or if no lens is given and no file is a Radiance picture, which can have its own.
    """
    settings = create_settings(**options)
    if calibration is not None and not 0 < calibration < math.inf:
        raise UsageError(f"calibration must be a positive number of cd/m2 per pixel value, got {calibration}.")
    paths = [os.fspath(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    found = find_media(paths, skip=filter(None, [settings.camera.mask]), exclude=exclude)
    files = [media for media in found if not media.is_video or media.path in paths]
    _check_lens(settings, files)
    analyzer = Analyzer(settings)
    return map_in_threads(lambda media: _analyze_file(analyzer, media, calibration), files)


def _check_lens(settings: Settings, files: Sequence[MediaFile]) -> None:
    lens = settings.camera.lens
    if lens is None and (not files or any(detect_file_type(media.path) == "radiance" for media in files)):
        return
    if lens is None or not lens.oriented:
        raise UsageError(_LENS_MESSAGE)


def _analyze_file(analyzer: Analyzer, media: MediaFile, calibration: float | None) -> DaylightResult:
    try:
        if media.error_message:
            raise InputError(media.error_message)
        frame = analyzer.read_frame(media.path)
        analyzer = analyzer.fit_to_frame(frame)
        lens = daylight.get_frame_lens(frame, analyzer.settings)
        if lens is None:
            raise InputError(f"The file has no VIEW of a zenith fisheye or a level perspective. {_LENS_MESSAGE}")
    except InputError as error:
        return DaylightResult(sky=analyzer.make_error_record(media.path, error), name=media.name)
    if frame.linear is None:
        calibration = None
    elif calibration is None and daylight.is_radiance_calibrated(frame):
        calibration = LUMINOUS_EFFICACY_LM_W
    result = _analyze_frame(analyzer, frame, lens, media.name, calibration or 1.0)
    if calibration is None:
        return replace(result, zenith_luminance_cd_m2=None, diffuse_illuminance_lux=None)
    return replace(result, calibration=calibration)


def _analyze_frame(analyzer: Analyzer, frame: Frame, lens: Lens, name: str, scale: float) -> DaylightResult:
    """Analyse a frame. Luminances are its pixel values multiplied by `scale`."""
    [sky] = analyzer.analyze_frames([frame])
    size = get_image_size(frame.rgb)
    result = DaylightResult(sky=sky, name=name, luminance=scale * daylight.compute_frame_luminance(frame, size))
    if sky.sun_azimuth is not None:
        result = replace(result, sun_source="time" if analyzer.settings.sun is None else "given")
    if sky.status != "ok" or sky.pixels is None:
        return result
    measurement = daylight.compute_luminance_map(frame, sky.pixels.compute_labels(size) != NOT_SKY, lens)
    if result.sun_source is None:
        sky, sun_source = _analyze_with_estimated_sun(analyzer, frame, sky, measurement)
        result = replace(result, sky=sky, sun_source=sun_source)
    return _add_photometry(_add_fit_details(result), measurement, scale)


def _analyze_with_estimated_sun(
    analyzer: Analyzer, frame: Frame, sky: Sky, measurement: daylight.LuminanceMap
) -> tuple[Sky, SunSource | None]:
    """Return `sky`, which was measured without a sun, measured again with the sun that the image shows."""
    # The moon or a lamp would be taken for the sun. A smooth dome is a rendering, whose light the network cannot judge.
    if sky.light == "night" and not daylight.is_open_dome(frame, analyzer.settings):
        return replace(sky, message="The image shows a night sky, where the CIE types do not apply."), None
    if not daylight.can_estimate_sun(measurement):
        return replace(sky, message="Too little sky is in view to locate the sun. Give --sun AZIMUTH,ELEVATION."), None
    if (sun := daylight.estimate_sun(measurement)) is None:
        cie_fields = daylight.compute_cie_fields(measurement, None)
        cie_fields["message"] = join_messages(
            "The sky's luminance does not determine the sun's position.", cie_fields.get("message")
        )
        return replace(sky, **cie_fields), None
    [with_sun] = Analyzer(replace(analyzer.settings, sun=sun)).analyze_frames([frame])
    if measurement.sun_disc is not None:
        return with_sun, "disc"
    if with_sun.cie_type is None:  # the position from a rejected fit is not a measurement
        return replace(sky, cie_fit=with_sun.cie_fit, message=with_sun.message), None
    return with_sun, "fit"


def _add_fit_details(result: DaylightResult) -> DaylightResult:
    if (fit := result.sky.cie_fit) is None:
        return result
    result = replace(
        result,
        cie_residual=round_value(fit.residual),
        cie_relative_error=round_value(fit.relative_error),
        dome_seen=round_value(fit.dome_seen),
    )
    if result.sky.cie_type is None:
        return result
    return replace(
        result,
        cie_group=fit.group,
        cie_runner_up=fit.runner_up,
        cie_runner_up_residual=round_value(fit.residuals[fit.runner_up]),
        cie_plausible=fit.plausible,
    )


def _add_photometry(result: DaylightResult, measurement: daylight.LuminanceMap, scale: float) -> DaylightResult:
    luminance = scale * measurement.luminance
    if measurement.sun_disc is not None:
        luminance = photometry.remove_sun_disc(luminance, measurement.rays, measurement.sun_disc)
    # In an HDR file without a disc, the plateau that the fit excludes is only the quantised maximum.
    averager = PatchAverager(measurement.rays, measurement.sky if measurement.is_linear else measurement.usable)
    patch_luminance = averager.compute_means(luminance[averager.mask])
    illuminance = photometry.compute_horizontal_illuminance(luminance, measurement.rays)
    return replace(
        result,
        patch_luminance=patch_luminance,
        zenith_luminance_cd_m2=_round_significant(patch_luminance[-1]),
        diffuse_illuminance_lux=_round_significant(illuminance),
    )


def _round_significant(value: float | None) -> float | None:
    """Round to four significant digits, and map NaN to None."""
    return None if value is None or math.isnan(value) else float(f"{value:.4g}")
