"""The channels of a dataset, selected by `standard_name` and wavelength and converted to physical units."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from skygauge.core.arrays import Array, FloatMap
from skygauge.core.errors import InputError
from skygauge.goes import abi
from skygauge.goes.filenames import parse_product_name
from skygauge.goes.georeference import Georeference, read_georeference
from skygauge.goes.grid import Window
from skygauge.goes.netcdf import translate_read_errors

if TYPE_CHECKING:
    import xarray

type Role = Literal["window", "midwave", "red", "near_infrared", "mask"]

# The lowest, the preferred and the highest central wavelength of each role.
ROLE_WAVELENGTHS_UM: dict[Role, tuple[float, float, float]] = {
    "window": (10.0, 10.4, 11.6),
    "midwave": (3.5, 3.9, 4.0),
    "red": (0.6, 0.64, 0.7),
    "near_infrared": (0.8, 0.86, 0.9),
}
TEMPERATURE_RANGE_K = (150.0, 420.0)  # values outside it are undeclared fill values
_TEMPERATURE_UNITS = {  # the scale and the offset to kelvin
    "k": (1.0, 0.0),
    "kelvin": (1.0, 0.0),
    "c": (1.0, 273.15),
    "celsius": (1.0, 273.15),
    "f": (5 / 9, 459.67 * 5 / 9),
    "fahrenheit": (5 / 9, 459.67 * 5 / 9),
}
_WAVELENGTH_KEYS = ("wavelength", "central_wavelength", "wavelength_um", "band_wavelength")
_CO2_BAND_START_UM = 4.25


@dataclass(frozen=True, eq=False)
class Channel:
    """A two-dimensional variable of a dataset, which is read on demand."""

    dataset: xarray.Dataset
    name: str
    wavelengths_um: tuple[float, ...]  # the centre, between the limits if they are known; empty if it is unknown
    role: Role | None

    @cached_property
    def georeference(self) -> Georeference:
        """The channel's grid and CF coordinates."""
        return read_georeference(self.dataset, self.name)

    @property
    def attributes(self) -> dict[Any, Any]:
        """The variable's attributes."""
        return self.dataset.variables[self.name].attrs

    @property
    def central_wavelength_um(self) -> float | None:
        """The central wavelength, if it is known."""
        return float(np.median(self.wavelengths_um)) if self.wavelengths_um else None

    @property
    def has_co2_absorption(self) -> bool:
        """Whether this midwave channel extends into the CO2 band, as that of SEVIRI on Meteosat does."""
        is_seviri = "seviri" in str(self.attributes.get("sensor", "")).casefold() or self.name == "IR_039"
        return is_seviri or max(self.wavelengths_um, default=0) > _CO2_BAND_START_UM

    @property
    def is_sun_normalized(self) -> bool:
        """Whether this reflectance was divided by the cosine of the solar zenith angle, as satpy's modifiers state."""
        return "sunz" in str(self.attributes.get("modifiers", ""))

    def read_window(self, window: Window) -> FloatMap:
        """Return float32 kelvin, reflectance as a fraction, or a mask's 0 and 1. Invalid pixels are NaN."""
        variable = self.dataset.variables[self.name]
        values = np.asarray(self.georeference.read_window(variable, window), np.float32)
        low, high = _get_valid_range(variable)
        is_valid = (values >= low) & (values <= high)
        quality_name, usable_flags = self._get_quality_flags()
        if quality_name in self.dataset.variables:
            flags = self.georeference.read_window(self.dataset.variables[quality_name], window)
            is_valid &= np.logical_or.reduce([flags == flag for flag in usable_flags])
        values = self._get_calibration()(values)
        if self.role in ("window", "midwave"):
            is_valid = self._check_temperatures(values, is_valid)
        return np.ascontiguousarray(values if is_valid.all() else np.where(is_valid, values, np.float32(np.nan)))

    def _get_quality_flags(self) -> tuple[str | None, tuple[int, ...]]:
        if self.name in ("BCM", "ACM"):
            return "DQF", abi.USABLE_MASK_FLAGS["with ACM" if "ACM" in self.dataset.variables else "without ACM"]
        if match := re.fullmatch(r"(?:Rad|CMI)(_C\d\d)?", self.name):
            return f"DQF{match[1] or ''}", abi.USABLE_IMAGERY_FLAGS
        return None, ()

    def _get_calibration(self) -> Callable[[Array], Array]:
        variable = self.dataset.variables[self.name]
        units = str(variable.attrs.get("units", "")).strip()
        if self.role == "mask":
            max_level = 3 if self.name == "ACM" else 1  # ACM: clear, probably clear, probably cloudy, cloudy
            return lambda levels: np.where(
                (levels >= 0) & (levels <= max_level), levels > max_level / 2, np.float32("nan")
            )
        is_radiance = self.name == "Rad" and (not units or "sr" in units)
        if self.role in ("red", "near_infrared"):
            scale = self._read_scalars("kappa0")[0] if is_radiance else 0.01 if units in ("%", "percent") else 1.0
            return partial(np.multiply, np.float32(scale))
        if is_radiance:
            fk1, fk2, bc1, bc2 = self._read_scalars(*abi.PLANCK_VARIABLES)
            return partial(abi.compute_brightness_temperature, fk1=fk1, fk2=fk2, bc1=bc1, bc2=bc2)
        return partial(convert_to_kelvin, units=units or "K", name=self.name)

    def _read_scalars(self, *names: str) -> list[float]:
        if missing := [name for name in names if name not in self.dataset.variables]:
            raise InputError(f"{self.name} is radiance, and its calibration is missing: {', '.join(missing)}.")
        with translate_read_errors():
            return [float(self.dataset.variables[name].values.flat[0]) for name in names]

    def _check_temperatures(self, kelvin: FloatMap, is_valid: Array) -> Array:
        """Return `is_valid` without the impossible temperatures. If all are impossible, the units are wrong."""
        is_possible = is_valid & (kelvin >= TEMPERATURE_RANGE_K[0]) & (kelvin <= TEMPERATURE_RANGE_K[1])
        if not is_possible.any() and len(np.unique(values := kelvin[is_valid & np.isfinite(kelvin)])) > 2:
            raise InputError(
                f"{self.name} has units '{self.attributes.get('units', '')}', which give {values.min():.0f} to "
                f"{values.max():.0f} K, expected {TEMPERATURE_RANGE_K[0]:g} to {TEMPERATURE_RANGE_K[1]:g} K. "
                "Correct its units attribute."
            )
        return is_possible


