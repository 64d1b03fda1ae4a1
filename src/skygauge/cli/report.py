"""skygauge report"""

from pathlib import Path
from typing import Annotated

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import print_message
from skygauge.core.errors import require_extras


def run_report(
    directory: Annotated[Path, create_argument("A results directory, from analyze --out or watch.")],
    page_path: Annotated[
        Path | None,
        create_option("The page to write; by default report.html in that directory.", "--out", metavar="FILE"),
    ] = None,
    title: Annotated[
        str | None, create_option("The page's heading; by default the camera's or the directory's name.", "--title")
    ] = None,
    model: shared.Model = None,
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
) -> None:
    """Write one offline page: each camera's cover, nights with keograms, days, wind and samples."""
    require_extras("views")
    from skygauge.report.page import write_report

    print_message(f"Wrote {write_report(directory, page_path, title=title, model=model, camera=camera, mask=mask)}.")
