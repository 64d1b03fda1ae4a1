"""skygauge patches"""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import RecordPrinter, exit_on_errors, print_json, print_message, print_report, print_rows
from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.core.errors import UsageError, require_extras

if TYPE_CHECKING:
    from skygauge.drawing.overlay import Color
    from skygauge.patches.grid import PatchSettings

app = typer.Typer(help="APEX, a patch classifier that trains in seconds and works at full resolution.")

DEFAULT_PATCHES_PER_PHOTO = 2000
PatchModel = Annotated[
    Path | None, create_option("A patch model's directory; by default the shipped model.", "--model", metavar="DIR")
]
PatchSize = Annotated[
    int | None, create_option("The side of a patch in pixels; by default the model's, or 64.", "--patch-size", min=2)
]
Stride = Annotated[
    int | None, create_option("The distance between patches in pixels; by default their size.", "--stride", min=2)
]
Blur = Annotated[int, create_option("The kernel size of a median filter, stored in the model; APEX uses 9.", "--blur")]
MaxSide = Annotated[
    int | None, create_option("Downscale photos to this longer side; stored in the model.", "--max-side", min=16)
]
PerPhoto = Annotated[
    int, create_option("The maximum number of patches per class from one training photo.", "--per-photo", min=1)
]
Light = Annotated[
    Literal["day", "twilight", "night"] | None, create_option("The light of rows that state none.", "--light")
]


def _create_patch_settings(
    patch_size: int | None, stride: int | None, blur: int, max_side: int | None
) -> PatchSettings:
    from skygauge.patches.grid import DEFAULT_PATCH_SIZE, PatchSettings

    patch_size = patch_size or DEFAULT_PATCH_SIZE
    return PatchSettings(patch_size=patch_size, stride=stride or patch_size, blur=blur, max_side=max_side)


def _parse_colors(text: str | None) -> dict[int, Color]:
    from PIL import ImageColor

    from skygauge.patches.result import PUBLISHED_COLORS

    if not text:
        return PUBLISHED_COLORS
    names = [f"#{name}" if re.fullmatch(r"[0-9a-fA-F]{6}", name) else name for name in re.findall(r"#?\w+", text)]
    try:
        return dict(zip(PUBLISHED_COLORS, (ImageColor.getrgb(name)[:3] for name in names), strict=True))
    except ValueError as error:
        raise UsageError(f"--colors must be three colour names or #rrggbb values, got '{text}'.") from error


@app.command("predict")
def predict_patches(
    paths: shared.Paths,
    as_json: shared.Json = False,
    masks: shared.Masks = None,
    mask_format: shared.MaskFormat = "labels",
    overlays: shared.Overlays = None,
    colors: Annotated[
        str | None,
        create_option(
            "The overlay's colours for sky, cloud and other, such as blue,white,#402000.", "--colors", panel="Output"
        ),
    ] = None,
    show_timings: Annotated[
        bool, create_option("Print the duration of each step.", "--timings", panel="Output")
    ] = False,
    model: PatchModel = None,
    patch_size: PatchSize = None,
    stride: Stride = None,
    exclude: shared.Exclude = None,
    cuts: shared.Cuts = None,
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
    every: shared.Every = DEFAULT_SAMPLE_STEP_S,
    interval: shared.Interval = None,
) -> None:
    """Classify each patch as day, twilight or night, and as sky, cloud or other."""
    from skygauge.core.progress import track_progress
    from skygauge.media.discovery import find_media
    from skygauge.patches.classifier import PatchClassifier
    from skygauge.patches.grid import CLASSES
    from skygauge.patches.result import PatchSky
    from skygauge.pipeline.outputs import OutputAllocator
    from skygauge.pipeline.settings import create_settings

    settings = create_settings(
        mask=mask, camera=camera, cuts=shared.parse_float_pair(cuts, "--cuts"), every=every, interval=interval
    )
    classifier = PatchClassifier(model, settings, patch_size=patch_size, stride=stride, colors=_parse_colors(colors))
    media_files = find_media(paths, skip=filter(None, [settings.camera.mask]), exclude=exclude or ())
    tasks = map(OutputAllocator(masks, overlays, mask_format).create_task, media_files)
    printer = RecordPrinter(as_json)
    for sky in track_progress(classifier.classify_files(tasks), "Classifying"):
        if not isinstance(sky, PatchSky) or sky.classes is None:
            printer(sky, {"class_names": CLASSES, "classes": None})
            continue
        printer(sky, {"class_names": CLASSES, "classes": sky.classes.tolist()} if as_json else None)
        if show_timings:
            steps = ", ".join(f"{step} {seconds:.3f} s" for step, seconds in sky.timings.items())
            print_message(f"{sky.source}: {sky.classes.size} patches; {steps}; total {sum(sky.timings.values()):.3f} s")
    printer.finish()


