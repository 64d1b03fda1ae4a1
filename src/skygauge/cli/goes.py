"""skygauge goes: the `mask` command here, and the study's commands from `goes_study`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skygauge.cli import goes_study
from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import escape_control_characters, exit_on_errors, print_json, print_message
from skygauge.core.errors import UsageError, require_extras

if TYPE_CHECKING:
    from skygauge.goes.analysis import SceneRecord

app = typer.Typer(help="Thermal satellite scenes: cloud masks, site series, GOES downloads, and the GOES-19 study.")

_OUTPUT, _REGION, _METHOD = "Output", "Sites and region", "Method"


@app.callback()
def _require_goes_extra() -> None:
    require_extras("goes")


@app.command("mask")
def mask_files(
    files: Annotated[
        list[Path],
        create_argument("ABI files (CMIP, MCMIP, L1b or ACM), CF NetCDF, GeoTIFF, or directories of them."),
    ],
    mask_path: Annotated[
        Path | None, create_option("The .nc or .tif mask; for several scenes, a directory.", "--out", panel=_OUTPUT)
    ] = None,
    mask_format: Annotated[
        Literal["nc", "tif"] | None,
        create_option("The format of the masks in a directory; nc by default.", "--format", panel=_OUTPUT),
    ] = None,
    png_path: Annotated[
        Path | None, create_option("The quick look; for several scenes, a directory.", "--png", panel=_OUTPUT)
    ] = None,
    mp4_path: Annotated[
        Path | None,
        create_option("A loop of all quick looks, in order of time.", "--mp4", panel=_OUTPUT, metavar="FILE"),
    ] = None,
    csv_path: Annotated[
        Path | None,
        create_option("A time series with one row per scan and site.", "--csv", panel=_OUTPUT, metavar="FILE"),
    ] = None,
    as_json: shared.Json = False,
    locations: Annotated[
        list[str] | None,
        create_option("Measure the cover around this site; repeatable.", "--at", panel=_REGION, metavar="LAT,LON"),
    ] = None,
    sites_path: Annotated[
        Path | None,
        create_option("A CSV of sites: name, latitude, longitude.", "--sites", panel=_REGION, metavar="FILE"),
    ] = None,
    radius_km: Annotated[
        float, create_option("The radius around each site, in km.", "--radius", panel=_REGION, min=0, max=2000)
    ] = 25.0,
    bbox_text: Annotated[
        str | None,
        create_option("Crop the result to this box, in degrees.", "--bbox", panel=_REGION, metavar="W,S,E,N"),
    ] = None,
    temperature_path: Annotated[
        Path | None,
        create_option(
            "A gridded surface or air temperature, such as ERA5's.",
            "--surface-temperature",
            panel=_METHOD,
            metavar="FILE",
        ),
    ] = None,
    time_text: Annotated[
        str | None, create_option("The UTC time of files that state none.", "--time", panel=_METHOD, metavar="TIME")
    ] = None,
    model_directory: Annotated[
        Path | None,
        create_option(
            "A model from `goes train`, in place of the physical tests.", "--model", panel=_METHOD, metavar="DIR"
        ),
    ] = None,
    device: shared.Device = "cpu",
    camera: shared.CameraFile = None,
) -> None:
    """Compute cloud masks, and the cloud cover at sites. No training is needed.

    For example: skygauge goes mask scene.nc --out mask.nc --png mask.png
    """
    from skygauge.goes.api import analyze_satellite_files
    from skygauge.goes.regions import Site, read_sites

    sites = [Site(*pair) for text in locations or [] if (pair := shared.parse_float_pair(text, "--at"))]
    if sites_path:
        sites += read_sites(sites_path)
    if camera and not sites:
        from skygauge.pipeline.camera_file import read_camera_file

        location = read_camera_file(camera).location
        sites = [Site(*location)] if location else []
    records = analyze_satellite_files(
        files,
        sites=sites,
        radius_km=radius_km,
        bbox=_parse_bbox(bbox_text),
        surface_temperature=temperature_path,
        time=goes_study.parse_utc_time(time_text, "--time") if time_text else None,
        model=model_directory,
        device=device,
        out=mask_path,
        mask_format=mask_format,
        png=png_path,
        mp4=mp4_path,
        csv=csv_path,
    )
    errors = []
    record_count = 0
    for record in records:
        record_count += 1
        if record.status == "error":
            errors.append(f"{record.source}: {record.message}")
        if as_json:
            print_json(asdict(record))
        elif record.status == "ok" and not csv_path:
            print(escape_control_characters(_format_record(record, radius_km)))
    if csv_path:
        print_message(f"Wrote {record_count} rows to {csv_path}.")
    exit_on_errors(dict.fromkeys(errors))


def _parse_bbox(text: str | None) -> tuple[float, float, float, float] | None:
    if text is None:
        return None
    numbers = shared.parse_float_list(text.replace("\N{MINUS SIGN}", "-"), "--bbox") or ()
    if len(numbers) != 4:
        raise UsageError(f"--bbox must be four numbers WEST,SOUTH,EAST,NORTH, got {text!r}.")
    west, south, east, north = numbers
    return west, south, east, north


def _format_record(record: SceneRecord, radius_km: float) -> str:
    parts = [record.time] if record.time else []
    if record.cloud_fraction is not None:
        parts.append(f"{record.cloud_fraction:.1%} cloud")
    if record.cloud_cover_at is not None:
        site = record.site or f"{record.latitude:g}, {record.longitude:g}"
        parts.append(f"{record.cloud_cover_at:.1%} within {radius_km:g} km of {site}")
    return f"{record.source}: {', '.join(parts)}. {record.message or ''}".strip()


app.add_typer(goes_study.app)
