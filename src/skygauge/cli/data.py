"""skygauge data"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import exit_on_errors, print_message
from skygauge.core.errors import require_extras

if TYPE_CHECKING:
    from skygauge.datasets.index import Sample

app = typer.Typer(help="Create, import and check labelled data sets.")
OutputDirectory = Annotated[Path, create_option("The data set's directory.", "--out", metavar="DIR")]


def _print_summary(samples: Sequence[Sample], location: Path) -> None:
    split_counts = sorted(Counter(sample.split for sample in samples).items())
    splits = ", ".join(f"{count} {split}" for split, count in split_counts)
    print_message(f"{location}: {len(samples)} rows ({splits}).")


@app.command("folders")
def import_images_and_masks(
    images: Annotated[Path, create_argument("A directory of images.")],
    masks: Annotated[Path, create_argument("A directory of masks with the same names.")],
    output_directory: OutputDirectory,
    mask_kind: Annotated[
        Literal["labels", "sky", "cloud"],
        create_option("The class that is white in the masks, unless they hold label values.", "--white"),
    ] = "labels",
    sky_mask: Annotated[
        Path | None, create_option("With --white cloud: a fixed camera's sky, in white.", "--sky-mask", metavar="FILE")
    ] = None,
) -> None:
    """Import directories of images and masks."""
    from skygauge.datasets.importers import import_directories

    samples = import_directories(images, masks, output_directory, kind=mask_kind, sky_mask=sky_mask)
    _print_summary(samples, output_directory)


@app.command("cover")
def import_cover_set(
    root: Annotated[Path, create_argument("The directory that contains train/ and val/.")],
    output_directory: OutputDirectory,
    sky_masks: Annotated[
        Path | None,
        create_option("A <camera>.png per camera, to separate ground from clear sky.", "--sky-masks", metavar="DIR"),
    ] = None,
) -> None:
    """Import the daylit-sky study's cloud cover set."""
    from skygauge.datasets.importers import import_cover_layout

    _print_summary(import_cover_layout(root, output_directory, sky_masks=sky_masks), output_directory)


@app.command("skyfinder")
def download_skyfinder(
    labels: Annotated[Path, create_option("The study's category_mapping.json.", "--labels", metavar="FILE")],
    masks: Annotated[Path, create_option("The study's directory of <camera>.png masks.", "--masks", metavar="DIR")],
    output_directory: OutputDirectory,
    cameras: Annotated[str, create_option("Only these cameras, such as 65,75.", "--cameras")] = "",
    by_image: Annotated[
        bool, create_option("Split by image, as the study does, instead of by camera.", "--by-image")
    ] = False,
    workers: Annotated[int, create_option("The number of concurrent downloads.", "--workers", "-w", min=1)] = 3,
    force: Annotated[bool, create_option("Download and extract again.", "--force", "-f")] = False,
    remove_archives: Annotated[
        bool, create_option("Delete each archive after extraction.", "--remove-archives", "-r")
    ] = False,
    url: Annotated[str | None, create_option("The base URL of a mirror of the <camera>.zip files.", "--url")] = None,
) -> None:
    """Download Sky Finder and label it. Rerun the command to resume."""
    from skygauge.datasets.skyfinder import ARCHIVES_URL, DownloadConfig, build_skyfinder

    config = DownloadConfig(
        output_directory=output_directory,
        mask_directory=masks,
        url=url or ARCHIVES_URL,
        force=force,
        remove_archives=remove_archives,
    )
    samples, error_messages = build_skyfinder(
        labels, config, cameras=shared.parse_name_list(cameras), by_image=by_image, workers=workers
    )
    _print_summary(samples, output_directory)
    exit_on_errors(error_messages)


@app.command("check")
def check_datasets(datasets: shared.Datasets) -> None:
    """List each row with a missing file, a mask of the wrong size or an unknown label."""
    from skygauge.datasets.index import read_dataset
    from skygauge.datasets.labels import check_samples

    for dataset in datasets:
        samples = read_dataset(dataset)
        check_samples(samples)
        _print_summary(samples, dataset)


@app.command("pairs")
def plot_training_pairs(
    datasets: shared.Datasets,
    output_path: Annotated[Path, create_option("A PNG or SVG.", "--out", metavar="FILE")] = Path("pairs.png"),
    count: Annotated[int, create_option("The number of rows to show.", "--count", min=1, max=50)] = 4,
    seed: Annotated[int, create_option("The seed of the selection and the augmentation.", "--seed", min=0)] = 0,
    model: shared.Model = None,
) -> None:
    """Plot the augmented pairs on which the descriptor's paper recipe trains."""
    require_extras("views")
    from skygauge.datasets.index import read_datasets
    from skygauge.descriptor.contrastive_views import generate_example_pairs
    from skygauge.models.loading import load_model
    from skygauge.plotting.figures import check_figure_path, save_figure
    from skygauge.plotting.image_grid import plot_image_grid

    check_figure_path(output_path)
    rows = generate_example_pairs(load_model(model, "sky"), read_datasets(datasets), count=count, seed=seed)
    save_figure(plot_image_grid(rows), output_path)
    print_message(f"Plotted {len(rows)} pairs in {output_path}.")


@app.command("pseudo-label")
def create_pseudo_labels(
    datasets: shared.Datasets,
    output_directory: OutputDirectory,
    model: shared.Model = None,
    splits: Annotated[
        list[str] | None, create_option("The rows to label; train by default. Repeatable.", "--split")
    ] = None,
    keep: Annotated[
        float, create_option("The fraction of each condition to keep, lowest entropy first.", "--keep", min=0, max=1)
    ] = 0.3,
    hardest: Annotated[
        int, create_option("The number of highest-entropy frames to copy to to-label/.", "--hardest", min=0)
    ] = 20,
    passes: Annotated[int, create_option("The number of dropout passes per frame.", "--passes", min=1)] = 20,
) -> None:
    """Label frames with a model, keep the most confident for training, and export the least confident."""
    require_extras("train")
    from skygauge.datasets.index import read_datasets, select_evaluation_rows
    from skygauge.segmentation.pseudo_labels import generate_pseudo_labels

    samples = select_evaluation_rows(read_datasets(datasets), splits or ["train"])
    labelled = generate_pseudo_labels(samples, model, output_directory, keep=keep, hardest=hardest, passes=passes)
    _print_summary(labelled, output_directory)


@app.command("teach")
def create_teacher_labels(
    datasets: shared.Datasets,
    output_directory: Annotated[
        Path, create_option("The directory for a copy of each index, with its new masks.", "--out", metavar="DIR")
    ],
    image_labels: Annotated[
        Path | None,
        create_option(
            "A CSV with image, oktas, light and usable, which constrains the masks.", "--verdicts", metavar="FILE"
        ),
    ] = None,
    sky_only: Annotated[
        list[str] | None,
        create_option("A data set whose images show no ground. Repeatable.", "--sky-only", metavar="NAME"),
    ] = None,
    model: shared.Model = None,
) -> None:
    """Create model-labelled masks for the train rows from the predictions of --model and their own labels."""
    require_extras("train")
    from skygauge.datasets.index import read_datasets
    from skygauge.models.loading import load_model
    from skygauge.segmentation.teacher import label_with_teacher
    from skygauge.segmentation.weak_labels import read_image_labels

    label_with_teacher(
        read_datasets(datasets),
        read_image_labels(image_labels) if image_labels else {},
        output_directory,
        load_model(model, "sky"),
        sky_only=sky_only or (),
    )
    print_message(f"Wrote the model-labelled data sets to {output_directory}.")
