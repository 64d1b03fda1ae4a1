"""A flat layer of cumulus with a known wind, seen through a lens."""

from functools import cache

import cv2
import numpy as np

from skygauge.camera.lens import compute_ray_grid

TEXTURE_SIDE = 1024
TEXELS_PER_HEIGHT = 70
CLEAR_COLOR = np.array([70, 120, 200], np.float32)


@cache
def create_density(seed):
    """Return a periodic field of unit variance, with the power-law spectrum of cumulus."""
    frequency = np.hypot(np.fft.fftfreq(TEXTURE_SIDE)[:, None], np.fft.rfftfreq(TEXTURE_SIDE))
    noise = np.random.default_rng(seed).normal(size=(TEXTURE_SIDE, TEXTURE_SIDE))
    density = np.fft.irfft2(np.fft.rfft2(noise) * np.hypot(frequency, 0.01) ** -1.8)
    return ((density - density.mean()) / density.std()).astype(np.float32)


def render_cloud_layer(lens, size, distance_heights=0.0, from_deg=250.0, *, seed=0, threshold=0.0, sun=None):
    """Return the image and the cloud opacity after the layer has moved by `distance_heights`.

    Cloud is where the density exceeds `threshold`. `sun` is a unit vector.
    """
    rays = compute_ray_grid(lens, size, size)
    upwind = distance_heights * np.array([np.sin(np.radians(from_deg)), np.cos(np.radians(from_deg))])
    coordinates = rays.directions[..., :2] / np.maximum(rays.directions[..., 2:], 0.05) + upwind
    texels = (coordinates * TEXELS_PER_HEIGHT % TEXTURE_SIDE).astype(np.float32)
    density = cv2.remap(create_density(seed), texels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP) - threshold
    opacity = np.clip(density / 0.4 + 0.3, 0, 1)
    clear = CLEAR_COLOR + 70 * (1 - rays.directions[..., 2:]) ** 2
    if sun is not None:
        distance_deg = np.degrees(np.linalg.norm(rays.directions - sun, axis=-1, keepdims=True))
        clear = clear + 450 * np.exp(-distance_deg / 4)
    cloud = 225 - 30 * np.clip(density, 0, 3)[..., None] + np.array([0, 2, 8])
    rgb = np.minimum(clear, 255) * (1 - opacity[..., None]) + cloud * opacity[..., None]
    return (rgb * rays.above_horizon[..., None]).astype(np.uint8), opacity
