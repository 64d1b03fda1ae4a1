"""Sky IoU of SAM 2 tiny, prompted with the labelled sky's bounding box, and of the sky network.

Grounding DINO is not run. Usage: python -m benchmarks.prompt_accuracy DATASET...
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import skygauge
from skygauge.core.metrics import compute_class_scores
from skygauge.datasets.index import read_dataset
from skygauge.datasets.labels import get_sky_mask, read_example
from skygauge.models.prompt import Prompt, segment_boxes
from skygauge.segmentation.evaluation import compare_label_maps

PHOTO_COUNT = 8
MIN_SKY_FRACTION = 0.05


def score_dataset(directory):
    """Return the sky IoU of SAM 2 and of the network on evenly spaced `test` rows of a data set."""
    examples = [read_example(sample) for sample in read_dataset(directory) if sample.split == "test"]
    examples = [example for example in examples if get_sky_mask(example.labels).mean() > MIN_SKY_FRACTION]
    matrices = np.zeros((2, 2, 2), int)
    for example in examples[:: max(1, len(examples) // PHOTO_COUNT)][:PHOTO_COUNT]:
        rgb = example.frame.rgb
        left, top, width, height = cv2.boundingRect(get_sky_mask(example.labels).view(np.uint8))
        prompted = segment_boxes(rgb, [[left, top, left + width, top + height]], Prompt(segmenter="tiny"))
        predictions = prompted.view(np.uint8), skygauge.analyze(rgb).labels
        matrices += [compare_label_maps(example.labels, labels, rgb)[0]["sky"] for labels in predictions]
    return [compute_class_scores(matrix, 1)["iou"] for matrix in matrices]


if __name__ == "__main__":
    for directory in map(Path, sys.argv[1:]):
        prompted_iou, network_iou = score_dataset(directory)
        print(f"{directory.name}: SAM 2 tiny {prompted_iou}, the network {network_iou}")
