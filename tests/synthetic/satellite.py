"""Synthetic scenes in files with NOAA's variables, packing and attributes."""

from datetime import UTC, datetime

import cv2
import netCDF4
import numpy as np

from skygauge.datasets.render_sky import generate_fractal_noise

START = datetime(2025, 6, 1, 18, 1, 17, tzinfo=UTC)
PLANCK = {"fk1": 10803.3, "fk2": 1392.74, "bc1": 0.0755, "bc2": 0.99975}
KAPPA0 = 0.002
PROJECTION = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": 35786023.0,
    "semi_major_axis": 6378137.0,
    "semi_minor_axis": 6356752.31414,
    "latitude_of_projection_origin": 0.0,
    "longitude_of_projection_origin": -75.0,
    "sweep_angle_axis": "x",
}
CORNER = (-0.024052, 0.095340)  # the scan angles of the first pixel: 33.85 N, 84.69 W
STEP_RAD = 5.6e-05


def make_abi_scene(shape=(256, 320), seed=0, surface_k=296.0, cover=0.5):
    """Return brightness temperatures and the true cloud mask."""
    rng = np.random.default_rng(seed)
    noise_size = max(8, shape[1] // 4), max(8, shape[0] // 4)
    density, surface_pattern = (
        cv2.resize(generate_fractal_noise(noise_size, rng, zoom=min(2.0, 640 / shape[1])), shape[::-1])
        for _ in range(2)
    )
    depth = np.maximum(density - np.quantile(density[::4, ::4], 1 - cover), 0)
    cooling_k = np.where(depth > 0, 9 + 22 * np.minimum(depth, 3), 0)
    kelvin = surface_k + 0.8 * surface_pattern - cooling_k + 0.1 * rng.standard_normal(shape, np.float32)
    return kelvin.astype(np.float32), depth > 0


def format_noaa_name(product, start=START, satellite=19, band=13, sector="C"):
    timestamp = f"{start:%Y%j%H%M%S}0"
    channel = f"C{band:02}" if product in ("CMIP", "Rad") else ""
    level = "L1b" if product == "Rad" else "L2"
    prefix = "GLM-L2-LCFA" if product == "GLM" else f"ABI-{level}-{product}{sector}-M6{channel}"
    return f"OR_{prefix}_G{satellite}_s{timestamp}_e{timestamp[:-1]}{len(product)}_c{timestamp}.nc"


def _add_variable(file, name, values, dimensions=("y", "x"), fill=None, **attributes):
    values = np.asarray(values)
    chunks = [min(250, side) for side in values.shape] if values.ndim == 2 else None
    variable = file.createVariable(
        name, values.dtype, dimensions, zlib=bool(chunks), complevel=1, chunksizes=chunks, fill_value=fill
    )
    variable.setncatts(attributes | ({"grid_mapping": "goes_imager_projection"} if chunks else {}))
    variable.set_auto_maskandscale(False)
    variable[...] = values


def _create_abi_file(path, shape, corner, oversampling=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    file = netCDF4.Dataset(path, "w")
    file.dataset_name = path.name
    for name, length, step, first in (("y", shape[0], -STEP_RAD, corner[1]), ("x", shape[1], STEP_RAD, corner[0])):
        file.createDimension(name, length)
        _add_variable(
            file,
            name,
            np.arange(length, dtype="i2"),
            (name,),
            scale_factor=np.float32(step / oversampling),
            add_offset=np.float32(first + (step / oversampling - step) / 2),
            units="rad",
        )
    _add_variable(file, "goes_imager_projection", np.int32(0), (), **PROJECTION)
    return file


def _add_band(file, name, quality_name, values, flags, scale, offset, fill, **attributes):
    packed = np.nan_to_num(np.round((values - offset) / scale), nan=fill).astype("i2")
    packing = {"scale_factor": np.float32(scale), "add_offset": np.float32(offset), "_Unsigned": "true"}
    _add_variable(file, name, packed, fill=fill, **packing, **attributes)
    _add_variable(file, quality_name, np.broadcast_to(flags, values.shape).astype("i1"), fill=-1, _Unsigned="true")


def write_imagery(
    directory, values, product="CMIP", *, flags=0, corner=CORNER, oversampling=1, other_bands=None, **naming
):
    """Write kelvin, or reflectance for bands 1 to 6. `other_bands` maps further bands of an MCMIP file to values."""
    path = directory / format_noaa_name(product, **naming)
    main_band = naming.get("band", 13)
    with _create_abi_file(path, values.shape, corner, oversampling) as file:
        for band, band_values in ({main_band: values} | (other_bands or {})).items():
            suffix = f"_C{band:02}" if product == "MCMIP" else ""
            if product == "Rad" and band <= 6:
                _add_variable(file, "kappa0", np.float32(KAPPA0), ())
                _add_band(file, "Rad", "DQF", band_values / KAPPA0, flags, 0.2, -20, 4095, units="W m-2 sr-1 um-1")
            elif product == "Rad":
                for key, value in PLANCK.items():
                    _add_variable(file, f"planck_{key}", np.float32(value), ())
                radiance = PLANCK["fk1"] / np.expm1(PLANCK["fk2"] / (PLANCK["bc1"] + PLANCK["bc2"] * band_values))
                _add_band(file, "Rad", "DQF", radiance, flags, 0.04572892, -1.6443, 4095, units="mW m-2 sr-1 (cm-1)-1")
            elif band <= 6:
                _add_band(file, f"CMI{suffix}", f"DQF{suffix}", band_values, flags, 0.0003, 0, -1, units="1")
            else:
                attributes = {"units": "K", "standard_name": "toa_brightness_temperature"}
                _add_band(file, f"CMI{suffix}", f"DQF{suffix}", band_values, flags, 0.06145332, 89.62, -1, **attributes)
        if product != "MCMIP":
            _add_variable(file, "band_id", np.int8(main_band), ())
    return path


def write_mask(directory, is_cloud, *, is_binary_only=False, flags=0, corner=CORNER, **naming):
    """Write a clear sky mask. The older files have only the binary variable."""
    path = directory / format_noaa_name("ACM", **naming)
    with _create_abi_file(path, is_cloud.shape, corner) as file:
        dtype, packing = ("i1", {"fill": -1, "_Unsigned": "true"}) if is_binary_only else ("u1", {"fill": 255})
        _add_variable(file, "BCM", is_cloud.astype(dtype), **packing)
        _add_variable(file, "DQF", np.broadcast_to(flags, is_cloud.shape).astype(dtype), **packing)
        if not is_binary_only:
            _add_variable(file, "ACM", np.where(is_cloud, 3, 1).astype(dtype), **packing)
    return path


def write_pair(directory, seed=0, shape=(256, 320), **naming):
    kelvin, is_cloud = make_abi_scene(shape, seed)
    return write_imagery(directory, kelvin, **naming), write_mask(directory, is_cloud, **naming)


def write_flashes(directory, latitude, longitude, start=START, offset_s=15.0, flags=0):
    """Write flashes as in late 2018, with unsigned time offsets that lack the _Unsigned attribute."""
    path = directory / format_noaa_name("GLM", start)
    count = len(latitude)
    with netCDF4.Dataset(path, "w") as file:
        file.dataset_name = path.name
        dimensions = (file.createDimension("number_of_flashes", count).name,)
        _add_variable(file, "flash_lat", np.float32(latitude), dimensions)
        _add_variable(file, "flash_lon", np.float32(longitude), dimensions)
        _add_variable(file, "flash_quality_flag", np.full(count, flags, "i2"), dimensions)
        _add_variable(
            file,
            "flash_time_offset_of_first_event",
            np.full(count, round((offset_s + 5) / 0.0003814756), "u2").view("i2"),
            dimensions,
            scale_factor=0.0003814756,
            add_offset=-5.0,
            units=f"seconds since {start:%Y-%m-%d %H:%M:%S}.000",
        )
    return path


def write_tracks(path, points, name="ANA"):
    """Write IBTrACS's CSV for one storm, from (time, latitude, longitude) points."""
    lines = ["SID,BASIN,NAME,ISO_TIME,NATURE,LAT,LON,WMO_WIND,USA_WIND", " , , , , ,degrees_north,degrees_east,kts,kts"]
    lines += [f"2025152N30280,NA,{name},{time:%Y-%m-%d %H:%M:%S},TS,{lat},{lon}, ,65" for time, lat, lon in points]
    path.write_text("\n".join(lines) + "\n")
    return path
