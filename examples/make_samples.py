"""Render the samples of the docs into the current directory, and print their true values."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from skygauge.camera.lens import Fisheye
from skygauge.datasets.render import render_dome, render_scene

scene = render_scene((960, 540), cover=0.4, seed=28)
Image.fromarray(scene.rgb).save("sky.jpg", quality=90)
print(f"sky.jpg has a cloud cover of {scene.cloud_cover:.2f}")

dome = render_dome(12, Fisheye(), (400, 400), (180, 35), noise=0.03)
cv2.imwrite("dome.hdr", dome[..., None] * np.array([1.6, 1.0, 0.6], np.float32))
print("dome.hdr is CIE type 12, with the sun at 180,35")

Path("series").mkdir(exist_ok=True)
for index in range(6):
    frame = np.where(
        scene.labels[..., None] == 0,
        scene.rgb,
        np.vstack([np.roll(scene.rgb[:270], 10 * index, axis=1), scene.rgb[270:]]),
    )
    Image.fromarray(frame).save(f"series/20250621_1200{index}0.jpg", quality=90)
print("series/ has clouds that move to the right at 1 px/s")
