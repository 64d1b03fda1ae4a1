"""A surface or air temperature field, such as ERA5's, sampled under a scene."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skygauge.core.arrays import FloatMap
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike
from skygauge.goes.channels import TEMPERATURE_RANGE_K, convert_to_kelvin, parse_temperature_units
from skygauge.goes.georeference import Georeference, read_georeference
from skygauge.goes.grid import expand_window
from skygauge.goes.sources import convert_to_dataset, open_dataset
from skygauge.goes.terrain import Terrain
from skygauge.goes.time_axis import TimeAxis, read_time_axis

if TYPE_CHECKING:
    import xarray

MAX_TIME_DIFFERENCE = timedelta(hours=6)
# CF standard names, and the variable names of ERA5. The first that is present is used.
_PREFERRED_NAMES = ("surface_temperature", "skt", "air_temperature", "t2m")


@dataclass(frozen=True, eq=False)
class TemperatureField:
    """A gridded temperature, with any number of time steps."""

    name: str
    variable: xarray.Variable
    georeference: Georeference
    time_axis: TimeAxis

    def sample_cells(self, terrain: Terrain, time: datetime | None) -> FloatMap:
        """Return kelvin at each cell from the step nearest to `time`, with NaN outside the field.

        Raises
        ------
        InputError
            If the field has no step within `MAX_TIME_DIFFERENCE`, or no value under the scene.
        """
        grid = self.georeference.grid
        rows, columns = grid.find_pixels(terrain.latitude.astype(float), terrain.longitude.astype(float))
        if np.isnan(rows).all():
            raise InputError(f"The surface temperature field {self.name} does not overlap the scene.")
        extent = [slice(int(np.nanmin(indices)), int(np.nanmax(indices)) + 1) for indices in (rows, columns)]
        window = expand_window((extent[0], extent[1]), 1, grid.shape)
        values = self.georeference.read_window(self._select_step(time), window).astype(np.float32)
        kelvin = convert_to_kelvin(values, str(self.variable.attrs.get("units", "K")), self.name)
        kelvin = np.where((kelvin >= TEMPERATURE_RANGE_K[0]) & (kelvin <= TEMPERATURE_RANGE_K[1]), kelvin, np.nan)
        map_y, map_x = (
            np.nan_to_num(indices - span.start).astype(np.float32)
            for indices, span in zip((rows, columns), window, strict=True)
        )
        cells = cv2.remap(kelvin, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        cells[np.isnan(rows)] = np.nan
        if np.isnan(cells).all():
            raise InputError(f"The surface temperature field {self.name} has no valid value here. Check its units.")
        return cells

    def _select_step(self, time: datetime | None) -> xarray.Variable:
        times = {index: step for index, step in enumerate(self.time_axis.times) if step}
        if len(self.time_axis.times) == 1 and not (times and time):
            return self.variable
        if time is None or not times:
            raise InputError("The surface temperature field has several steps, and the time is unknown.")
        index = min(times, key=lambda index: abs(times[index] - time))
        if abs(times[index] - time) > MAX_TIME_DIFFERENCE:
            raise InputError(
                f"The nearest surface temperature is of {times[index]:%Y-%m-%d %H:%M}, expected one within "
                f"{MAX_TIME_DIFFERENCE / timedelta(hours=1):g} h of {time:%Y-%m-%d %H:%M} UTC."
            )
        return self.variable.isel({self.time_axis.dimension: index}, missing_dims="ignore")


def create_temperature_field(dataset: xarray.Dataset) -> TemperatureField:
    """Select a dataset's surface temperature, or else its air temperature, or else its only temperature."""
    rasters = {str(name): array.attrs for name, array in dataset.data_vars.variables.items() if array.ndim >= 2}
    preferred = [
        name
        for label in _PREFERRED_NAMES
        for name, attributes in rasters.items()
        if label in (name, attributes.get("standard_name"))
    ]
    names = preferred[:1] or [
        name for name, attributes in rasters.items() if parse_temperature_units(str(attributes.get("units", "K")))
    ]
    if len(names) != 1:
        raise InputError(
            f"Found {', '.join(rasters) or 'no gridded variable'}, expected one temperature, or a variable with "
            "standard_name surface_temperature or air_temperature."
        )
    georeference = read_georeference(dataset, names[0])
    time_axis = read_time_axis(dataset, names[0], georeference.dimensions)
    return TemperatureField(names[0], dataset.variables[names[0]], georeference, time_axis)


@contextmanager
def open_temperature_field(
    source: PathLike | xarray.DataArray | xarray.Dataset | None,
) -> Iterator[TemperatureField | None]:
    """Yield the field in a file or an xarray object, or None for None. Raise a `UsageError` if it is unusable."""
    field = None
    with ExitStack() as stack:
        try:
            if isinstance(source, str | os.PathLike):
                field = create_temperature_field(stack.enter_context(open_dataset(source)))
            elif source is not None:
                field = create_temperature_field(convert_to_dataset(source))
        except InputError as error:
            raise UsageError(f"surface_temperature cannot be used: {error}") from error
        yield field
