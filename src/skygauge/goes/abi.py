"""What is particular to NOAA's GOES-R files: product metadata, calibration and quality flags."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.goes.filenames import WINDOW_BAND, ProductMetadata, parse_product_name
from skygauge.goes.netcdf import HDF5_LOCK, open_netcdf, translate_read_errors

# The central wavelengths of bands 1 to 16.
BAND_WAVELENGTHS_UM = dict(
    enumerate((0.47, 0.64, 0.86, 1.37, 1.6, 2.2, 3.9, 6.2, 6.9, 7.3, 8.4, 9.6, 10.3, 11.2, 12.3, 13.3), start=1)
)
PLANCK_VARIABLES = ("planck_fk1", "planck_fk2", "planck_bc1", "planck_bc2")
USABLE_IMAGERY_FLAGS = (0, 1)  # good, and conditionally usable
# In a clear sky mask's DQF, 2 is "degraded" in files without the four-level ACM variable, and "space" in those with it.
USABLE_MASK_FLAGS = {"without ACM": (0, 2, 4, 5, 6), "with ACM": (0, 6)}

_PRODUCT_BY_VARIABLE = {"CMI": "CMIP", "CMI_C13": "MCMIP", "Rad": "Rad", "BCM": "ACM", "ACM": "ACM", "flash_lat": "GLM"}
_SECTOR_BY_SCENE_ID = {"CONUS": "C", "Full Disk": "F", "Mesoscale": "M"}
_REQUIRED_VARIABLES = {"goes_imager_projection", "band_id", "t", "time"}


def is_auxiliary_variable(name: str, dimensions: Collection[str], variable_names: Collection[str]) -> bool:
    """Return whether this is one of the dozens of statistics in a NOAA file, which are slow to decode and unused."""
    is_noaa_file = (
        "algorithm_product_version_container" in variable_names and "goes_imager_projection" in variable_names
    )
    if name in PLANCK_VARIABLES or name == "kappa0":
        return is_noaa_file and "Rad" not in variable_names
    return (
        is_noaa_file and name not in _REQUIRED_VARIABLES and name not in dimensions and not {"x", "y"} & set(dimensions)
    )


def parse_product_metadata(
    attributes: Mapping[str, Any], variables: Mapping[Any, Any], path: PathLike
) -> ProductMetadata | None:
    """Return the metadata of a NOAA file from its content, or else its name. Return None for other files."""
    product = next((product for name, product in _PRODUCT_BY_VARIABLE.items() if name in variables), None)
    if product is None:
        return None
    metadata = parse_product_name(str(attributes.get("dataset_name", ""))) or parse_product_name(os.path.basename(path))
    if metadata is None:
        try:
            start = datetime.fromisoformat(attributes["time_coverage_start"]).replace(microsecond=0, tzinfo=UTC)
            satellite = int(attributes["platform_ID"][1:])
        except KeyError, TypeError, ValueError:
            return None
        metadata = ProductMetadata(
            product, satellite, _SECTOR_BY_SCENE_ID.get(attributes.get("scene_id", ""), ""), start
        )
    band = {"MCMIP": WINDOW_BAND, "ACM": None, "GLM": None}.get(product, read_band_id(variables) or metadata.band)
    return replace(metadata, product=product, band=band)


def read_band_id(variables: Mapping[Any, Any]) -> int | None:
    """Return the `band_id` among netCDF4 or xarray variables, or None if there is none."""
    if "band_id" not in variables:
        return None
    with translate_read_errors():
        band = np.asarray(variables["band_id"]).flat[0]
    return int(band) if band in BAND_WAVELENGTHS_UM else None


def read_product_metadata(path: PathLike) -> ProductMetadata:
    """Return the metadata of a GOES file, whatever its name. Raise an `InputError` for any other file."""
    with open_netcdf(path) as file, translate_read_errors(), HDF5_LOCK:
        metadata = parse_product_metadata(file.__dict__, file.variables, path)
    if metadata is None:
        raise InputError("The file is not GOES imagery (CMIP, MCMIP, L1b), a clear sky mask or GLM flashes.")
    return metadata


def compute_brightness_temperature(radiance: Array, fk1: float, fk2: float, bc1: float, bc2: float) -> Array:
    """Invert the Planck function with an L1b file's coefficients. The result is NaN for radiances up to 0."""
    positive = np.where(radiance > 0, radiance, np.float32(np.nan))
    return (fk2 / np.log(fk1 / positive + 1) - bc1) / bc2
