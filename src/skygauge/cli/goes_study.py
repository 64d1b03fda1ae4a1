"""skygauge goes fetch, index, match, patches, train, evaluate and run"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import exit_on_errors, print_json, print_message, print_rows
from skygauge.core.errors import UsageError
from skygauge.goes.study.defaults import DEFAULT_MIN_VALID, DEFAULT_PATCH_SIZE, DEFAULT_STRIDE, PUBLISHED_MODELS

if TYPE_CHECKING:
    from skygauge.goes.study.matching import Match
    from skygauge.goes.study.workspace import Study

app = typer.Typer()

_FETCH = "What to fetch"
StudyDirectory = Annotated[Path, create_option("The study's directory.", "--study", metavar="DIR")]
Step = Annotated[
    str, create_option("The time between scenes. 25h samples every hour of the day.", "--step", panel=_FETCH)
]
Sector = Annotated[str, create_option("conus, full, meso1 or meso2.", "--sector", panel=_FETCH)]
Satellite = Annotated[str, create_option("east or west, resolved by date; or 16 to 19.", "--satellite", panel=_FETCH)]
Product = Annotated[str, create_option("cmip, mcmip or rad.", "--product", panel=_FETCH)]
Lightning = Annotated[
    bool, create_option("Also fetch the GLM files within five minutes of each scene.", "--lightning", panel=_FETCH)
]
Endpoint = Annotated[
    str | None, create_option("Another S3 server that has NOAA's buckets.", "--endpoint", panel=_FETCH, metavar="URL")
]
Storms = Annotated[Path | None, create_option("IBTrACS tracks, as CSV or NetCDF.", "--storms", metavar="FILE")]
Models = Annotated[str, create_option("Among baseline, a, b, c, d, cnn and unet.", "--models")]
Classes = Annotated[
    Literal["cloud", "storm"], create_option("storm adds thunderstorm and tropical cyclone.", "--classes")
]
SplitBy = Annotated[
    Literal["scene", "day", "month", "satellite"], create_option("The unit that is never in two splits.", "--split-by")
]
Stride = Annotated[int, create_option("Pixels between patches.", "--stride")]
MinValid = Annotated[float, create_option("The fraction of a patch that must be valid.", "--min-valid")]
_START_HELP = "The first day or time, in UTC."
_END_HELP = "The last day, or the time to stop at."
_DEFAULT_STUDY = Path("goes-study")
_DEFAULT_MODELS = ",".join(PUBLISHED_MODELS)
_MAX_PRINTED_REASONS = 20


def parse_utc_time(text: str, option: str, *, is_end: bool = False) -> datetime:
    """Parse an ISO 8601 date or time, by default in UTC. With `is_end`, a date means the end of that day."""
    from skygauge.goes.time_axis import convert_to_utc

    normalized = text.strip().replace("/", "-").upper()
    try:
        time = convert_to_utc(datetime.fromisoformat(normalized))
    except ValueError as error:
        raise UsageError(f"{option} must be year first, as 2025-06-01 or 2025-06-01T18:00, got {text!r}.") from error
    is_date = len(normalized) <= len("2025-06-01")
    return time + timedelta(days=1) if is_end and is_date else time


def _download(start: str, end: str, step: str, directory: Path, workers: int = 8, **selection: Any) -> list[str]:
    from skygauge.goes.study.download import DownloadRequest, download_scenes

    request = DownloadRequest(
        start=parse_utc_time(start, "--start"),
        end=parse_utc_time(end, "--end", is_end=True),
        step=shared.parse_duration(step),
        **selection,
    )
    results = list(download_scenes(request, directory, workers=workers))
    for result in results:
        if not result.files and not result.error:
            print_message(f"{result.time:%Y-%m-%d %H:%M}: NOAA has no such scene.")
    file_count = sum(len(result.files) for result in results)
    print_message(
        f"{file_count} files are in {directory}, {sum(result.download_count for result in results)} of them new."
    )
    errors = [f"{result.time:%Y-%m-%d %H:%M}: {result.error}" for result in results if result.error]
    return errors if errors or file_count else ["Nothing was found for this range."]


def _format_errors(errors: Mapping[str, str]) -> list[str]:
    return [f"{name}: {error}" for name, error in errors.items()]


def _update_index(study: Study, sources: Iterable[Path]) -> list[str]:
    entries = study.update_index(sources)
    print_message(f"{len(entries)} files are indexed in {study.directory / 'index.csv'}.")
    return _format_errors({entry.path: entry.error for entry in entries if entry.error})


def _update_matches(study: Study, storms_path: Path | None) -> tuple[list[Match], dict[str, str]]:
    matches, reasons = study.update_matches(storms_path)
    print_message(
        f"{len(matches)} pairs are in {study.directory / 'matches.csv'}; "
        f"unmatched.csv says why {len(reasons)} files are unpaired."
    )
    return matches, reasons


def _print_evaluation(study: Study, directories: Sequence[Path], as_json: bool) -> list[str]:
    from skygauge.goes.study.evaluation import evaluate_models
    from skygauge.goes.study.reports import METRIC_COLUMNS

    rows, errors = evaluate_models(study, directories)
    print_rows(
        (row for row in rows if row["samples"]), {name: name.replace("_", " ") for name in METRIC_COLUMNS}, as_json
    )
    print_message(f"The reports are in {study.directory / 'reports'}.")
    return _format_errors(errors)


@app.command("fetch")
def fetch_scenes(
    start: Annotated[str, create_option(_START_HELP, "--start")],
    end: Annotated[str, create_option(_END_HELP, "--end")],
    output_directory: Annotated[
        Path, create_option("The directory to download to.", "--out", metavar="DIR")
    ] = _DEFAULT_STUDY / "raw",
    step: Step = "1h",
    sector: Sector = "conus",
    satellite: Satellite = "east",
    product: Product = "cmip",
    band: Annotated[int, create_option("The ABI band.", "--band", panel=_FETCH)] = 13,
    lightning: Lightning = False,
    endpoint: Endpoint = None,
    workers: Annotated[int, create_option("Concurrent downloads.", "--workers", min=1)] = 8,
) -> None:
    """Download imagery and masks from NOAA's public buckets. Repeating the command resumes it."""
    selection = {"sector": sector, "satellite": satellite, "product": product, "band": band, "lightning": lightning}
    exit_on_errors(_download(start, end, step, output_directory, workers, endpoint=endpoint, **selection))


