"""The Python interface for satellite scenes."""

from __future__ import annotations  # so that inspect.signature works without importing xarray

import datetime as dt
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from skygauge.core.errors import InputError, UsageError, require_extras
from skygauge.core.files import PathLike
from skygauge.core.progress import track_progress
from skygauge.goes import outputs
from skygauge.goes.analysis import ScanSettings, SceneRecord, analyze_scan
from skygauge.goes.discovery import FileGroup, group_files
from skygauge.goes.mask_file import pack_layers
from skygauge.goes.masking import mask_scan
from skygauge.goes.regions import DEFAULT_RADIUS_KM, BoundingBox, Site
from skygauge.goes.scenes import INVALID, create_scan_series, open_scan_series
from skygauge.goes.sources import convert_to_dataset
from skygauge.goes.surface_temperature import open_temperature_field
from skygauge.models.loading import load_model

if TYPE_CHECKING:
    from xarray import DataArray, Dataset


def mask_satellite_scene(
    data: DataArray | Dataset,
    *channels: DataArray | Dataset,
    variable: Literal["cloud_mask", "cloud_probability", "cloud_class"] = "cloud_mask",
    surface_temperature: PathLike | DataArray | Dataset | None = None,
    time: dt.datetime | None = None,
    model: PathLike | None = None,
) -> DataArray:
    """Compute the cloud mask of a thermal satellite scene in xarray. This needs the `goes` extra.

    Parameters
    ----------
    data : xarray.DataArray or xarray.Dataset
        Brightness temperature at 10 to 11.6 micrometres, as xarray, rioxarray or satpy load it, or a dataset that
        contains it. It needs a CF grid mapping, latitude and longitude, or satpy's `area`. It may have a time
        dimension. A dataset's quality flags and other channels are used too.
    *channels : xarray.DataArray or xarray.Dataset
        Further channels of the same scans and extent: 3.9, 0.64 or 0.86 micrometres.
    variable : {"cloud_mask", "cloud_probability", "cloud_class"}, default "cloud_mask"
        What to return. "cloud_class" needs a storm model.
    surface_temperature : path, xarray.DataArray or xarray.Dataset, optional
        A surface or air temperature field on any grid, which replaces the climatology.
    time : datetime.datetime, optional
        The observation time of data that states none. Without an offset, it is taken as UTC.
    model : path, optional
        A model directory from `skygauge goes train`, in place of the physical tests.

    Returns
    -------
    xarray.DataArray of float32
        It has the dimensions and coordinates of the input. "cloud_mask" is 0 for clear and 1 for cloud, and
        "cloud_probability" is an uncalibrated score in [0, 1]. Invalid pixels are NaN. The attribute `channels`
        lists the channels that were used.

    Raises
    ------
    InputError
        If the data has no window channel, no geolocation, or impossible units; or `channels` have another extent.
    UsageError
        If an argument is invalid, or the extra is not installed.
    """
    require_extras("goes")
    import xarray

    if not all(isinstance(part, xarray.DataArray | xarray.Dataset) for part in (data, *channels)):
        raise UsageError("data and channels must be xarray objects. For files, use analyze_satellite_files.")
    series = create_scan_series([convert_to_dataset(part) for part in (data, *channels)], time)
    if series.warning:
        raise InputError(series.warning)
    georeference = series.primary.georeference
    steps = []
    with open_temperature_field(surface_temperature) as field:
        settings = ScanSettings(model=load_model(model, "goes") if model else None, field=field)
        for scan in series:
            result = mask_scan(scan, model=settings.model, field=field)
            layers = {layer.name: layer for layer in pack_layers(result)}
            if variable not in layers:
                raise UsageError(f"variable must be one of {', '.join(layers)}, got {variable!r}.")
            values = np.where(layers[variable].values == INVALID, np.float32("nan"), layers[variable].values)
            is_probability = variable == "cloud_probability" and result.probability is not None
            steps.append(georeference.reorient(np.asarray(result.probability if is_probability else values)))
    template = data if isinstance(data, xarray.DataArray) else data[series.primary.name]
    other_dimensions = [name for name in template.dims if name not in georeference.dimensions]
    shape = (*(template.sizes[name] for name in other_dimensions), *georeference.grid.shape)
    attributes = {key: value for key, value in layers[variable].attributes.items() if key != "scale_factor"}
    attributes["channels"] = " ".join(result.channels)
    attributes |= {key: template.attrs[key] for key in ("area", "start_time", "end_time") if key in template.attrs}
    mask = xarray.DataArray(
        np.reshape(steps, shape), template.coords, (*other_dimensions, *georeference.dimensions), variable, attributes
    )
    if "area" not in attributes:  # satpy writes the grid mapping itself
        mask.coords[georeference.mapping_name] = ((), 0, dict(georeference.mapping_attributes))
        mask.encoding["grid_mapping"] = georeference.mapping_name
    return mask.transpose(*template.dims)