def parse_temperature_units(units: str) -> tuple[float, float] | None:
    """Return the scale and the offset to kelvin for a spelling such as K, degC or degrees_Celsius, or None."""
    return _TEMPERATURE_UNITS.get(re.sub(r"^(deg(ree)?s?|°)[_ ]?|(?<=kelvin)s", "", units.strip().casefold()))


def convert_to_kelvin(values: Array, units: str, name: str) -> Array:
    """Convert the temperatures of the variable `name`, or raise an `InputError` for other units."""
    if (conversion := parse_temperature_units(units)) is None:
        raise InputError(f"{name} has units '{units}', expected a temperature in K, degC or degF.")
    scale, offset = conversion
    return values * np.float32(scale) + np.float32(offset) if offset else values


def _get_valid_range(variable: xarray.Variable) -> tuple[float, float]:
    """Return `valid_range`, or `valid_min` and `valid_max`, in unpacked units (CF conventions, 2.5.1 and 8.1)."""
    attributes, encoding = variable.attrs, variable.encoding
    limits = np.ravel(attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")]))
    unpacked = [-np.inf, np.inf]
    for index, limit in enumerate(limits[:2]):
        # An integer limit on floating-point data is left over from an earlier packing.
        if isinstance(limit, np.integer) and limit.dtype == encoding.get("dtype"):
            is_unsigned = str(encoding.get("_Unsigned", "")).casefold() == "true"
            count = int(limit.view(f"u{limit.dtype.itemsize}") if is_unsigned else limit) + index - 0.5
            unpacked[index] = count * float(encoding.get("scale_factor", 1)) + float(encoding.get("add_offset", 0))
        elif isinstance(limit, np.floating | float):
            unpacked[index] = float(limit)
    return min(unpacked), max(unpacked)


def select_role(wavelength_um: float) -> Role | None:
    """Return the role of a channel with this central wavelength, or None if no test uses it."""
    return next((role for role, (low, _, high) in ROLE_WAVELENGTHS_UM.items() if low <= wavelength_um <= high), None)


def is_display_image(variable: xarray.Variable) -> bool:
    """Return whether this is 8-bit data without units, such as the contrast-stretched GeoTIFF that satpy writes."""
    return np.dtype(variable.encoding.get("rasterio_dtype", variable.dtype)) == np.uint8 and not variable.attrs.get(
        "units"
    )


def find_channels(dataset: xarray.Dataset) -> list[Channel]:
    """Return a dataset's imagery and cloud masks. Channels that no test uses have the role None."""
    rasters = {str(name): array.attrs for name, array in dataset.data_vars.variables.items() if array.ndim >= 2}
    channels = []
    for name, attributes in rasters.items():
        standard_name = str(attributes.get("standard_name", ""))
        if standard_name == "cloud_binary_mask" or name == "BCM" or (name == "ACM" and "BCM" not in rasters):
            channels.append(Channel(dataset, name, (), "mask"))
        elif wavelengths := _get_wavelengths(dataset, name, is_only_raster=len(rasters) == 1):
            role = select_role(float(np.median(wavelengths)))
            quantity = "temperature" if role in ("window", "midwave") else "reflectance"
            if name == "Rad" or not standard_name or quantity in standard_name or "albedo" in standard_name:
                channels.append(Channel(dataset, name, wavelengths, role))
            elif standard_name.startswith(("toa_", "counts")):  # calibrated to radiance, or not at all
                channels.append(Channel(dataset, name, wavelengths, None))
    if channels:
        return channels
    # Without a wavelength, a single thermal variable is taken for the window channel.
    labelled = [
        name for name, attributes in rasters.items() if "brightness_temp" in f"{name} {attributes.get('standard_name')}"
    ]
    unlabelled = [
        name
        for name, attributes in rasters.items()
        if not attributes.get("standard_name") and not is_display_image(dataset.variables[name])
    ]
    names = (
        labelled or [name for name in rasters if name in ("CMI", "Rad")] or (unlabelled if len(rasters) == 1 else [])
    )
    return [Channel(dataset, name, (), "window" if len(names) == 1 else None) for name in names]


def _get_wavelengths(dataset: xarray.Dataset, name: str, *, is_only_raster: bool) -> tuple[float, ...]:
    """Return the sorted wavelengths of a variable in micrometres, or an empty tuple."""
    attributes = dataset.variables[name].attrs
    for key in _WAVELENGTH_KEYS:
        if key in attributes:
            return _parse_wavelengths(attributes[key])
    band = None
    if match := re.fullmatch(r"(?:CMI_)?C(\d\d)", name):
        band = int(match[1])
    elif name in ("CMI", "Rad") or is_only_raster:
        names = f"{dataset.attrs.get('dataset_name')} {os.path.basename(dataset.encoding.get('source', ''))}"
        metadata = parse_product_name(names)
        band = abi.read_band_id(dataset.variables) or (metadata.band if metadata else None)
    if band in abi.BAND_WAVELENGTHS_UM:
        return (abi.BAND_WAVELENGTHS_UM[band],)
    for key in _WAVELENGTH_KEYS if is_only_raster else ():
        if key in dataset.variables and dataset.variables[key].size == 1:
            return _parse_wavelengths(dataset.variables[key].values)
    return ()


def _parse_wavelengths(value: Any) -> tuple[float, ...]:
    """Parse a number, a sequence, or satpy's text "10.35 um (10.1-10.6 um)", in metres, micrometres or nanometres."""
    text = " ".join(map(str, value if isinstance(value, tuple | list) else np.ravel(value)))
    numbers = sorted(map(float, re.findall(r"\d+(?:\.\d+)?(?:e-\d+)?", text)))
    return tuple(number * (1e6 if number < 1e-3 else 1e-3 if number > 100 else 1) for number in numbers)
