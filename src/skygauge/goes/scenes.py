"""Scans, which are the lazily read channels of one observation, and scenes, which are their pixels in memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skygauge.core.arrays import Array, FloatMap
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.goes.abi import parse_product_metadata
from skygauge.goes.channels import ROLE_WAVELENGTHS_UM, Channel, Role, find_channels, is_display_image
from skygauge.goes.filenames import ProductMetadata, format_band_error
from skygauge.goes.georeference import Georeference
from skygauge.goes.grid import Grid, Window, get_window_shape, offset_window
from skygauge.goes.sources import open_dataset
from skygauge.goes.time_axis import TimeAxis, convert_to_utc, read_time_axis
from skygauge.media.frame import check_image_size

if TYPE_CHECKING:
    import xarray

INVALID = 255  # in cloud masks, beside 0 for clear and 1 for cloud
MAX_SCENE_PIXELS = 6000 * 6000  # a full disk has 5424 x 5424
_STRIP_ROWS = 250  # a finer channel is averaged in strips, since a full disk at 0.5 km has 1.9 GB


@dataclass(frozen=True, eq=False)
class Scene:
    """A window of a scan in memory.

    Attributes
    ----------
    values : ndarray, shape (rows, columns)
        float32 kelvin with NaN for invalid pixels; or, for a cloud mask, uint8 0, 1 and `INVALID`. Row 0 is north.
    georeference : Georeference
        That of the whole scan.
    window : tuple of slice
        The rows and columns of `grid` that `values` covers.
    time : datetime or None
        The start of the scan in UTC, or None if the file states none.
    metadata : ProductMetadata or None
        The product, satellite and sector of a GOES file.
    """

    values: Array
    georeference: Georeference
    window: Window
    time: datetime | None
    metadata: ProductMetadata | None

    @property
    def grid(self) -> Grid:
        """The grid of the whole scan. `grid.places()` returns each pixel's latitude and longitude."""
        return self.georeference.grid

    def crop(self, window: Window) -> Scene:
        """Return a window, given in the rows and columns of `grid`."""
        return replace(self, values=self.values[offset_window(window, self.window)], window=window)


@dataclass(frozen=True, eq=False)
class Scan:
    """The channels of one observation. It can be read while its files are open."""

    primary: Channel  # the window channel, or a cloud mask
    secondary: dict[Role, Channel]
    time: datetime | None
    metadata: ProductMetadata | None
    warning: str | None

    @property
    def grid(self) -> Grid:
        """The grid of the primary channel."""
        return self.primary.georeference.grid

    @property
    def scene_id(self) -> str | None:
        """The platform and the start time, with the sector for GOES. It is None if either is unknown."""
        if self.metadata:
            return self.metadata.scene_id
        platform = self.primary.attributes.get("platform_name")
        return f"{platform}-{self.time:%Y%m%dT%H%M%S}" if platform and self.time else None

    def read_scene(self, window: Window | None = None) -> Scene:
        """Return a window of the primary channel, by default all of it."""
        window = window or self.grid.window
        values = self.primary.read_window(window)
        if self.primary.role == "mask":
            values = np.nan_to_num(values, nan=INVALID).astype(np.uint8)
        return Scene(values, self.primary.georeference, window, self.time, self.metadata)

    def read_secondary(self, role: Role, window: Window) -> FloatMap:
        """Return a window of a secondary channel, averaged to the primary grid."""
        channel = self.secondary[role]
        factor = channel.georeference.grid.shape[0] // self.grid.shape[0]
        if factor == 1:
            return channel.read_window(window)
        rows, columns = window
        strips = []
        for top in range(rows.start, rows.stop, _STRIP_ROWS):
            strip = slice(top, min(top + _STRIP_ROWS, rows.stop))
            fine = channel.read_window(
                (slice(factor * strip.start, factor * strip.stop), slice(factor * columns.start, factor * columns.stop))
            )
            strips.append(cv2.resize(fine, get_window_shape((strip, columns))[::-1], interpolation=cv2.INTER_AREA))
        return np.vstack(strips)


@dataclass(frozen=True, eq=False)
class ScanSeries:
    """The time steps of a file and of the files that hold its other channels."""

    primary: Channel
    secondary: tuple[Channel, ...]
    time_axis: TimeAxis
    metadata: ProductMetadata | None
    warning: str | None  # names the channels that are not used because they are not aligned

    def __len__(self) -> int:
        return len(self.time_axis.times)

    def __iter__(self) -> Iterator[Scan]:
        for index, time in enumerate(self.time_axis.times):
            secondary = {channel.role: self._select_step(channel, index) for channel in self.secondary if channel.role}
            metadata = replace(self.metadata, start=time) if self.metadata and time else self.metadata
            yield Scan(self._select_step(self.primary, index), secondary, time, metadata, self.warning)

    def _select_step(self, channel: Channel, index: int) -> Channel:
        if len(self) == 1:
            return channel
        return replace(channel, dataset=channel.dataset.isel({self.time_axis.dimension: index}))


