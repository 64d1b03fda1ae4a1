"""The relative error of the best CIE type on skies that should have a type, and on skies that should not.

Usage: python -m benchmarks.cie_threshold [DIRECTORY_OF_HDR_PANORAMAS]

The smooth skies are those of the Perez all-weather model, which is fitted to measured skies independently of the CIE
types, rendered by Radiance's gendaylit.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

from skygauge.camera.cie_fit import MAX_RELATIVE_ERROR, fit_cie_sky
from skygauge.camera.lens import Fisheye, direction
from skygauge.datasets.render_sky import generate_fractal_noise
from skygauge.media.photos import read_photo
from skygauge.pipeline.daylight import compute_luminance_map, estimate_sun
from skygauge.pipeline.daylight_batch import analyze_daylight
from tests.synthetic.radiance import generate_sky, render_picture

SIZE = 128
SUN_AZIMUTH_DEG = 150
SUN_ELEVATIONS_DEG = (10, 25, 45, 70)
# Perez's sky clearness and brightness: a low and a high brightness for each of the eight clearness bins.
PEREZ_SKIES = [
    (clearness, brightness)
    for clearness, brightnesses in {
        1.03: (0.1, 0.4),
        1.15: (0.2, 0.45),
        1.35: (0.2, 0.4),
        1.7: (0.18, 0.35),
        2.3: (0.15, 0.3),
        3.5: (0.12, 0.22),
        5.3: (0.1, 0.16),
        7.0: (0.07, 0.12),
    }.items()
    for brightness in brightnesses
]
CLOUD_CONTRAST = 3.0  # a cloud's luminance over that of the sky behind it


def print_distribution(label, errors):
    """Print the percentiles of `errors`, and the fraction above the limit."""
    percentiles = " ".join(f"{value:5.2f}" for value in np.percentile(errors, [0, 5, 50, 95, 100]))
    print(f"{label:44} {len(errors):3} {percentiles} {np.mean(np.array(errors) > MAX_RELATIVE_ERROR):8.0%}")


def main():
    """Render and fit the skies, and print the errors."""
    errors = {"smooth": [], "broken cloud": [], "sun 180 degrees off": []}
    sun_errors_deg = []
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for (clearness, brightness), elevation in itertools.product(PEREZ_SKIES, SUN_ELEVATIONS_DEG):
            scene = generate_sky("gendaylit", (SUN_AZIMUTH_DEG, elevation), "-P", clearness, brightness, "-s")
            frame = read_photo(render_picture(Path(directory, "sky.hdr"), scene, size=SIZE))
            dome = compute_luminance_map(frame, np.ones((SIZE, SIZE), bool), Fisheye())
            sun = direction(SUN_AZIMUTH_DEG, elevation)
            cases = {"smooth": (dome.luminance, sun)}
            if clearness > 1.5:
                noise = generate_fractal_noise((SIZE, SIZE), rng, zoom=2.0)
                is_cloud = noise > np.quantile(noise, rng.uniform(0.3, 0.7))
                cases["broken cloud"] = (np.where(is_cloud, CLOUD_CONTRAST, 1) * dome.luminance, sun)
                cases["sun 180 degrees off"] = (dome.luminance, direction(SUN_AZIMUTH_DEG + 180, elevation))
            for label, (luminance, assumed_sun) in cases.items():
                errors[label].append(fit_cie_sky(luminance, dome.usable, dome.rays, assumed_sun).relative_error)
            if fitted := estimate_sun(dome):
                sun_errors_deg.append(np.degrees(np.arccos(min(1, direction(*fitted) @ sun))))
    print(f"{'relative error':44}   n   min    5%   50%   95%   max rejected")
    for label, values in errors.items():
        print_distribution(f"Perez, {label}", values)
    median, worst = np.percentile(sun_errors_deg, [50, 100])
    print(f"sun fitted in {len(sun_errors_deg)} smooth skies: median error {median:.1f}, maximum {worst:.1f} degrees")
    for result in analyze_daylight(sys.argv[1:], lens="equirect"):
        print(f"{result.name:32} relative error {result.cie_relative_error}, type {result.sky.cie_type}")


if __name__ == "__main__":
    main()
