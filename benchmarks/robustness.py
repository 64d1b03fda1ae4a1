"""Okta errors under camera effects, and the refusal of frames that cannot be measured.

python -m benchmarks.robustness DATASET... [--model DIR] [--split NAME]

The data sets need the column oktas.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

import skygauge
from skygauge.augmentation.lens_obstructions import obscure_lens
from skygauge.augmentation.non_scenes import sample_non_scene
from skygauge.augmentation.sensor_effects import add_hot_pixels, apply_infrared_cast
from skygauge.core.arrays import RGB
from skygauge.datasets.index import read_datasets
from skygauge.datasets.labels import read_example
from skygauge.segmentation.evaluation import SampleScore, summarize_okta_errors

EFFECTS: dict[str, Callable[[RGB, Generator], RGB]] = {
    "none": lambda rgb, _: rgb,
    "monochrome": lambda rgb, _: cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
    "infrared cast": apply_infrared_cast,
    "hot pixels": add_hot_pixels,
    "dithered web palette": lambda rgb, _: np.array(Image.fromarray(rgb).convert("P").convert("RGB")),
    "obscured lens": obscure_lens,
    "no scene": lambda _, rng: sample_non_scene((640, 480), rng).rgb,
}


def main() -> None:
    """Print the scores of each effect."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    rows = [row for row in read_datasets(arguments.datasets) if row.split == arguments.split and row.oktas is not None]
    images = [read_example(row).frame.rgb for row in rows]
    for name, apply_effect in EFFECTS.items():
        rng = np.random.default_rng(1)
        scores = [
            SampleScore(row, skygauge.analyze(apply_effect(rgb, rng), model=arguments.model))
            for row, rgb in zip(rows, images, strict=True)
        ]
        print(name, summarize_okta_errors(scores), flush=True)


if __name__ == "__main__":
    main()
