"""The error of `Sky.sky_alpha` beside that of `Sky.labels`, on composites with a known alpha.

python -m benchmarks.matte_accuracy val|test DATASET...
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import skygauge
from skygauge.datasets.index import read_datasets
from skygauge.segmentation.matte import create_generator

BAND_RADIUS_PX = 8
COMPOSITE_COUNTS = {(960, 640): 20, (1920, 1280): 20, (4000, 3000): 5}


def main(split, *datasets):
    """Print the mean absolute error within `BAND_RADIUS_PX` of the true edge, and elsewhere."""
    generator = create_generator([row for row in read_datasets(list(map(Path, datasets))) if row.split == split])
    rng = np.random.default_rng(1)
    kernel = np.ones((2 * BAND_RADIUS_PX + 1,) * 2, np.uint8)
    print("| size | band, labels | band, alpha | elsewhere, labels | elsewhere, alpha |\n|---|---|---|---|---|")
    for size, count in COMPOSITE_COUNTS.items():
        errors = []
        for _ in range(count):
            composite = generator.create_composite(size, rng, own_sky_probability=0)
            sky = skygauge.analyze(composite.rgb)
            if sky.status != "ok":
                continue
            is_edge = cv2.morphologyEx(composite.alpha, cv2.MORPH_GRADIENT, kernel) > 127
            maps = [np.abs(alpha - composite.alpha / np.float32(255)) for alpha in (sky.labels > 0, sky.sky_alpha)]
            errors.append([error[area].mean() for area in (is_edge, ~is_edge) for error in maps])
        print(f"| {size[0]}x{size[1]} | {' | '.join(f'{error:.4f}' for error in np.mean(errors, axis=0))} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
