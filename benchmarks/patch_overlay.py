"""Time `skygauge patches predict --overlays` on a 50 MP photo in a new process, against an earlier release.

Usage: python -m benchmarks.patch_overlay BASELINE_SOURCE_DIRECTORY

The directory is the `src` of the release to compare with. Both run the shipped patch model of this checkout, and a
model that works at full resolution.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from skygauge.datasets.render import render_scene
from skygauge.models.loading import WEIGHTS_DIRECTORY
from skygauge.patches.extraction import extract_patches
from skygauge.patches.grid import PatchSettings
from skygauge.patches.training import train_patches

REPEAT_COUNT = 3
PHOTO_SIZE = 8160, 6120
TRAINING_SIZE = 2580, 1935


def write_photo(path, size, seed):
    """Write a rendered scene with sensor noise as a JPEG, and return its label map."""
    scene = render_scene((960, 540), cover=0.4, seed=seed)
    rgb = cv2.resize(scene.rgb, size)
    Image.fromarray(cv2.add(rgb, cv2.randu(np.empty_like(rgb), (0,) * 3, (9,) * 3))).save(path, quality=90)
    return cv2.resize(scene.labels, size, interpolation=cv2.INTER_NEAREST)


def train_full_resolution_model(directory):
    """Train a patch model without `max_side` on three rendered photos, and return its directory."""
    for seed in range(3):
        Image.fromarray(write_photo(directory / f"{seed}.jpg", TRAINING_SIZE, seed)).save(directory / f"{seed}.png")
    rows = "".join(f"{seed}.jpg,{seed}.png,day,train\n" for seed in range(3))
    (directory / "index.csv").write_text(f"image,label,light,split\n{rows}")
    train_patches(extract_patches([directory], PatchSettings())[0], directory / "model", fold_count=0)
    return directory / "model"


def time_command(source_directory, arguments):
    """Return the wall-clock and CPU seconds of one command that imports skygauge from `source_directory`."""
    usage_before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start_s = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    subprocess.run([sys.executable, "-m", "skygauge", *arguments], env=environment, check=True, capture_output=True)
    wall_s = time.perf_counter() - start_s
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, usage.ru_utime + usage.ru_stime - usage_before.ru_utime - usage_before.ru_stime


if __name__ == "__main__":
    source_directories = Path(sys.argv[1]), Path(__file__).parents[1] / "src"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        models = {"full resolution": train_full_resolution_model(directory), "shipped": WEIGHTS_DIRECTORY / "patches"}
        write_photo(directory / "large.jpg", PHOTO_SIZE, 9)
        for label, model in models.items():
            arguments = ["patches", "predict", directory / "large.jpg", "--model", model, "--overlays", directory / "o"]
            timings = [[time_command(source, arguments) for source in source_directories] for _ in range(REPEAT_COUNT)]
            for clock, (baseline_s, current_s) in zip(("wall", "CPU"), np.min(timings, axis=0).T, strict=True):
                print(f"{label} model, {clock}: {baseline_s:.2f} s / {current_s:.2f} s = {baseline_s / current_s:.2f}")
