"""skygauge cie"""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import escape_control_characters, exit_on_errors, print_json
from skygauge.core.errors import UsageError, require_extras

if TYPE_CHECKING:
    from skygauge.pipeline.daylight_batch import DaylightResult


def _create_output_option(text: str, name: str, metavar: str) -> Any:
    return create_option(text, name, panel="Output", metavar=metavar)


def run_cie(
    images: Annotated[list[str], create_argument("HDR files, photos (for an approximate type) and directories.")],
    as_json: shared.Json = False,
    csv: Annotated[Path | None, _create_output_option("Write one row per image.", "--csv", "FILE")] = None,
    patches: Annotated[
        Path | None, _create_output_option("Write each image's 145 patch luminances as CSV.", "--patches", "FILE")
    ] = None,
    false_color: Annotated[
        Path | None, _create_output_option("Write each image's luminance map here, as PNG.", "--false-color", "DIR")
    ] = None,
    radiance: Annotated[
        Path | None, _create_output_option("Write each fitted sky here, as a Radiance scene.", "--radiance", "DIR")
    ] = None,
    plot: Annotated[
        Path | None,
        _create_output_option("Plot one image's measured and fitted patches, as PNG or SVG.", "--plot", "FILE"),
    ] = None,
    calibration: Annotated[
        float | None,
        create_option(
            "The luminance in cd/m² of an HDR pixel value of 1; by default from a Radiance header.",
            panel="Camera",
            metavar="FACTOR",
        ),
    ] = None,
    exclude: shared.Exclude = None,
    model: shared.Model = None,
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
    lens: shared.LensName = None,
    fov: shared.Fov = None,
    heading: shared.Heading = None,
    tilt: shared.Tilt = None,
    sun: shared.Sun = None,
) -> None:
    """Find the CIE standard sky type, the sun, the sky view factor and the luminance of sky captures.

    For example: skygauge cie captures --lens fisheye --csv skies.csv
    """
    from skygauge.core.progress import track_progress
    from skygauge.pipeline.daylight_batch import analyze_daylight
    from skygauge.pipeline.daylight_exports import export_daylight

    results = analyze_daylight(
        images,
        calibration=calibration,
        exclude=exclude or (),
        model=model,
        mask=mask,
        camera=camera,
        lens=shared.parse_lens_options(lens, fov=fov, heading=heading, tilt=tilt),
        sun=shared.parse_float_pair(sun, "--sun"),
    )
    if plot:
        require_extras("views")
        from skygauge.plotting.cie import plot_cie_fit
        from skygauge.plotting.figures import check_figure_path, save_figure

        check_figure_path(plot)
        first_results = list(islice(results, 2))
        if len(first_results) > 1:
            raise UsageError("--plot takes one image, got several. For a batch, use --false-color DIR.")
        results = iter(first_results)
    error_messages = []
    result = None
    exported = export_daylight(results, csv=csv, patches=patches, false_color=false_color, radiance=radiance)
    for result in track_progress(exported, "Fitting"):
        if as_json:
            print_json(result.to_dict())
        elif result.sky.status != "error":
            print(escape_control_characters(_format_result(result)), flush=True)
        if result.sky.status == "error":
            error_messages.append(f"{result.sky.source}: {result.sky.message}")
        if plot and result.sky.cie_fit:
            figure = plot_cie_fit(result.sky.cie_fit, result.sun, is_accepted=result.sky.cie_type is not None)
            save_figure(figure, plot)
    if result is None:
        error_messages.append(f"No image was found in: {', '.join(images)}")
    exit_on_errors(error_messages)


def _format_result(result: DaylightResult) -> str:
    sky = result.sky
    parts = ["no type"]
    if sky.cie_type is not None:
        parts = [
            f"type {sky.cie_type} ({result.cie_group}{', approximate' if sky.cie_approximate else ''})",
            f"residual {result.cie_residual:.3f}",
            f"runner-up {result.cie_runner_up} at {result.cie_runner_up_residual:.3f}",
            f"{result.dome_seen:.0%} of the dome seen",
        ]
    if result.sun_source in ("disc", "fit"):
        parts.append(
            f"sun {'found' if result.sun_source == 'disc' else 'fitted'} at {sky.sun_azimuth},{sky.sun_elevation}"
        )
    if sky.sky_view_factor is not None:
        parts.append(f"sky view factor {sky.sky_view_factor:.3f}")
    if result.zenith_luminance_cd_m2 is not None:
        parts.append(f"zenith {result.zenith_luminance_cd_m2:g} cd/m²")
    if result.diffuse_illuminance_lux is not None:
        parts.append(f"diffuse {result.diffuse_illuminance_lux:g} lux")
    return f"{sky.source}: {', '.join(parts)}. {sky.message or ''}".strip()
