"""The patch grid of an image: its settings, its feature groups and the nine classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, RGB, Array, BoolMap, Size, get_image_size
from skygauge.core.errors import UsageError
from skygauge.core.record import Light
from skygauge.media.resize import resize_image, resize_mask
from skygauge.patches.features import FEATURE_COUNT, compute_features_at, compute_patch_origins

# In APEX's order: a class index is 3 times the light's index plus the element's index.
PATCH_LIGHTS: tuple[Light, ...] = ("day", "night", "twilight")
ELEMENTS = ("sky", "cloud", "other")
ELEMENT_LABELS = (CLEAR, CLOUD, NOT_SKY)
CLASSES = tuple(f"{light}-{element}" for light in PATCH_LIGHTS for element in ELEMENTS)
LABEL_OF_CLASS = np.array(ELEMENT_LABELS * len(PATCH_LIGHTS), np.uint8)
FEATURE_GROUP_SIZES = {"published": FEATURE_COUNT, "color": 3, "neighbors": 20, "photo": 9, "height": 3}
CONTEXT_GROUPS = ("neighbors", "photo", "height")  # these need the whole image, so masked photos cannot provide them
DEFAULT_PATCH_SIZE = 64
_MIN_OPAQUE_COVERAGE = 0.95


@dataclass(frozen=True, kw_only=True)
class PatchSettings:
    """The preprocessing and patch geometry. A model's card stores them, so that training and inference agree.

    Attributes
    ----------
    patch_size, stride : int, default 64
        In pixels of the preprocessed image.
    blur : int, default 0
        The kernel size of a median filter, or 0 for none. APEX uses 9.
    max_side : int, optional
        Images whose longer side exceeds this many pixels are downscaled to it.
    features : tuple of str, default all
        Keys of `FEATURE_GROUP_SIZES`.
    """

    patch_size: int = DEFAULT_PATCH_SIZE
    stride: int = DEFAULT_PATCH_SIZE
    blur: int = 0
    max_side: int | None = None
    features: tuple[str, ...] = tuple(FEATURE_GROUP_SIZES)

    def __post_init__(self) -> None:
        if self.blur and (self.blur < 3 or self.blur % 2 == 0):
            raise UsageError(f"blur must be 0 or an odd number of at least 3, got {self.blur}.")
        for name, value in (("patch_size", self.patch_size), ("stride", self.stride)):
            if value < 2:
                raise UsageError(f"{name} must be at least 2, got {value}.")
        if not self.features or set(self.features) - set(FEATURE_GROUP_SIZES):
            raise UsageError(
                f"features must be among {', '.join(FEATURE_GROUP_SIZES)}, got '{','.join(self.features)}'."
            )

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> PatchSettings:
        """Return the settings that `to_json` serialised."""
        return cls(
            patch_size=values["patch_size"],
            stride=values["stride"],
            blur=values["blur"],
            max_side=values["max_side"],
            features=tuple(values["features"]),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the settings under the keys of the card and patch file formats."""
        return {
            "patch_size": self.patch_size,
            "stride": self.stride,
            "blur": self.blur,
            "max_side": self.max_side,
            "features": list(self.features),
        }

    @property
    def decode_pixels(self) -> int | None:
        """The pixel count at which an image must be decoded, or None for full resolution."""
        return self.max_side**2 if self.max_side else None

    def compute_working_size(self, size: Size) -> Size:
        """Return the size to which an image of `size` is downscaled. Each side still fits one patch."""
        scale = min(1.0, self.max_side / max(size)) if self.max_side else 1.0
        width, height = (max(min(side, self.patch_size), round(side * scale)) for side in size)
        return width, height

    def get_feature_columns(self, groups: tuple[str, ...]) -> Array:
        """Return the column indices of `groups` in the feature vectors that these settings produce."""
        present_groups = [name for name in FEATURE_GROUP_SIZES if name in self.features]
        group_of_column = np.repeat(present_groups, [FEATURE_GROUP_SIZES[name] for name in present_groups])
        return np.flatnonzero(np.isin(group_of_column, groups))


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """The positions of the patches in an image of `size`. `tops` and `lefts` are their first rows and columns."""

    size: Size
    tops: Array
    lefts: Array
    patch_size: int
    stride: int

    def find_nearest_patches(self, size: Size) -> tuple[Array, Array]:
        """Return the nearest patch row of each pixel row, and patch column of each pixel column, at `size`."""

        def find_along_axis(starts: Array, grid_length: int, length: int) -> Array:
            # The edge-aligned last patch is treated as if on the regular grid, so it gets only the remaining strip.
            centers = np.arange(len(starts)) * self.stride + self.patch_size / 2
            borders = np.minimum((centers[:-1] + centers[1:]) / 2, starts[:-1] + max(self.patch_size, self.stride))
            return np.searchsorted(borders, (np.arange(length) + 0.5) * grid_length / length)

        return find_along_axis(self.tops, self.size[1], size[1]), find_along_axis(self.lefts, self.size[0], size[0])

    def upsample_to_pixels(self, values: Array, size: Size) -> Array:
        """Return a map of `size` in which each pixel has the value of the patch with the nearest centre."""
        rows, columns = self.find_nearest_patches(size)
        return values[:, columns].take(rows, axis=0)

    def compute_coverage(self, mask: BoolMap) -> Array:
        """Return the fraction of each patch in which `mask` is true. `mask` spans the image at any resolution."""
        if get_image_size(mask) != self.size:
            mask = resize_mask(mask, self.size)
        column_counts = np.stack([mask[top : top + self.patch_size].sum(axis=0) for top in self.tops])
        cumulative = np.pad(np.cumsum(column_counts, axis=1), ((0, 0), (1, 0)))
        counts = cumulative[:, self.lefts + self.patch_size] - cumulative[:, self.lefts]
        return np.asarray(counts / self.patch_size**2)


