"""Shared style, output files and HTML templates of all plots and pages."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skygauge.core.errors import UsageError
from skygauge.core.files import atomic_write_path, check_replaceable
from skygauge.media.discovery import read_output_signature
from skygauge.media.frame import OUTPUT_SIGNATURE

CONDITION_COLORS = ("#2f7fe0", "#f0a030", "#5d6673")  # in the order of core.record.CONDITIONS
INK = "#33404f"

# Pages that releases up to 0.4.0 stored have no signature, and start with these lines of the base template.
_UNSIGNED_PAGE_LINES = (
    b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">""",
    b"body { margin: 0; background: #f1f4f8; color: #1d2733;",
)
_PAGE_HEADER_BYTES = 4096
_LOADERS = [jinja2.PackageLoader(f"skygauge.{package}") for package in ("plotting", "atlas", "report")]
_TEMPLATES = jinja2.Environment(loader=jinja2.ChoiceLoader(_LOADERS), autoescape=True, trim_blocks=True)
_TEMPLATES.globals["output_signature"] = OUTPUT_SIGNATURE


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` by `height` inches that needs no display."""
    return Figure((width, height), dpi=130, layout="constrained")


def style_axes(axes: Axes) -> Any:
    """Remove the top and right spines of `axes`, apply the shared colours, and return `axes`."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c5ccd6")
    axes.tick_params(colors=INK, labelsize=9, length=3)
    return axes


def check_figure_path(path: Path, suffixes: tuple[str, ...] = (".png", ".svg")) -> None:
    """Check that a figure or page may be written to `path`.

    Parameters
    ----------
    path : Path
        The output file.
    suffixes : tuple of str, default (".png", ".svg")
        The permitted suffixes, in lower case.

    Raises
    ------
    UsageError
        If `path` has another suffix, or is an existing file that skygauge did not write.
    """
    if path.suffix.casefold() not in suffixes:
        raise UsageError(f"The output file must end in one of {', '.join(suffixes)}, got {path}.")
    check_replaceable(path, _is_own_output, UsageError)


def _is_own_output(path: Path) -> bool:
    if read_output_signature(path):
        return True
    with path.open("rb") as file:
        header = file.read(_PAGE_HEADER_BYTES)
    return all(line in header for line in _UNSIGNED_PAGE_LINES)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically as PNG or SVG, according to the suffix of `path`, with the output signature."""
    file_format = path.suffix.casefold().removeprefix(".")
    signature_key = "Software" if file_format == "png" else "Creator"
    with atomic_write_path(path) as temporary_path:
        figure.savefig(temporary_path, format=file_format, metadata={signature_key: OUTPUT_SIGNATURE})


def encode_figure_url(figure: Figure) -> str:
    """Return `figure` as a PNG data URL."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render_template(template: str, **values: Any) -> str:
    """Render the Jinja template named `template`. All `values` are HTML-escaped."""
    return _TEMPLATES.get_template(template).render(**values)
