"""Options that several commands share. Commands import their implementation lazily, to start fast."""

import math
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from skygauge.core import record
from skygauge.core.errors import UsageError


def create_option(text: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    """Return a Typer option with the help `text`."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def create_argument(text: str, **settings: Any) -> Any:
    """Return a Typer argument with the help `text`."""
    return typer.Argument(help=text, show_default=False, **settings)


Paths = Annotated[list[str], create_argument("Photos, videos and directories.")]
Datasets = Annotated[list[Path], create_argument("Labelled data sets: directories with an index.csv.")]
Json = Annotated[bool, create_option("Print one JSON object per line.", "--json", panel="Output")]
Masks = Annotated[
    Path | None, create_option("Write each frame's mask here, as PNG.", "--masks", panel="Output", metavar="DIR")
]
MaskFormat = Annotated[
    record.MaskFormat,
    create_option(
        "labels is a palette of 0, 1 and 2; sky and cloud are 0 or 255; alpha is the sky's matte.",
        "--mask-format",
        panel="Output",
    ),
]
Overlays = Annotated[
    Path | None,
    create_option("Write each photo's or video's overlay here.", "--overlays", panel="Output", metavar="DIR"),
]
Model = Annotated[
    Path | None, create_option("The shipped model (default), or a model directory.", "--model", metavar="fast|DIR")
]
Device = Annotated[str, create_option("cpu, or cuda for ONNX Runtime's GPU provider.", "--device")]
CameraFile = Annotated[
    Path | None,
    create_option(
        "The camera's TOML file: lens, location, time zone and mask.", "--camera", panel="Camera", metavar="FILE"
    ),
]
Mask = Annotated[
    Path | None, create_option("The region of interest; white counts.", "--mask", panel="Camera", metavar="FILE")
]
LensName = Annotated[str | None, create_option("fisheye, equirect or pinhole.", "--lens", panel="Camera")]
Fov = Annotated[
    float | None, create_option("The lens's field of view across the frame, in degrees.", "--fov", panel="Camera")
]
Heading = Annotated[
    float | None, create_option("The azimuth that a pinhole or panorama faces.", "--heading", panel="Camera")
]
Tilt = Annotated[float | None, create_option("A pinhole's degrees above the horizon.", "--tilt", panel="Camera")]
Sun = Annotated[
    str | None,
    create_option(
        "The sun's position in degrees, instead of the computed one.",
        "--sun",
        panel="Camera",
        metavar="AZIMUTH,ELEVATION",
    ),
]
Cuts = Annotated[
    str | None,
    create_option("The covers up to which a sky is clear and from which it is overcast.", "--cuts", metavar="0.1,0.9"),
]
Every = Annotated[
    float,
    create_option(
        "The step between samples, on a video's own clock; 0 takes every frame.",
        "--every",
        panel="Motion",
        metavar="SECONDS",
    ),
]
Interval = Annotated[
    float | None,
    create_option("The real time between a time-lapse's frames.", "--interval", panel="Motion", metavar="SECONDS"),
]
Series = Annotated[
    bool,
    create_option("The photos are one camera's series, so measure motion between them.", "--sequence", panel="Motion"),
]
CloudHeight = Annotated[
    float | None,
    create_option(
        "The clouds' height, which gives the wind in m/s.", "--cloud-height", panel="Motion", metavar="METRES"
    ),
]
Forecast = Annotated[
    str | None,
    create_option(
        "Forecast cover and sun occlusion at these lead times.",
        "--forecast",
        panel="Motion",
        metavar="MINUTES[,MINUTES]",
    ),
]
Exclude = Annotated[
    list[str] | None,
    create_option("Skip files and directories that match this pattern; repeatable.", "--exclude", metavar="GLOB"),
]
Scheduler = Annotated[
    str | None, create_option("Run on the Dask cluster at this address.", "--scheduler", metavar="ADDRESS")
]
Splits = Annotated[
    list[str] | None,
    create_option(
        "train, val, test or all; may be repeated. By default test, or all rows if none is marked so.", "--split"
    ),
]
Credits = Annotated[
    Path | None,
    create_option("A CSV with dataset, authors and licence, for the model's card.", "--credits", metavar="FILE"),
]

_RECIPE = "Recipe (each overrides the recipe's value)"
_RUN = "Run"
Epochs = Annotated[int | None, create_option("Passes over the data.", "--epochs", "-e", panel=_RECIPE, min=1)]
EpochSize = Annotated[int | None, create_option("Samples drawn in an epoch.", "--epoch-size", panel=_RECIPE, min=1)]
BatchSize = Annotated[int | None, create_option("Samples in a step.", "--batch-size", "-b", panel=_RECIPE, min=1)]
LearningRate = Annotated[float | None, create_option("AdamW's learning rate.", "--learning-rate", panel=_RECIPE, min=0)]
WeightDecay = Annotated[float | None, create_option("AdamW's weight decay.", "--weight-decay", panel=_RECIPE, min=0)]
Dropout = Annotated[float | None, create_option("A dropout rate.", panel=_RECIPE, min=0, max=0.95)]
ValidationSteps = Annotated[
    int | None, create_option("Steps between validations.", "--validation-steps", panel=_RECIPE, min=1)
]
Seed = Annotated[int | None, create_option("The random seed.", "--seed", panel=_RECIPE, min=0)]
Workers = Annotated[int, create_option("Processes that prepare samples.", "--workers", "-w", panel=_RUN, min=0)]
Accelerator = Annotated[str, create_option("auto, cpu, gpu or tpu.", "--accelerator", panel=_RUN)]
Devices = Annotated[int, create_option("The number of devices; -1 is all.", "--devices", panel=_RUN)]
Precision = Annotated[str, create_option("32, 16 or bf16.", "--precision", panel=_RUN)]
TopK = Annotated[int, create_option("The number of best checkpoints to keep.", "--top-k", panel=_RUN, min=1)]
Project = Annotated[str, create_option("The project's name in Weights & Biases.", "--project", panel=_RUN)]
RunName = Annotated[
    str | None, create_option("The run's name, in its directory and in Weights & Biases.", "--run-name", panel=_RUN)
]
Wandb = Annotated[bool, create_option("Log to Weights & Biases as well as to CSV.", "--wandb", panel=_RUN)]


def parse_float_pair(text: str | None, name: str) -> tuple[float, float] | None:
    """Parse two numbers such as 180,35. `name` is the option named in the error message."""
    if text is None:
        return None
    try:
        first, second = map(
            float, re.split(r"\s*[,;]\s*|\s+", text.replace("\N{MINUS SIGN}", "-").replace("°", "").strip())
        )
        if math.isfinite(first + second):
            return first, second
    except ValueError:
        pass
    raise UsageError(f"{name} must be two comma-separated numbers with decimal points, got '{text}'.")


def parse_float_list(text: str | None, name: str) -> tuple[float, ...] | None:
    """Parse comma-separated numbers such as 1,5,15. `name` is the option named in the error message."""
    if text is None:
        return None
    try:
        return tuple(float(part) for part in re.split(r"[,;\s]+", text.strip(" ,;")))
    except ValueError:
        raise UsageError(f"{name} must be comma-separated numbers, got {text!r}.") from None


def parse_name_list(text: str) -> tuple[str, ...]:
    """Parse a list such as a,b,c into distinct lower-case names."""
    return tuple(dict.fromkeys(re.findall(r"[\w-]+", text.casefold())))


def parse_duration(text: str) -> timedelta:
    """Parse a duration such as 10m, 1h or 2d."""
    if (
        match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)\s*(s|sec|m|min|h|hours?|d|days?)", text.strip().casefold())
    ) is None:
        raise UsageError(f"--step must be a number followed by s, m, h or d, such as 10m, got '{text}'.")
    return timedelta(seconds=float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[match[2][0]])


def parse_lens_options(kind: str | None, **values: float | None) -> Any:
    """Return the lens that --lens, --fov, --heading and --tilt describe, or None."""
    from skygauge.pipeline.camera_file import make_lens

    given = {name: value for name, value in values.items() if value is not None}
    if kind is None and given:
        raise UsageError(f"--{next(iter(given))} requires --lens.")
    return None if kind is None else make_lens(kind, given)