def get_class_indices(light: str) -> Array:
    """Return the indices into `CLASSES` of the three `ELEMENTS` in `light`."""
    return np.array([CLASSES.index(f"{light}-{element}") for element in ELEMENTS])


def prepare_image(rgb: RGB, size: Size, settings: PatchSettings) -> RGB:
    """Downscale and blur `rgb` as `settings` specify. `size` is the source's size, which may exceed that of `rgb`."""
    rgb = resize_image(rgb, settings.compute_working_size(size))
    return cv2.medianBlur(rgb, settings.blur) if settings.blur else rgb


def extract_patch_grid(rgb: RGB, settings: PatchSettings, opaque: BoolMap | None = None) -> tuple[PatchGrid, Array]:
    """Return the patches that cover a prepared image, and their features.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (height, width, 3)
        The result of `prepare_image`.
    settings : PatchSettings
    opaque : ndarray of bool, optional
        False where the image is transparent, at any resolution. Those pixels are excluded from the context features.

    Returns
    -------
    grid : PatchGrid
    features : ndarray of float32, shape (patch rows, patch columns, features)

    Raises
    ------
    InputError
        If the image is smaller than one patch.
    """
    tops, lefts = compute_patch_origins(rgb.shape, settings.patch_size, settings.stride, cover_edges=True)
    grid = PatchGrid(get_image_size(rgb), tops, lefts, settings.patch_size, settings.stride)
    local = compute_features_at(rgb, tops, lefts, settings.patch_size)
    red, green, blue = np.moveaxis(local[..., FEATURE_COUNT:] + np.float32(0.01), 2, 0)
    # The basis of the context features: red / blue, value, log deviation of value, and the non-uniform LBP fraction.
    summary = np.dstack([red / blue, local[..., 2], np.log(local[..., 5] + np.float32(0.002)), local[..., 15]])
    if opaque is not None and (is_opaque := grid.compute_coverage(opaque) >= _MIN_OPAQUE_COVERAGE).any():
        summary[~is_opaque] = np.median(summary[is_opaque], axis=0)
    compute_group = {
        "published": lambda: local[..., :FEATURE_COUNT],
        "color": lambda: np.dstack([red / blue, green / blue, blue - red]),
        "neighbors": lambda: _compute_neighbor_features(summary, grid),
        "photo": lambda: _compute_global_features(summary),
        "height": lambda: _compute_height_features(summary, grid),
    }
    features = np.dstack([compute_group[name]() for name in FEATURE_GROUP_SIZES if name in settings.features])
    return grid, features.astype(np.float32)


def _compute_neighbor_features(summary: Array, grid: PatchGrid) -> Array:
    """Return the local mean of `summary`, and its differences from two local means and the patches above and below."""
    step = max(1, round(grid.patch_size / grid.stride))
    near_mean = cv2.blur(summary, (2 * step + 1,) * 2, borderType=cv2.BORDER_REPLICATE)
    wide_mean = cv2.blur(summary, (6 * step + 1,) * 2, borderType=cv2.BORDER_REPLICATE)
    rows = np.arange(len(summary))
    above = summary.take(rows - step, axis=0, mode="clip")
    below = summary.take(rows + step, axis=0, mode="clip")
    return np.dstack([near_mean, summary - near_mean, summary - wide_mean, above - summary, below - summary])


def _compute_global_features(summary: Array) -> Array:
    """Return statistics of the image and of its smooth patches, which are mostly sky, and each patch's offsets."""
    red_ratio, value, contrast, _ = summary.reshape(-1, 4).T
    is_smooth = contrast <= np.quantile(contrast, 0.4)
    high_value = np.quantile(value, 0.9)
    low_red_ratio = np.quantile(red_ratio[is_smooth], 0.1)
    median_red_ratio = np.median(red_ratio[is_smooth])
    statistics = np.array(
        [value.mean(), high_value, low_red_ratio, median_red_ratio, np.median(value[is_smooth]), contrast.mean()]
    )
    return np.dstack(
        [
            np.broadcast_to(statistics, (*summary.shape[:2], len(statistics))),
            summary[..., 0] - low_red_ratio,
            summary[..., 0] - median_red_ratio,
            summary[..., 1] / (high_value + 0.01),
        ]
    )


def _compute_height_features(summary: Array, grid: PatchGrid) -> Array:
    """Return each patch's relative row, and the maximum contrast and minimum value from the top down to it."""
    relative_rows = (grid.tops + grid.patch_size / 2) / grid.size[1]
    return np.dstack(
        [
            np.broadcast_to(relative_rows[:, None], summary.shape[:2]),
            np.maximum.accumulate(summary[..., 2]),
            np.minimum.accumulate(summary[..., 1]),
        ]
    )
