"""The report files of an evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skygauge.core.files import atomic_write_path, write_json, write_text
from skygauge.core.tables import write_table
from skygauge.drawing.mask_files import build_png_signature
from skygauge.media.frame import OUTPUT_SIGNATURE
from skygauge.models.loading import Model

METRIC_COLUMNS = (
    "model",
    "patches",
    "light",
    "samples",
    "accuracy",
    "precision",
    "recall",
    "f1",
    "macro_f1",
    "pixel_accuracy",
)
_CELL_PX = 96
_MARGIN_PX = 130  # left of each matrix, for the class names
_HEADER_PX = 100
_INK = (51, 64, 79)
_FULL_COLOR = np.array([24, 84, 160])


def write_reports(directory: Path, rows: Sequence[dict[str, Any]], models: dict[str, Model]) -> None:
    """Write the metrics as JSON and CSV, the confusion matrices as CSV and PNG, the summaries and the comparison."""
    write_json(directory / "metrics.json", list(rows))
    write_table(directory / "metrics.csv", METRIC_COLUMNS, rows)
    counts = (
        row | {"true": target, "predicted": predicted, "count": count}
        for row in rows
        for target, matrix_row in zip(row["classes"], row["confusion"], strict=True)
        for predicted, count in zip(row["classes"], matrix_row, strict=True)
    )
    write_table(directory / "confusion.csv", ("model", "patches", "light", "true", "predicted", "count"), counts)
    with atomic_write_path(directory / "confusion.png") as partial:
        draw_confusion_matrices(rows).save(partial, "PNG", pnginfo=build_png_signature(OUTPUT_SIGNATURE))
    summaries = (
        "\n".join(
            [
                f"{name}: {model.identity}",
                f"{model.card.input}, threshold {model.card.settings['threshold']}",
                *model.card.notes,
            ]
        )
        for name, model in models.items()
    )
    write_text(directory / "model-summary.txt", "\n\n".join(summaries) + "\n")
    lines = [METRIC_COLUMNS, ["---"] * len(METRIC_COLUMNS)]
    lines += [
        ["" if row[name] is None else str(row[name]) for name in METRIC_COLUMNS] for row in rows if row["samples"]
    ]
    write_text(directory / "comparison.md", "".join(f"| {' | '.join(line)} |\n" for line in lines))


def draw_confusion_matrices(rows: Sequence[dict[str, Any]]) -> Image.Image:
    """Return one row of matrices per model: the clean patches, and all patches. Pillow spares the need for `views`."""
    panels = [row for row in rows if row["light"] == "all"]
    side_px = _CELL_PX * max(len(row["classes"]) for row in panels)
    panel_width = _MARGIN_PX + max(side_px, 3 * _CELL_PX)
    panel_height = _HEADER_PX + side_px + 10
    image = Image.new("RGB", (2 * panel_width + 20, panel_height * -(-len(panels) // 2) + 10), "white")
    for index, row in enumerate(panels):
        left = index % 2 * panel_width + _MARGIN_PX
        top = index // 2 * panel_height + _HEADER_PX
        _draw_matrix(ImageDraw.Draw(image), row, left, top)
    return image


def _draw_matrix(draw: ImageDraw.ImageDraw, row: dict[str, Any], left: int, top: int) -> None:
    font = ImageFont.load_default(14)
    matrix = np.array(row["confusion"])
    accuracy = "" if row["accuracy"] is None else f": accuracy {row['accuracy']:.3f}"
    title = f"{row['model']}, {row['patches']} patches{accuracy}"
    draw.text((left - _MARGIN_PX + 20, top - 80), title, _INK, ImageFont.load_default(17))
    draw.text((left - 10, top - 20), "true \\ predicted", "gray", font, anchor="rm")
    for index, name in enumerate(row["classes"]):
        center = (index + 0.5) * _CELL_PX
        draw.text((left + center, top - 20), name.replace(" ", "\n"), _INK, font, anchor="mm", align="center")
        draw.text((left - 10, top + center), name, _INK, font, anchor="rm")
    for (target, predicted), count in np.ndenumerate(matrix):
        fraction = count / max(1, matrix[target].sum())  # of the true class
        x, y = left + predicted * _CELL_PX, top + target * _CELL_PX
        color = tuple(np.rint(245 + (_FULL_COLOR - 245) * fraction).astype(int).tolist())
        draw.rectangle((x, y, x + _CELL_PX - 2, y + _CELL_PX - 2), color)
        text_color = "white" if fraction > 0.5 else _INK
        label = f"{count}\n{fraction:.1%}"
        draw.text((x + _CELL_PX / 2, y + _CELL_PX / 2), label, text_color, font, anchor="mm", align="center")
