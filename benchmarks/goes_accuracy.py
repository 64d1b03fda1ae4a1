"""Score the physical cloud mask against reference masks.

    python -m benchmarks.goes_accuracy MASK IMAGERY [CHANNEL...] [--landsat FILE...] [--points FILE]

MASK is NOAA's clear sky mask, and IMAGERY and CHANNEL are ABI files of the same scan. A Landsat file is named
..._PPPRRR_YYYYMMDD.nc, and has brightness_temperature, cloud_mask, pixel_km and time. The points are a CSV with the
columns of NREL's NSRDB: time, latitude, temp_11_0um_nom, air_temperature and CLAVR-x's cloud_type.
"""

import argparse
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pandas
import xarray

from skygauge.goes.masking import mask_scan, mask_scene
from skygauge.goes.physical import cloud_probability
from skygauge.goes.scenes import open_scan_series, read_cloud_mask

SITE_RADIUS_PX = 10  # 25 km in the middle latitudes


def format_scores(mask, target):
    """Return the pixel accuracy, and the fraction of sites whose cover is wrong by over 0.25, with a site per pixel."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SITE_RADIUS_PX + 1,) * 2).astype(np.float32)
    cover_errors = cv2.filter2D((mask == 1).astype(np.float32) - (target == 1), -1, disc / disc.sum())
    return f"accuracy {np.mean(mask == target):.4f}, sites off by over 0.25: {np.mean(np.abs(cover_errors) > 0.25):.1%}"


def score_scan(mask_path, paths):
    """Print the scores of a scan, with its other channels, and of its clouds over a winter surface."""
    target = read_cloud_mask(mask_path).values
    with open_scan_series(paths) as series:
        [scan] = series
        scene = scan.read_scene()
        print(f"window channel: {format_scores(mask_scene(scene).mask, target)}")
        if scan.secondary:
            print(f"with {', '.join(scan.secondary)}: {format_scores(mask_scan(scan).mask, target)}")
    # High cloud tops keep their temperature, while the surface and low clouds cool.
    surface_weight = np.clip((scene.values - 220) / (np.median(scene.values[target == 0]) - 220), 0, 1)
    for cooling_k in (15, 25, 35):
        winter = replace(
            scene, values=scene.values - cooling_k * surface_weight, time=scene.time.replace(month=1, day=15)
        )
        print(f"in January, {cooling_k} K colder: {format_scores(mask_scene(winter).mask, target)}")


def score_landsat(path):
    """Print the accuracy on a Landsat scene, whose latitude follows from its WRS-2 row."""
    data = xarray.open_dataset(path)
    wrs_row = int(path.stem.split("_")[-2][3:])
    latitude = np.degrees(np.arcsin(np.sin(np.radians(98.2)) * np.sin(np.radians((60 - wrs_row) * 360 / 248))))
    kelvin = data.brightness_temperature.values
    day_of_year = datetime.fromisoformat(data.time).timetuple().tm_yday
    is_cloud = cloud_probability(kelvin, latitude, day_of_year, pixel_km=data.pixel_km) > 0.5
    is_valid = np.isfinite(kelvin) & (data.cloud_mask.values < 2)
    print(f"{path.name}: accuracy {np.mean((is_cloud == data.cloud_mask.values)[is_valid]):.3f}")


def score_points(path):
    """Print the accuracy on every sixth point, each as a uniform scene, without and with the air temperature."""
    points = pandas.read_csv(path, parse_dates=["time"]).query("cloud_type >= 0 and temp_11_0um_nom > 150")[::6]
    for label, offset_k in (("climatology", np.nan), ("air temperature", 273.15)):
        is_cloud = [
            cloud_probability(
                np.full((1, 1), point.temp_11_0um_nom),
                point.latitude,
                point.time.day_of_year,
                surface_temperature_k=point.air_temperature + offset_k,
            ).item()
            > 0.5
            for point in points.itertuples()
        ]
        print(f"{len(points)} points with the {label}: accuracy {np.mean(is_cloud == (points.cloud_type > 1)):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mask", type=Path)
    parser.add_argument("imagery", type=Path, nargs="+")
    parser.add_argument("--landsat", type=Path, nargs="+", default=[])
    parser.add_argument("--points", type=Path)
    arguments = parser.parse_args()
    score_scan(arguments.mask, arguments.imagery)
    for landsat_path in arguments.landsat:
        score_landsat(landsat_path)
    if arguments.points:
        score_points(arguments.points)