@app.command("index")
def index_sources(
    sources: Annotated[list[Path], create_argument("Files, directories, or .txt listings of NOAA names.")],
    study_directory: StudyDirectory = _DEFAULT_STUDY,
) -> None:
    """List each file's product and scan, whatever its name."""
    from skygauge.goes.study.workspace import Study

    exit_on_errors(_update_index(Study(study_directory), sources))


@app.command("match")
def match_files(
    study_directory: StudyDirectory = _DEFAULT_STUDY, storms_path: Storms = None, as_json: shared.Json = False
) -> None:
    """Pair imagery with masks, check each pair, and attach lightning and storms."""
    from skygauge.goes.study.workspace import Study

    matches, reasons = _update_matches(Study(study_directory), storms_path)
    if as_json:
        for match in matches:
            print_json(match.to_dict())
        for path, reason in reasons.items():
            print_json({"path": path, "reason": reason})
    else:
        for line in _format_errors(reasons)[:_MAX_PRINTED_REASONS]:
            print_message(line)


@app.command("patches")
def extract_study_patches(
    study_directory: StudyDirectory = _DEFAULT_STUDY,
    size: Annotated[int, create_option("A patch's side in pixels.", "--size")] = DEFAULT_PATCH_SIZE,
    stride: Stride = DEFAULT_STRIDE,
    min_valid: MinValid = DEFAULT_MIN_VALID,
    classes: Classes = "cloud",
    csv_path: Annotated[
        Path | None, create_option("Also write every patch's statistics and labels here.", "--csv", metavar="FILE")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Extract labelled patches from the pairs, and count them under both label rules."""
    from skygauge.goes.study.patch_dataset import PatchConfig, count_patches, write_patch_table
    from skygauge.goes.study.workspace import Study

    config = PatchConfig(size, stride, min_valid)
    matches, errors = Study(study_directory).update_patches(config)
    counts = count_patches(study_directory, matches, config, classes)
    print_rows(counts, {name: name for name in counts[0]}, as_json)
    if csv_path:
        write_patch_table(csv_path, study_directory, matches, config, classes)
    exit_on_errors(_format_errors(errors))


@app.command("train")
def train_study_models(
    study_directory: StudyDirectory = _DEFAULT_STUDY,
    models: Models = _DEFAULT_MODELS,
    classes: Classes = "cloud",
    split_by: SplitBy = "scene",
    size: Annotated[
        int | None, create_option("A patch's side, in place of each model's published one.", "--size")
    ] = None,
    stride: Stride = DEFAULT_STRIDE,
    min_valid: MinValid = DEFAULT_MIN_VALID,
    epochs: shared.Epochs = None,
    epoch_size: shared.EpochSize = None,
    batch_size: shared.BatchSize = None,
    learning_rate: shared.LearningRate = None,
    weight_decay: shared.WeightDecay = None,
    head_dropout: shared.Dropout = None,
    decoder_dropout: shared.Dropout = None,
    validation_steps: shared.ValidationSteps = None,
    seed: shared.Seed = None,
    workers: shared.Workers = 0,
    accelerator: shared.Accelerator = "auto",
    devices: shared.Devices = 1,
    precision: shared.Precision = "32",
    top_k: shared.TopK = 3,
    project: shared.Project = "skygauge",
    run_name: shared.RunName = None,
    wandb: shared.Wandb = False,
) -> None:
    """Train the logistic baseline, its variants A to D, the CNN or a U-Net."""
    from skygauge.goes.study.training import train_models
    from skygauge.goes.study.variants import TrainingPlan
    from skygauge.goes.study.workspace import Study
    from skygauge.training.recipes import TrainerConfig

    plan = TrainingPlan(
        models=shared.parse_name_list(models),
        classes=classes,
        split_by=split_by,
        patch_size=size,
        stride=stride,
        min_valid=min_valid,
        recipe_overrides={  # the order of the keys is part of the stored fingerprint
            "epochs": epochs,
            "epoch_size": epoch_size,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "weight_decay": weight_decay,
            "head_dropout": head_dropout,
            "decoder_dropout": decoder_dropout,
            "validation_steps": validation_steps,
            "seed": seed,
        },
        trainer_config=TrainerConfig(
            workers=workers,
            accelerator=accelerator,
            devices=devices,
            precision=precision,
            top_k=top_k,
            project=project,
            run_name=run_name,
            wandb=wandb,
        ),
    )
    directories, errors = train_models(Study(study_directory), plan)
    print_message(f"The models are in: {', '.join(map(str, directories.values()))}")
    exit_on_errors(_format_errors(errors))


@app.command("evaluate")
def evaluate_study_models(
    study_directory: StudyDirectory = _DEFAULT_STUDY,
    model_directories: Annotated[
        list[Path] | None,
        create_option("A model to score, in place of the study's own; repeatable.", "--model", metavar="DIR"),
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Score the models and the physical method on held-out scenes, and draw their confusion matrices."""
    from skygauge.goes.study.workspace import Study

    exit_on_errors(_print_evaluation(Study(study_directory), model_directories or [], as_json))


@app.command("run")
def run_study(
    sources: Annotated[list[Path] | None, create_argument("Directories of files; or give --start and --end.")] = None,
    study_directory: StudyDirectory = _DEFAULT_STUDY,
    start: Annotated[str | None, create_option(_START_HELP, "--start", panel=_FETCH)] = None,
    end: Annotated[str | None, create_option(_END_HELP, "--end", panel=_FETCH)] = None,
    step: Step = "1h",
    sector: Sector = "conus",
    satellite: Satellite = "east",
    product: Product = "cmip",
    lightning: Lightning = False,
    endpoint: Endpoint = None,
    storms_path: Storms = None,
    models: Models = _DEFAULT_MODELS,
    classes: Classes = "cloud",
    split_by: SplitBy = "scene",
    epochs: shared.Epochs = None,
    batch_size: shared.BatchSize = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Run the whole study: fetch, index, match, patches, train and evaluate. Finished steps are skipped."""
    from skygauge.core.cluster import connect_cluster
    from skygauge.goes.study.training import train_models
    from skygauge.goes.study.variants import TrainingPlan
    from skygauge.goes.study.workspace import Study

    if bool(start) != bool(end) or not (sources or start):
        raise UsageError("Give a directory of files, or both --start and --end.")
    plan = TrainingPlan(
        models=shared.parse_name_list(models),
        classes=classes,
        split_by=split_by,
        recipe_overrides={"epochs": epochs, "batch_size": batch_size},
    )
    sources = list(sources or [])
    errors = []
    with connect_cluster(scheduler) as cluster:
        if start and end:
            sources.append(study_directory / "raw")
            selection = {"sector": sector, "satellite": satellite, "product": product, "endpoint": endpoint}
            errors += _download(
                start, end, step, sources[-1], 8, lightning=lightning or classes == "storm", **selection
            )
        study = Study(study_directory, cluster)
        errors += _update_index(study, sources)
        _update_matches(study, storms_path)
        directories, training_errors = train_models(study, plan)
        errors += _format_errors(training_errors)
        errors += _print_evaluation(study, list(directories.values()), as_json)
    exit_on_errors(dict.fromkeys(errors))
