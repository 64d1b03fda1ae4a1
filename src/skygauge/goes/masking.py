"""The cloud mask of a scan, by the physical tests or by a trained model."""

from dataclasses import dataclass, replace

import numpy as np

from skygauge.core.arrays import Array, FloatMap
from skygauge.goes import physical, spectral
from skygauge.goes.channels import Role
from skygauge.goes.grid import Window, expand_window, offset_window
from skygauge.goes.inference import predict_pixel_probabilities
from skygauge.goes.scenes import INVALID, Scan, Scene
from skygauge.goes.surface_temperature import TemperatureField
from skygauge.goes.terrain import CellLayout, Terrain, load_terrain
from skygauge.models.loading import Model

PHYSICAL_METHOD = "physical"
STORED_METHOD = "stored"  # the file is a cloud mask itself


@dataclass(frozen=True, eq=False)
class CloudMask:
    """The result for one window of a scan.

    Attributes
    ----------
    scene : Scene
        The input pixels and their georeference.
    mask : ndarray of uint8, shape (rows, columns)
        0 for clear, 1 for cloud, or `INVALID`.
    probability : ndarray of float32 or None
        The cloud score in [0, 1], with NaN for invalid pixels. A stored mask has none.
    method : str
        "physical", "stored", or a model's identity.
    channels : tuple of str
        The roles of the channels that were used.
    classes : ndarray of uint8 or None
        With a storm model, each pixel's index into `class_names`.
    """

    scene: Scene
    mask: Array
    probability: FloatMap | None
    method: str
    channels: tuple[str, ...] = ()
    classes: Array | None = None
    class_names: tuple[str, ...] = ()

    def crop(self, window: Window) -> CloudMask:
        """Return a window, given in the rows and columns of the scan's grid."""
        index = offset_window(window, self.scene.window)
        return replace(
            self,
            scene=self.scene.crop(window),
            mask=self.mask[index],
            probability=None if self.probability is None else self.probability[index],
            classes=None if self.classes is None else self.classes[index],
        )


def compute_cloud_fraction(mask: Array) -> float | None:
    """Return the cloud fraction of the valid pixels to 4 decimals, or None if there are none."""
    valid_count = np.count_nonzero(mask != INVALID)
    return round(float(np.count_nonzero(mask == 1) / valid_count), 4) if valid_count else None


def get_input_window(scan: Scan, window: Window, model: Model | None) -> Window:
    """Return the pixels that must be read for the mask of `window` to equal that part of the whole scan's mask."""
    if scan.primary.role == "mask":
        return window
    if model is not None:
        return scan.grid.window
    layout = CellLayout(scan.grid.pixel_km)
    return expand_window(window, physical.compute_halo_px(layout), scan.grid.shape, layout.block_px)


def mask_scan(
    scan: Scan, window: Window | None = None, *, model: Model | None = None, field: TemperatureField | None = None
) -> CloudMask:
    """Return the cloud mask of a window of a scan, by default all of it, using every channel that the scan has."""
    window = window or scan.grid.window
    scene = scan.read_scene(get_input_window(scan, window, model))
    if scan.primary.role == "mask":
        return CloudMask(scene, scene.values, None, STORED_METHOD)
    if model is not None:
        return _apply_model(scene, model).crop(window)
    return _apply_physical_tests(scene, window, field, scan)


def mask_scene(scene: Scene, model: Model | None = None) -> CloudMask:
    """Return the cloud mask of brightness temperatures in memory, by `model` or else by the window tests."""
    return _apply_physical_tests(scene, scene.window, None, None) if model is None else _apply_model(scene, model)


def _apply_physical_tests(scene: Scene, window: Window, field: TemperatureField | None, scan: Scan | None) -> CloudMask:
    terrain = load_terrain(scene.grid, scene.window)
    day_of_year = scene.time.timetuple().tm_yday if scene.time else None
    surface_k = field.sample_cells(terrain, scene.time) if field else None
    clear_k = physical.estimate_clear_temperature(scene.values, terrain, day_of_year, surface_k)

    # Only the clear temperature needs the whole halo. The tests of each pixel need a few cells around it.
    layout = terrain.layout
    inner = expand_window(window, 3 * layout.cell_px, scene.grid.shape, layout.block_px)
    top, left = (span.start // layout.cell_px for span in offset_window(inner, scene.window))
    scene = scene.crop(inner)
    terrain = load_terrain(scene.grid, inner)
    clear_k = clear_k[top : top + len(terrain.latitude), left : left + terrain.latitude.shape[1]]
    margin = physical.compute_thermal_margin(scene.values, clear_k, terrain)
    roles = _add_spectral_margins(margin, scene, scan, clear_k, terrain) if scan else []
    probability = physical.convert_margin_to_probability(margin)
    return CloudMask(scene, _apply_threshold(probability, 0.5), probability, PHYSICAL_METHOD, ("window", *roles)).crop(
        window
    )


def _add_spectral_margins(
    margin: FloatMap, scene: Scene, scan: Scan, clear_k: FloatMap, terrain: Terrain
) -> list[Role]:
    """Raise `margin` in place to those of the scan's other channels. Return the roles that were used."""
    if not scan.secondary or scan.time is None:
        return []
    illumination = spectral.compute_illumination(terrain, scan.time, scan.grid.satellite_position_km)
    margins: dict[Role, FloatMap] = {}
    if midwave := scan.secondary.get("midwave"):
        margins["midwave"] = spectral.compute_midwave_margin(
            scan.read_secondary("midwave", scene.window),
            scene.values,
            clear_k,
            terrain,
            illumination,
            has_co2_absorption=midwave.has_co2_absorption,
        )
    role: Role = "red" if "red" in scan.secondary else "near_infrared"
    if role in scan.secondary and illumination.solar_cosine.max() > spectral.REFLECTANCE_COSINE:
        margins[role] = spectral.compute_reflectance_margin(
            scan.read_secondary(role, scene.window),
            scene.values,
            terrain,
            illumination,
            is_near_infrared=role == "near_infrared",
            is_sun_normalized=scan.secondary[role].is_sun_normalized,
        )
    for other in margins.values():
        np.copyto(margin, other, where=other > margin)  # false for NaN on either side
    return list(margins)


def _apply_threshold(probability: FloatMap, threshold: float) -> Array:
    mask = (probability >= threshold).view(np.uint8)
    mask[np.isnan(probability)] = INVALID
    return mask


def _apply_model(scene: Scene, model: Model) -> CloudMask:
    by_class = predict_pixel_probabilities(model, scene.values)
    probability = np.clip(sum(by_class[1:], by_class[0]), 0, 1)
    probability[np.isnan(scene.values)] = np.nan
    mask = _apply_threshold(probability, model.card.settings["threshold"])
    classes = None
    if len(by_class) > 1:
        classes, best = mask.copy(), by_class[0]
        for index, class_probability in enumerate(by_class[1:], start=2):
            classes[(class_probability > best) & (mask == 1)] = index
            best = np.maximum(best, class_probability)
    return CloudMask(scene, mask, probability, model.identity, ("window",), classes, tuple(model.card.classes))