@app.command("cut")
def cut_patches(
    sources: Annotated[
        list[Path], create_argument("Data sets, or directories of masked photos named like day-cloud-1.jpg.")
    ],
    output_path: Annotated[
        Path, create_option("The .npz file of features and classes to write.", "--out", metavar="FILE")
    ],
    image_directory: Annotated[
        Path | None, create_option("Also save each patch as a PNG here.", "--images", metavar="DIR")
    ] = None,
    patch_size: PatchSize = None,
    stride: Stride = None,
    blur: Blur = 0,
    max_side: MaxSide = None,
    max_per_photo: PerPhoto = DEFAULT_PATCHES_PER_PHOTO,
    light: Light = None,
) -> None:
    """Extract single-class patches and their features from labelled photos."""
    from skygauge.patches.dataset import check_patches_path
    from skygauge.patches.extraction import extract_patches
    from skygauge.patches.grid import CLASSES

    check_patches_path(output_path)
    patches, error_messages = extract_patches(
        sources,
        _create_patch_settings(patch_size, stride, blur, max_side),
        max_per_photo=max_per_photo,
        default_light=light or "",
        image_directory=image_directory,
    )
    patches.save(output_path)
    counts = Counter(patches.classes.tolist())
    rows = ({"class": name, "patches": counts[index]} for index, name in enumerate(CLASSES))
    print_rows(rows, {"class": "class", "patches": "patches"}, as_json=False)
    exit_on_errors(error_messages)


@app.command("train")
def train_patch_model(
    sources: Annotated[list[Path], create_argument("A file from `patches cut`, or the sources that it takes.")],
    output_directory: Annotated[Path, create_option("The model directory to write.", "--out", metavar="DIR")],
    as_json: shared.Json = False,
    feature_groups: Annotated[
        str | None,
        create_option(
            "Among published, color, neighbors, photo and height; by default all that the patches have.", "--features"
        ),
    ] = None,
    fold_count: Annotated[
        int, create_option("Cross-validation folds, grouped by photo; 0 skips cross-validation.", "--folds", min=0)
    ] = 5,
    search_count: Annotated[
        int, create_option("Also try this many random hyperparameter sets, and keep the best.", "--search", min=0)
    ] = 0,
    max_iter: Annotated[
        int | None, create_option("The maximum number of boosting rounds; APEX uses 300.", "--max-iter", min=1)
    ] = None,
    patch_size: PatchSize = None,
    stride: Stride = None,
    blur: Blur = 0,
    max_side: MaxSide = None,
    max_per_photo: PerPhoto = DEFAULT_PATCHES_PER_PHOTO,
    light: Light = None,
    credits: shared.Credits = None,
) -> None:
    """Train gradient-boosted trees on patches."""
    require_extras("patches")
    from skygauge.datasets.credits import read_credits
    from skygauge.patches.dataset import load_patches
    from skygauge.patches.extraction import extract_patches
    from skygauge.patches.training import train_patches

    error_messages: list[str] = []
    if any(source.suffix.casefold() == ".npz" for source in sources):
        if len(sources) > 1 or any((patch_size, stride, blur, max_side, light)):
            raise UsageError(
                "An .npz file must be the only source, without --patch-size, --stride, --blur, --max-side or --light."
            )
        patches = load_patches(sources[0])
    else:
        settings = _create_patch_settings(patch_size, stride, blur, max_side)
        patches, error_messages = extract_patches(
            sources, settings, max_per_photo=max_per_photo, default_light=light or ""
        )
    for error_message in error_messages:
        print_message(error_message)
    card = train_patches(
        patches,
        output_directory,
        feature_groups=shared.parse_name_list(feature_groups or ""),
        fold_count=fold_count,
        search_count=search_count,
        max_iter=max_iter,
        credits=read_credits(credits),
    )
    if as_json:
        print_json({"model": card.identity, "settings": card.recipe} | card.scores)
    else:
        for split in (split for split in ("val", "test") if split in card.scores):
            print_report(split, card.scores[split])
        if card.scores["folds"]:
            print(f"\nmacro F1 over the folds: {card.scores['folds_macro_f1']:.3f}")
        if "folds_minus_test" in card.scores:
            print(f"folds minus test: {card.scores['folds_minus_test']:.3f}")
    usage = f"Wrote {card.identity}. Use it with: skygauge patches predict PATH --model {output_directory}"
    print_message("\n".join([*card.notes, usage]))
    if error_messages:
        raise typer.Exit(1)


@app.command("evaluate")
def evaluate_patch_model(
    datasets: shared.Datasets,
    as_json: shared.Json = False,
    model: PatchModel = None,
    splits: shared.Splits = None,
    light: Light = None,
) -> None:
    """Score a patch model and the shipped sky network on the same single-class patches."""
    from skygauge.datasets.index import read_datasets, select_evaluation_rows
    from skygauge.patches.classifier import PatchClassifier
    from skygauge.patches.evaluation import compare_on_patches
    from skygauge.pipeline.analyzer import Analyzer
    from skygauge.pipeline.settings import Settings

    samples = select_evaluation_rows(read_datasets(datasets), splits or ())
    settings = Settings()
    rows = compare_on_patches(PatchClassifier(model, settings), Analyzer(settings), samples, default_light=light or "")
    headings = {
        "dataset": "data set",
        "method": "method",
        "samples": "patches",
        "accuracy": "nine classes",
        "macro_f1": "macro F1",
        "three_class_accuracy": "three classes",
    }
    print_rows(rows, headings, as_json)
