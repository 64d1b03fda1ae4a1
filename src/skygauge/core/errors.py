"""The exceptions whose messages are addressed to users."""

from importlib.util import find_spec
from pathlib import Path

# One or two modules that only this extra brings.
EXTRAS = {
    "patches": ("sklearn", "skl2onnx"),
    "views": ("matplotlib", "umap", "jinja2"),
    "goes": ("netCDF4", "pyproj", "rasterio", "s3fs", "sklearn", "xarray"),
    "serve": ("fastapi", "uvicorn", "paho", "httpx", "prometheus_client"),
    "dask": ("distributed",),
    "prompt": ("torch", "transformers"),
    "train": ("torch", "lightning", "timm", "onnx"),
    "parquet": ("pyarrow",),
    "astro": ("astropy", "rawpy", "pillow_jxl", "imagecodecs"),
    "pandas": ("pandas",),
}


class SkygaugeError(Exception):
    """The base class of errors that the user can correct."""


class InputError(SkygaugeError):
    """An input file cannot be used. A batch stores an error record and continues."""


class TooLargeError(InputError):
    """An input exceeds a documented limit."""


class UsageError(SkygaugeError, ValueError):
    """An option or setting is invalid, so no work can start."""


def require_extras(*extras: str) -> None:
    """Raise a `UsageError` that names the install command, unless these extras are installed."""
    missing = [extra for extra in extras if not all(map(find_spec, EXTRAS[extra]))]
    if missing:
        names = ",".join(missing)
        raise UsageError(f'This requires the {names} extra. Install it with: pip install "skygauge[{names}]"')


def check_format_version(path: Path, found: int, known: int, error: type[SkygaugeError] = UsageError) -> None:
    """Raise `error` if the format version `found` is newer than `known`."""
    if found > known:
        raise error(f"{path} has format version {found}, expected at most {known}. Upgrade skygauge to use it.")


def format_exception_message(error: BaseException) -> str:
    """Return an exception's message on one line, without the errno prefix."""
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(message.split())
