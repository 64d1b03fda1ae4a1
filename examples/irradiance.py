"""Convert a sky camera's forecast to global horizontal irradiance, with pvlib's clear-sky model.

    python examples/irradiance.py FRAMES camera.toml

The camera file needs the location, the time zone and the lens. No pyranometer has checked this conversion, and its
constants are rough guesses: fit them to your own measurements before you rely on it.
"""

import sys

import pandas as pd
from pvlib.location import Location

import skygauge
from skygauge.pipeline.camera_file import read_camera_file

LEADS_MIN = (1, 5, 15)
OVERCAST_FRACTION = 0.3  # the irradiance under full cloud, over that of a clear sky

frames, camera_path = sys.argv[1:]
camera = read_camera_file(camera_path)
*_, sky = skygauge.analyze_sequence(frames, camera=camera, forecast=LEADS_MIN)
if sky.forecast is None or sky.sun_elevation is None:
    sys.exit(f"The last frame has no forecast or no sun position. {sky.message}")

forecast = pd.DataFrame(sky.forecast, dtype=float)
forecast.index = pd.Timestamp(sky.time) + pd.to_timedelta(forecast.pop("lead_min"), unit="min")
clear_sky = Location(*camera.location).get_clearsky(forecast.index)
# If the sun is out of view, the cover is the probability that it is hidden.
occlusion = forecast["sun_occlusion"].fillna(forecast["cloud_cover"])
direct = (clear_sky["ghi"] - clear_sky["dhi"]) * (1 - occlusion)
diffuse = clear_sky["dhi"] + forecast["cloud_cover"] * (OVERCAST_FRACTION * clear_sky["ghi"] - clear_sky["dhi"])
print(forecast.assign(clear_ghi_w_m2=clear_sky["ghi"].round(), ghi_w_m2=(direct + diffuse).round()).rename_axis("time"))
