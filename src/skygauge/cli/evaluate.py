"""skygauge evaluate"""

from pathlib import Path
from typing import Annotated, Any

from skygauge.cli import options as shared
from skygauge.cli.options import create_option
from skygauge.cli.printing import exit_on_errors, print_json, print_report, print_rows
from skygauge.core.errors import UsageError

_KEY_COLUMNS = {"dataset": "data set", "light": "light", "images": "images"}
_SCORE_COLUMNS = _KEY_COLUMNS | {
    "sky_iou": "sky IoU",
    "cloud_accuracy": "accuracy",
    "red_blue_accuracy": "(R/B)",
    "cloud_iou": "cloud IoU",
    "cloud_f1": "F1",
    "cover_error": "cover error",
    "red_blue_cover_error": "(R/B)",
    "uncertainty": "expected",
    "condition_accuracy": "condition",
    "light_accuracy": "light",
    "no_sky_found": "no_sky",
    "genus_answer_rate": "genus given",
    "genus_answer_accuracy": "genus right",
}
_OKTA_COLUMNS = {
    "dataset": "data set",
    "camera": "camera",
    "okta_images": "images",
    "no_cover_rate": "no cover",
    "okta_error": "okta error",
    "gross_error_rate": "gross",
    "confident_gross_error_rate": "confident gross",
    "uncertainty_ratio": "uncertainty / error",
    "sky_iou": "sky IoU",
}
_PUBLISHED_COLUMNS = _KEY_COLUMNS | {
    "soft_iou": "IoU",
    "soft_dice": "Dice",
    "coverage_error": "coverage error",
    "class_error": "class error",
}


def run_evaluate(
    datasets: shared.Datasets,
    as_json: shared.Json = False,
    model: shared.Model = None,
    splits: shared.Splits = None,
    descriptor: Annotated[
        bool, create_option("Score the descriptor and its class head instead, for each split.", "--descriptor")
    ] = False,
    grounds: Annotated[
        Path | None,
        create_option(
            "With --descriptor: a data set with sky masks, whose ground is put under each sky.", metavar="DIR"
        ),
    ] = None,
    cuts: shared.Cuts = None,
    device: shared.Device = "cpu",
    camera: shared.CameraFile = None,
) -> None:
    """Score a model on labelled data, by data set, light and camera, beside a red/blue threshold (R/B)."""
    from skygauge.datasets.index import read_dataset, read_datasets, select_evaluation_rows
    from skygauge.descriptor.evaluation import build_descriptor_table
    from skygauge.pipeline.analyzer import Analyzer
    from skygauge.pipeline.settings import create_settings
    from skygauge.segmentation.evaluation import build_score_table, score_rows

    analyzer = Analyzer(
        create_settings(model=model, camera=camera, cuts=shared.parse_float_pair(cuts, "--cuts"), device=device)
    )
    if descriptor and not analyzer.model.has_network("descriptor"):
        raise UsageError("This model has no descriptor. Train one with: skygauge train --task descriptor")
    if not (samples := select_evaluation_rows(read_datasets(datasets), splits or ())):
        raise UsageError(f"--split selects no rows, got {', '.join(splits or ())}.")
    rows = score_rows(analyzer, samples)
    if descriptor:
        for line in build_descriptor_table(analyzer, rows, read_dataset(grounds) if grounds else []):
            if as_json:
                print_json(line)
            else:
                print_report(f"{line['dataset']}, {line['split']}", line)
                print(
                    f"neighbour from another day agrees: {line['neighbor_agreement']}; "
                    f"found again over other ground: {line['ground_invariance']}"
                )
    elif as_json:
        print_rows(build_score_table(rows), _SCORE_COLUMNS, as_json)
    else:
        _print_tables(list(build_score_table(rows)))
    exit_on_errors(row.sky.message or "" for row in rows if row.sky.status == "error")


def _print_tables(lines: list[dict[str, Any]]) -> None:
    lines = [
        line | {"dataset": f"{line['dataset']} + model-labelled"} if line["with_model_labels"] else line
        for line in lines
    ]
    print_rows([line for line in lines if line["camera"] is None], _SCORE_COLUMNS, as_json=False)
    lines = [line for line in lines if line["light"] == "all"]
    if okta_lines := [line for line in lines if line["okta_images"] or line["camera"]]:
        print("\nAgainst okta labels (gross: off by 4 or more; confident: with an uncertainty under 0.15):")
        print_rows(okta_lines, _OKTA_COLUMNS, as_json=False)
    lines = [line for line in lines if line["camera"] is None]
    if published_lines := [line for line in lines if line["coverage_error"] is not None]:
        print("\nThe daylit-sky study's measures:")
        print_rows(published_lines, _PUBLISHED_COLUMNS, as_json=False)
    if lines and lines[-1]["genus_report"]:  # the last line pools all data sets
        print_report("The most probable genus", lines[-1]["genus_report"])
