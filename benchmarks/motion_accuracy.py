"""Slide real cloud photos behind a real skyline, encode them as H.264, and compare the measured motion.

    python -m benchmarks.motion_accuracy SKY_DATASET SKYLINE_DATASET

The skies are `val` rows that are all sky and partly cloudy; the skylines are `val` rows with a sky mask.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import skygauge
from skygauge.augmentation.ground_swap import is_valid_ground_source
from skygauge.datasets.index import read_dataset
from skygauge.datasets.labels import compute_label_cover, get_sky_mask, read_example
from skygauge.media.resize import resize_image, resize_mask
from tests.synthetic.videos import translate_sky, write_video

FORMATS = (((640, 360), 10), ((960, 540), 5), ((1280, 720), 15))  # size, and frames a second


def main():
    """Print each clip's errors, and their means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("skies", type=Path)
    parser.add_argument("skylines", type=Path)
    parser.add_argument("--clips", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    skies, skylines = (
        [read_example(sample) for sample in read_dataset(directory) if sample.split == "val" and sample.label]
        for directory in (arguments.skies, arguments.skylines)
    )
    skies = [example.frame.rgb for example in skies if 0.2 < (compute_label_cover(example.labels) or 0) < 0.8]
    skylines = [example for example in skylines if is_valid_ground_source(get_sky_mask(example.labels))]
    rng = np.random.default_rng(arguments.seed)
    errors = []
    unmeasured_count = 0
    for index, speed in enumerate(np.linspace(1, 15, arguments.clips)):
        size, rate = FORMATS[index % len(FORMATS)]
        bearing = rng.uniform(0, 360)
        clouds = resize_image(skies[rng.integers(len(skies))], (size[0] + 200,) * 2)
        scene = skylines[rng.integers(len(skylines))]
        is_ground = ~resize_mask(get_sky_mask(scene.labels), size)
        frames = translate_sky(clouds, resize_image(scene.frame.rgb, size), is_ground, speed / rate, bearing, 7 * rate)
        with tempfile.TemporaryDirectory() as directory:
            _, *results = skygauge.analyze_sequence(write_video(Path(directory) / "clip.mp4", frames, rate))
        clip_errors = [
            (abs((sky.motion_direction - bearing + 180) % 360 - 180), abs(sky.motion_px_s / speed - 1))
            for sky in results
            if sky.motion_direction is not None
        ]
        errors += clip_errors
        unmeasured_count += len(results) - len(clip_errors)
        summary = ", ".join(f"{angle:.1f}° and {fraction:.1%}" for angle, fraction in clip_errors)
        print(f"{size} at {speed:4.1f} px/s: {summary}")
    angle, fraction = np.mean(errors, axis=0)
    print(f"mean error {angle:.2f}° and {fraction:.1%} over {len(errors)} records; {unmeasured_count} had no direction")


if __name__ == "__main__":
    main()
