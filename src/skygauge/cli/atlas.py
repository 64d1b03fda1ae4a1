"""skygauge atlas"""

from pathlib import Path
from typing import Annotated, Literal

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import exit_on_errors, print_json, print_message
from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.core.errors import UsageError, require_extras

DEFAULT_CLUSTER_COUNT = 3


def run_atlas(
    paths: Annotated[
        list[Path],
        create_argument("Photos, videos, directories, or results directories; with --color label, data sets."),
    ],
    output_path: Annotated[
        Path,
        create_option("A PNG, an SVG, or an HTML page with tooltips.", "--out", panel="Output", metavar="FILE"),
    ] = Path("atlas.html"),
    color_by: Annotated[
        Literal["condition", "cluster", "cover", "motion", "label"] | None,
        create_option(
            "The variable to colour by; condition by default. label is a data set's own condition.", "--color", "-c"
        ),
    ] = None,
    cluster_count: Annotated[
        int | None, create_option("Colour by this many K-means clusters.", "-k", "--clusters", min=1)
    ] = None,
    fit_new: Annotated[bool, create_option("Fit a new UMAP embedding instead of using an atlas.", "--new")] = False,
    reference_path: Annotated[
        Path | None,
        create_option("A saved atlas to embed the frames in; by default the shipped one.", "--on", metavar="FILE"),
    ] = None,
    save_path: Annotated[
        Path | None,
        create_option("Fit a new atlas, and save it as JSON for --on.", "--save", panel="Output", metavar="FILE"),
    ] = None,
    as_json: shared.Json = False,
    model: shared.Model = None,
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
    every: shared.Every = DEFAULT_SAMPLE_STEP_S,
    series: shared.Series = False,
    interval: shared.Interval = None,
) -> None:
    """Plot frames so that similar skies lie close together. A video is drawn as a trajectory."""
    require_extras("views")
    from skygauge.atlas.embedding import REFERENCE_ATLAS_PATH, build_atlas, check_atlas_path, load_atlas
    from skygauge.atlas.inputs import collect_atlas_inputs, collect_labelled_inputs
    from skygauge.atlas.plots import AtlasPlotData, plot_atlas, render_atlas_page
    from skygauge.atlas.thumbnails import read_thumbnails
    from skygauge.core.files import write_text
    from skygauge.datasets.index import read_datasets
    from skygauge.pipeline.analyzer import Analyzer
    from skygauge.pipeline.settings import create_settings
    from skygauge.plotting.figures import check_figure_path, save_figure

    check_figure_path(output_path, (".html", ".png", ".svg"))
    if reference_path and (fit_new or save_path):
        raise UsageError("--on uses a saved atlas, so it cannot be combined with --new or --save, which fit one.")
    if save_path:
        check_atlas_path(save_path)
    reference = None if fit_new or save_path else load_atlas(reference_path or REFERENCE_ATLAS_PATH)
    analyzer = Analyzer(create_settings(model=model, camera=camera, mask=mask, every=every, interval=interval))
    if color_by == "label":
        inputs = collect_labelled_inputs(analyzer, read_datasets(paths))
    else:
        inputs = collect_atlas_inputs(analyzer, paths, series=series)
    if not inputs.records:
        exit_on_errors(inputs.error_messages)
    space = inputs.get_space()
    points = reference.embed_records(inputs.records, space) if reference else build_atlas(inputs.records, space)
    if save_path:
        points.save(save_path)
    plot_data = AtlasPlotData(
        points,
        inputs.records,
        reference,
        color_by=color_by or ("cluster" if cluster_count else "condition"),
        cluster_count=cluster_count or DEFAULT_CLUSTER_COUNT,
        labels=inputs.labels,
    )
    if output_path.suffix.casefold() == ".html":
        write_text(output_path, render_atlas_page(plot_data, read_thumbnails(inputs.frames)))
    else:
        save_figure(plot_atlas(plot_data), output_path)
    if as_json:
        for record, label, (x, y) in zip(inputs.records, inputs.labels, points.positions.round(4), strict=True):
            label_field = {"label": label or None} if color_by == "label" else {}
            print_json({"source": record.source, "frame": record.frame, "x": x, "y": y} | label_field)
    print_message(f"Plotted {len(inputs.records)} frames in {output_path}.")
    exit_on_errors(inputs.error_messages)