def analyze_satellite_files(
    paths: PathLike | Iterable[PathLike],
    *,
    sites: Iterable[Site | tuple[float, float] | tuple[float, float, str]] = (),
    radius_km: float = DEFAULT_RADIUS_KM,
    bbox: tuple[float, float, float, float] | None = None,
    surface_temperature: PathLike | DataArray | Dataset | None = None,
    time: dt.datetime | None = None,
    model: PathLike | None = None,
    device: str = "cpu",
    out: PathLike | None = None,
    mask_format: Literal["nc", "tif"] | None = None,
    png: PathLike | None = None,
    mp4: PathLike | None = None,
    csv: PathLike | None = None,
) -> Iterator[SceneRecord]:
    """Mask satellite files and write their outputs, as `skygauge goes mask` does. This needs the `goes` extra.

    Parameters
    ----------
    paths : path or iterable of paths
        NetCDF or GeoTIFF files, and directories of them. The files of one scan are used together.
    sites : iterable of (latitude, longitude) or (latitude, longitude, name), optional
        Where to measure `cloud_cover_at`, in degrees.
    radius_km : float, default 25
        The radius around each site, up to 2000.
    bbox : (west, south, east, north), optional
        Crop the outputs and the fractions to this box in degrees. The mask is the same as without a crop.
    surface_temperature, time, model
        As for `mask_satellite_scene`.
    device : {"cpu", "cuda"}, default "cpu"
        Where `model` runs.
    out : path, optional
        A .nc or .tif file for one scene, or a directory.
    mask_format : {"nc", "tif"}, optional
        The format of the files in the directory `out`. The default is "nc".
    png : path, optional
        The quick look of one scene, or a directory.
    mp4 : path, optional
        A video of all quick looks. The files are then processed in order of time.
    csv : path, optional
        A table of all records in order of time. If it is the only output and there are sites, only the pixels around
        the sites are read, and `valid_fraction` and `cloud_fraction` are None.

    Yields
    ------
    SceneRecord
        One per scan and site. An unusable file gives records with status "error". `mp4` and `csv` are written when
        the iterator is exhausted.

    Raises
    ------
    UsageError
        If an argument is invalid, or the extra is not installed.
    InputError
        If `paths` contain no scene.
    """
    require_extras("goes")
    sources = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    site_list = [site if isinstance(site, Site) else Site(*site) for site in sites]
    settings = ScanSettings(
        model=load_model(model, "goes", device=device) if model else None,
        sites=site_list,
        radius_km=radius_km,
        bbox=None if bbox is None else BoundingBox(*bbox),
        sites_only=bool(site_list and csv and not (out or png or mp4 or bbox)),
    )
    if csv:
        outputs.check_csv_path(Path(csv))
    if not (groups := group_files(sources)):
        raise InputError(f"{', '.join(map(str, sources))} has no infrared window imagery and no clear sky mask.")
    if mp4:
        groups.sort(key=lambda group: group.time.timestamp() if group.time else 0.0)

    def create_destination(path: PathLike | None, option: str, suffixes: tuple[str, ...]) -> outputs.Destination | None:
        if path is None:
            return None
        has_several = len(sources) > 1 or sources[0].is_dir()
        return outputs.create_destination(
            Path(path), option, suffixes, has_several_sources=has_several, group_count=len(groups)
        )

    masks = create_destination(out, "--out", outputs.get_mask_suffixes(mask_format))
    images = create_destination(png, "--png", (".png",))
    table: list[SceneRecord] = []
    with ExitStack() as stack:
        settings = replace(settings, field=stack.enter_context(open_temperature_field(surface_temperature)))
        add_frame = stack.enter_context(outputs.open_loop_writer(Path(mp4) if mp4 else None))
        writer = outputs.SceneWriter(masks, images, add_frame)
        for group in track_progress(groups, "Masking"):
            records = _analyze_group(group, settings, writer, time)
            if csv:
                table += records
            yield from records
    if csv:
        outputs.write_records(Path(csv), table)


def _analyze_group(
    group: FileGroup, settings: ScanSettings, writer: outputs.SceneWriter, time: dt.datetime | None
) -> list[SceneRecord]:
    source = group.paths[0]

    def create_error_records(error: InputError, scan_time: dt.datetime | None) -> list[SceneRecord]:
        record = SceneRecord(
            source=str(source), status="error", message=str(error), time=scan_time.isoformat() if scan_time else None
        )
        by_site = [
            replace(record, site=site.name, latitude=site.latitude, longitude=site.longitude) for site in settings.sites
        ]
        return by_site or [record]

    records = []
    try:
        with open_scan_series(group.paths, time) as series, writer.open_series(source, series.time_axis) as write_step:
            for index, scan in enumerate(series):
                try:
                    scan_records, result = analyze_scan(scan, str(source), settings)
                    if result is not None:
                        write_step(index, result)
                except InputError as error:
                    scan_records = create_error_records(error, scan.time)
                records += scan_records
    except InputError as error:
        return create_error_records(error, group.time)
    return records
