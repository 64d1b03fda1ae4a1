"""Score the forecast on one camera's photos against persistence, blurred persistence and pysteps.

    python -m benchmarks.forecast_accuracy FRAMES --camera camera.toml

The frames must have a constant step that divides each lead time. The blur is chosen on the first half of the frames,
and both halves are reported. The truth is skygauge's own analysis of the later frame. pysteps 2 is scored if installed.
"""

import argparse
import time
from importlib.util import find_spec

import cv2
import numpy as np

import skygauge
from skygauge.camera.lens import compute_ray_grid
from skygauge.camera.segmentation import apply_sigmoid, unpack_logits
from skygauge.pipeline.camera_file import read_camera_file

BLUR_SIGMAS = (1, 2, 4, 8, 16)  # in map pixels
MIXTURE_WEIGHTS = np.linspace(0, 1, 11)


def compute_maps(sky, grid):
    """Return the cloud probability and the sky mask of a result, on `grid`."""
    sky_logits, cloud_logits = (
        cv2.resize(part, grid, interpolation=cv2.INTER_AREA) for part in unpack_logits(sky.pixels.packed)
    )
    return apply_sigmoid(cloud_logits), sky_logits > 0


def blur_maps(maps, masks, sigma):
    """Return each map blurred within its mask."""
    weights = masks.astype(np.float32)
    return np.array(
        [
            cv2.GaussianBlur(values * weight, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-6)
            for values, weight in zip(maps, weights, strict=True)
        ]
    )


def extrapolate_with_pysteps(maps, masks, step_counts):
    """Return forecasts (leads, frames, rows, columns) by Lucas-Kanade flow and semi-Lagrangian extrapolation."""
    import xarray
    from pysteps import motion
    from pysteps.extrapolation.semilagrangian import extrapolate

    forecasts = np.array([maps] * len(step_counts))
    for index in range(2, len(maps)):
        history = np.where(masks[index], maps[index - 2 : index + 1], np.nan)
        dataset = xarray.Dataset({"cloud": (("time", "y", "x"), history)}, attrs={"precip_var": "cloud"})
        flow = motion.get_method("lucaskanade")(dataset)
        velocity = np.stack([flow["velocity_x"], flow["velocity_y"]])
        moved = extrapolate(history[-1], velocity, step_counts, allow_nonfinite_values=True)
        forecasts[:, index] = np.where(np.isnan(moved), maps[index], moved)  # persistence where there is no inflow
    return forecasts


def score_lead(results, lead_index, step_count, maps, masks, solid_angle, extrapolated):
    """Print the scores of one lead time."""
    count = len(results) - step_count
    now, later = results[:count], results[step_count:]
    tuning = np.arange(count) < count // 2
    scale = np.divide(maps.shape[:0:-1], results[0].pixels.size)
    sun_x, sun_y = (np.array([(sky.sun_x, sky.sun_y) for sky in later]) * scale).astype(int).T
    areas = masks[:count] * solid_angle
    areas = areas / areas.sum(axis=(1, 2), keepdims=True)
    blurred = [blur_maps(maps[:count], masks[:count], sigma) for sigma in BLUR_SIGMAS]

    def compute_map_errors(forecasts):
        return np.nansum(areas * masks[step_count:] * (forecasts - maps[step_count:]) ** 2, axis=(1, 2))

    def compute_sun_errors(forecasts):
        return (np.array(forecasts) - [sky.sun_occlusion for sky in later]) ** 2

    def compute_cover_errors(forecasts):
        return np.abs(np.array(forecasts) - [sky.cloud_cover for sky in later])

    def select_best(errors):
        return min(errors, key=lambda values: values[tuning].mean())

    occlusions = np.array([sky.sun_occlusion for sky in now])
    covers = np.array([sky.cloud_cover for sky in now])
    blurred_suns = [values[np.arange(count), sun_y, sun_x] for values in blurred]
    lead_min = now[0].forecast[lead_index]["lead_min"]
    errors = {
        "cover MAE": {
            "skygauge": compute_cover_errors([sky.forecast[lead_index]["cloud_cover"] for sky in now]),
            "persistence": compute_cover_errors(covers),
        },
        "sun Brier": {
            "skygauge": compute_sun_errors([sky.forecast[lead_index]["sun_occlusion"] for sky in now]),
            "persistence": compute_sun_errors(occlusions),
            "blurred": select_best(map(compute_sun_errors, blurred_suns)),
            "blurred + persistence": select_best(
                compute_sun_errors(weight * values + (1 - weight) * occlusions)
                for values in blurred_suns
                for weight in MIXTURE_WEIGHTS
            ),
        },
        "map Brier": {
            "skygauge": compute_map_errors(np.array([sky.nowcast.cloud_probability[lead_min] for sky in now])),
            "persistence": compute_map_errors(maps[:count]),
            "blurred": select_best(map(compute_map_errors, blurred)),
        },
    }
    if extrapolated is not None:
        moved = extrapolated[lead_index, :count]
        errors["cover MAE"]["pysteps"] = compute_cover_errors(
            covers + (areas * (moved - maps[:count])).sum(axis=(1, 2))
        )
        errors["sun Brier"]["pysteps"] = compute_sun_errors(moved[np.arange(count), sun_y, sun_x])
        errors["map Brier"]["pysteps"] = compute_map_errors(moved)
    for half, rows in (("first half", tuning), ("second half", ~tuning)):
        for score, methods in errors.items():
            means = {method: values[rows].mean() for method, values in methods.items()}
            own = means.pop("skygauge")
            baselines = ", ".join(
                f"{method} {mean:.4f} (skill {1 - own / mean:+.2f})" for method, mean in means.items()
            )
            print(f"{lead_min:2g} min, {half}, {score}: {own:.4f}; {baselines}")


def main():
    """Print the scores, and the CPU time per frame with and without the forecast."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames")
    parser.add_argument("--camera", required=True, help="A calibrated camera file, with its location.")
    parser.add_argument("--leads", type=float, nargs="+", default=[1, 5, 15])
    parser.add_argument("--time", action="store_true", help="Also time an analysis without the forecast.")
    arguments = parser.parse_args()
    camera = read_camera_file(arguments.camera)
    leads_min = sorted(arguments.leads)
    start_s = time.process_time()
    results = list(skygauge.analyze_sequence(arguments.frames, camera=camera, forecast=leads_min))[1:]
    forecast_s = time.process_time() - start_s
    if any(sky.forecast is None or sky.sun_occlusion is None for sky in results):
        raise SystemExit("Each frame after the first must have a forecast and the sun in view.")
    step_s = np.median(np.diff([sky.offset_s for sky in results]))
    step_counts = [round(60 * lead_min / step_s) for lead_min in leads_min]
    grid = results[0].nowcast.velocity.shape[1::-1]
    maps, masks = map(np.array, zip(*(compute_maps(sky, grid) for sky in results), strict=True))
    solid_angle = compute_ray_grid(camera.lens, results[0].pixels.size, grid).solid_angle
    extrapolated = extrapolate_with_pysteps(maps, masks, step_counts) if find_spec("pysteps") else None
    for lead_index, step_count in enumerate(step_counts):
        score_lead(results, lead_index, step_count, maps, masks, solid_angle, extrapolated)
    print(f"The wind was measured in {sum(sky.wind_from is not None for sky in results)} of {len(results)} frames.")
    if arguments.time:
        start_s = time.process_time()
        sum(1 for _ in skygauge.analyze_sequence(arguments.frames, camera=camera))
        print(f"The forecast multiplies the CPU time by {forecast_s / (time.process_time() - start_s):.2f}.")


if __name__ == "__main__":
    main()
