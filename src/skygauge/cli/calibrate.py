"""skygauge calibrate"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import print_message
from skygauge.core.errors import EXTRAS, UsageError, require_extras


def run_calibrate(
    frames: Annotated[list[str], create_argument("Photos of one fisheye camera with capture times, or directories.")],
    latitude: Annotated[float, create_option("Degrees north.", "--latitude", metavar="DEG")],
    longitude: Annotated[float, create_option("Degrees east.", "--longitude", metavar="DEG")],
    output_path: Annotated[Path, create_option("The camera file to write.", "--out", metavar="FILE")] = Path(
        "camera.toml"
    ),
    timezone: Annotated[
        str | None, create_option("The zone of capture times that have none; fitted by default.", "--timezone")
    ] = None,
    plot_path: Annotated[
        Path | None,
        create_option("The plot of the fit, PNG or SVG; by default beside --out.", "--plot", metavar="FILE"),
    ] = None,
    overwrite: Annotated[bool, create_option("Replace the camera file if it exists.", "--overwrite")] = False,
) -> None:
    """Fit a fisheye's circle, north, projection and clock to the sun's track, and write a camera file."""
    from skygauge.pipeline import calibration
    from skygauge.pipeline.camera_file import format_camera_file

    if output_path.suffix.casefold() != ".toml":
        raise UsageError(f"--out must end in .toml, got {output_path}.")
    calibration.check_output_path(output_path, overwrite=overwrite)
    if plot_path is None and all(map(find_spec, EXTRAS["views"])):
        plot_path = output_path.with_suffix(".png")
    if plot_path is not None:
        require_extras("views")
        from skygauge.plotting.calibration import plot_calibration
        from skygauge.plotting.figures import check_figure_path, save_figure

        check_figure_path(plot_path)
    result = calibration.calibrate(frames, latitude=latitude, longitude=longitude, timezone=timezone)
    result.save(output_path, overwrite=overwrite)
    print(format_camera_file(result.camera), end="")
    print_message(
        f"Wrote {output_path}. The sun was found in {len(result.times)} of {result.frame_count} frames. "
        f"The median error on frames left out is {result.median_error_deg:.2f} degrees."
    )
    if result.message:
        print_message(f"Warning: {result.message}")
    if plot_path is None:
        print_message('A plot of the fit needs the views extra: pip install "skygauge[views]"')
    else:
        save_figure(plot_calibration(result), plot_path)
        print_message(f"Wrote {plot_path}.")