def create_scan_series(datasets: Sequence[xarray.Dataset], time: datetime | None = None) -> ScanSeries:
    """Select the channels of one observation or of a stack.

    Parameters
    ----------
    datasets : sequence of xarray.Dataset
        The first has the window channel or a cloud mask. The others have further channels of the same scans.
    time : datetime, optional
        The observation time of data that states none.

    Raises
    ------
    InputError
        If there is no window channel and no cloud mask, or no geolocation, or the scene exceeds `MAX_SCENE_PIXELS`.
    """
    dataset = datasets[0]
    metadata = parse_product_metadata(dataset.attrs, dataset.variables, dataset.encoding.get("source", ""))
    channels = find_channels(dataset)
    primary = _select_channel(channels, "window") or _select_channel(channels, "mask")
    if primary is None:
        raise InputError(_describe_missing_window(dataset, channels, metadata))
    sizes = sorted(dataset.variables[primary.name].shape)
    check_image_size((sizes[-1], sizes[-2]), MAX_SCENE_PIXELS)
    time_axis = read_time_axis(dataset, primary.name, primary.georeference.dimensions)
    if time_axis.times == (None,) and time:
        time_axis = TimeAxis(None, (convert_to_utc(time),))
    channels += [channel for other in datasets[1:] for channel in find_channels(other)]
    secondary_roles: tuple[Role, ...] = ("midwave", "red", "near_infrared") if primary.role == "window" else ()
    compatible = [
        channel for channel in channels if channel.role in secondary_roles and _is_aligned(channel, primary, time_axis)
    ]
    secondary = tuple(filter(None, (_select_channel(compatible, role) for role in secondary_roles)))
    unused_roles = set(secondary_roles) - {channel.role for channel in secondary}
    warning = None
    if unaligned := [f"{channel.name} ({channel.role})" for channel in channels if channel.role in unused_roles]:
        warning = (
            f"{', '.join(unaligned)} cannot be used: expected the extent and the time steps of the window channel."
        )
    return ScanSeries(primary, secondary, time_axis, metadata, warning)


def _select_channel(channels: Sequence[Channel], role: Role) -> Channel | None:
    preferred_um = ROLE_WAVELENGTHS_UM[role][1] if role in ROLE_WAVELENGTHS_UM else 0.0
    candidates = (channel for channel in channels if channel.role == role)
    return min(candidates, key=lambda channel: abs((channel.central_wavelength_um or 0) - preferred_um), default=None)


def _is_aligned(channel: Channel, primary: Channel, time_axis: TimeAxis) -> bool:
    """Return whether `channel` has the steps and the extent of `primary`, at an integer multiple of its resolution."""
    grid, other = primary.georeference.grid, channel.georeference.grid
    factor = other.shape[0] // grid.shape[0]
    step_count = channel.dataset.variables[channel.name].sizes.get(time_axis.dimension, 1)
    return (
        step_count == len(time_axis.times)
        and other.shape == (factor * grid.shape[0], factor * grid.shape[1])
        and grid.measure_offset_km(other) < grid.pixel_km
    )


def _describe_missing_window(
    dataset: xarray.Dataset, channels: Sequence[Channel], metadata: ProductMetadata | None
) -> str:
    if metadata and metadata.band not in (None, 13, 14):
        return format_band_error(metadata.band, "13 or 14")
    if not channels and any(map(is_display_image, dataset.data_vars.variables.values())):
        return (
            "Found an 8-bit image, expected brightness temperatures. "
            "In satpy, save with enhance=False and dtype=numpy.float32."
        )
    low_um, _, high_um = ROLE_WAVELENGTHS_UM["window"]
    found = ", ".join(f"{channel.name} ({channel.central_wavelength_um or 'unknown'} um)" for channel in channels)
    return (
        f"Found {'GLM flashes' if metadata and metadata.product == 'GLM' else found or 'no imagery'}, expected a "
        f"variable with standard_name toa_brightness_temperature and a wavelength of {low_um:g} to {high_um:g} um."
    )


@contextmanager
def open_scan_series(paths: Sequence[PathLike], time: datetime | None = None) -> Iterator[ScanSeries]:
    """Open files and yield `create_scan_series` of them."""
    with ExitStack() as stack:
        datasets = [stack.enter_context(open_dataset(paths[0]))]
        for path in paths[1:]:
            try:
                datasets.append(stack.enter_context(open_dataset(path)))
            except InputError as error:
                raise InputError(f"{path}, another channel of this scan: {error}") from error
        yield create_scan_series(datasets, time)


def read_temperature(path: PathLike) -> Scene:
    """Read the infrared window channel of a file with one time step.

    Parameters
    ----------
    path : str or os.PathLike
        ABI band 13 or 14 as CMIP, MCMIP or L1b; CF NetCDF; or GeoTIFF.

    Returns
    -------
    Scene
        `values` is float32 kelvin, with NaN for fill values and unusable quality flags.

    Raises
    ------
    InputError
        If the file is unreadable, has no such channel, or has several time steps.
    """
    return _read_single_scene(path, "window")


def read_cloud_mask(path: PathLike) -> Scene:
    """Read NOAA's clear sky mask (ACM) as uint8 0 for clear, 1 for cloud and `INVALID`.

    Pixels of degraded quality are kept. Parameters and exceptions are those of `read_temperature`.
    """
    return _read_single_scene(path, "mask")


def _read_single_scene(path: PathLike, role: Role) -> Scene:
    descriptions = {"window": "infrared imagery", "mask": "a cloud mask"}
    with open_scan_series([path]) as series:
        if series.primary.role != role:
            raise InputError(f"The file has {descriptions[str(series.primary.role)]}, expected {descriptions[role]}.")
        if len(series) != 1:
            raise InputError(f"The file has {len(series)} time steps, expected 1.")
        return next(iter(series)).read_scene()
