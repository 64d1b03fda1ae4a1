"""Measure the wind on a rendered cumulus layer at 1,500 m, seen by a fisheye at one JPEG frame a minute.

python -m benchmarks.wind_accuracy
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import skygauge
from skygauge.camera.lens import Fisheye
from tests.synthetic.cloud_layer import render_cloud_layer

SIZE = (480, 480)
HEIGHT_M, STEP_S, FRAME_COUNT = 1500, 60, 4
SPEEDS_M_S = (2, 5, 10, 15, 20, 25, 50, 200)
THRESHOLDS = (0.9, 0.0, -0.9)  # about 20%, 55% and 85% cover


def measure_errors(speed_m_s, threshold, rng):
    """Return the relative vector error of each frame after the first, or NaN where it has no wind."""
    from_deg = rng.uniform(0, 360)
    seed = int(rng.integers(1000))
    with tempfile.TemporaryDirectory() as directory:
        for index in range(FRAME_COUNT):
            distance = speed_m_s * STEP_S * index / HEIGHT_M
            rgb, _ = render_cloud_layer(Fisheye(), SIZE, distance, from_deg, seed=seed, threshold=threshold)
            noisy = (rgb + rng.normal(0, 1.5, rgb.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(Path(directory) / f"{index}.jpg", quality=85)
        _, *results = skygauge.analyze_sequence(directory, interval=STEP_S, lens="fisheye", cloud_height=HEIGHT_M)
    speeds, bearings = np.array([(sky.wind_speed_m_s, sky.wind_from) for sky in results], float).T
    return np.abs(speeds / speed_m_s * np.exp(1j * np.radians(bearings - from_deg)) - 1)


def main():
    """Print, for each speed, how many frames have a wind and the largest error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    for speed_m_s in SPEEDS_M_S:
        errors = np.concatenate([measure_errors(speed_m_s, threshold, rng) for threshold in THRESHOLDS])
        measured = errors[~np.isnan(errors)]
        summary = f", largest vector error {measured.max():.1%}" if len(measured) else ""
        print(f"{speed_m_s:3} m/s: {len(measured)} of {len(errors)} frames measured{summary}")


if __name__ == "__main__":
    main()
