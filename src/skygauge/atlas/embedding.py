"""A two-dimensional UMAP embedding of descriptors, into which further records can be embedded without refitting.

UMAP: L. McInnes, J. Healy and J. Melville, arXiv:1802.03426, 2018.
"""

import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skygauge.atlas.migration import migrate_descriptors
from skygauge.camera.descriptor import DESCRIPTOR_LENGTH
from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, UsageError, check_format_version, format_exception_message
from skygauge.core.files import check_replaceable, write_text
from skygauge.core.record import CONDITIONS, Record
from skygauge.models.loading import WEIGHTS_DIRECTORY

FORMAT_VERSION = 1
REFERENCE_ATLAS_PATH = WEIGHTS_DIRECTORY / "atlas.json"
UMAP_NEIGHBOR_COUNT, UMAP_MIN_DISTANCE = 100, 0.1  # as in the daylit-sky study
MIN_POINTS, MAX_FITTED_POINTS = 5, 20_000
INTERPOLATION_NEIGHBOR_COUNT = 8
_GROUP_RADIUS = 0.1  # as a fraction of the embedding's extent
_BLOCK_SIZE = 512  # descriptors per block of the distance matrix, which bounds memory


@dataclass(frozen=True, eq=False)
class Atlas:
    """Embedded frames, one per row of each array. Unmeasured values are NaN.

    Attributes
    ----------
    space : str
        The descriptor space, as in `Model.descriptor_space`.
    descriptors : ndarray, shape (n, 16)
        Unit vectors.
    positions : ndarray, shape (n, 2)
        Coordinates in the embedding, in arbitrary units.
    condition : ndarray, shape (n,)
        Indices into `CONDITIONS`, as floats.
    cover : ndarray, shape (n,)
        Cloud cover in [0, 1].
    motion : ndarray, shape (n,)
        Cloud speed in pixels per second.
    """

    space: str
    descriptors: Array
    positions: Array
    condition: Array
    cover: Array
    motion: Array

    def embed_records(self, records: Sequence[Record], space: str) -> Atlas:
        """Return an atlas of `records`, each positioned among its nearest neighbours in this atlas.

        Parameters
        ----------
        records : sequence of Record
            Records that have a descriptor.
        space : str
            The descriptor space of `records`.

        Raises
        ------
        UsageError
            If `space` differs from this atlas's.
        """
        if space != self.space:
            raise UsageError(
                f"The atlas was made with another descriptor ({self.space}) than these frames ({space}). "
                "Fit a new atlas with --new."
            )
        descriptors = _stack_descriptors(records)
        positions = np.zeros((len(descriptors), 2))
        for start in range(0, len(descriptors), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            positions[block] = self._interpolate_positions(descriptors[block])
        return _create_atlas(records, space, positions)

    def _interpolate_positions(self, descriptors: Array) -> Array:
        """Return the mean position of each descriptor's neighbours, weighted by inverse squared cosine distance."""
        distances = np.maximum(1 - descriptors @ self.descriptors.T, 1e-7)
        neighbor_count = min(INTERPOLATION_NEIGHBOR_COUNT, distances.shape[1])
        neighbors = np.argpartition(distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
        weights = np.take_along_axis(distances, neighbors, 1) ** -2.0
        neighbor_positions = self.positions[neighbors]
        # A mean over separate clusters would lie between them, so only the group with the largest weight counts.
        separations = np.linalg.norm(neighbor_positions[:, :, None] - neighbor_positions[:, None], axis=3)
        groups = separations <= _GROUP_RADIUS * np.ptp(self.positions, axis=0).max()
        best_group = np.einsum("pmn,pn->pm", groups, weights).argmax(axis=1)
        weights = np.where(groups[np.arange(len(groups)), best_group], weights, 0)
        return np.asarray(np.einsum("pn,pnx->px", weights / weights.sum(axis=1, keepdims=True), neighbor_positions))

    def save(self, path: Path) -> None:
        """Write the atlas as JSON. Raises `UsageError` if `path` is an existing file that is not an atlas."""
        check_atlas_path(path)
        arrays = {  # the keys are part of the file format
            "descriptors": self.descriptors,
            "positions": self.positions,
            "condition": self.condition,
            "cover": self.cover,
            "motion": self.motion,
        }
        lists = {key: np.ma.masked_invalid(array.round(4)).tolist() for key, array in arrays.items()}  # NaN is null
        document = {"format_version": FORMAT_VERSION, "space": self.space} | lists
        write_text(path, json.dumps(document, separators=(",", ":")) + "\n")


def check_atlas_path(path: Path) -> None:
    """Raise `UsageError` unless `path` ends in .json and is either absent, empty or a saved atlas."""
    if path.suffix.casefold() != ".json":
        raise UsageError(f"The atlas file must end in .json, got {path}.")
    check_replaceable(path, _is_atlas_file, UsageError)


def _is_atlas_file(path: Path) -> bool:
    try:
        load_atlas(path)
    except InputError:
        return False
    return True


def load_atlas(path: Path = REFERENCE_ATLAS_PATH) -> Atlas:
    """Read a saved atlas, and migrate its descriptors if they are of an earlier release's model.

    Parameters
    ----------
    path : Path, default the shipped reference atlas

    Raises
    ------
    InputError
        If `path` is unreadable, is not an atlas, or has a later format version.
    """
    try:
        document = json.loads(path.read_bytes())
        check_format_version(path, document["format_version"], FORMAT_VERSION, InputError)
        atlas = Atlas(
            space=str(document["space"]),
            descriptors=np.array(document["descriptors"], float),
            positions=np.array(document["positions"], float),
            condition=np.array(document["condition"], float),
            cover=np.array(document["cover"], float),
            motion=np.array(document["motion"], float),
        )
        count = len(atlas.cover)
        shapes = [atlas.descriptors.shape, atlas.positions.shape, atlas.condition.shape, atlas.motion.shape]
        expected_shapes = [(count, DESCRIPTOR_LENGTH), (count, 2), (count,), (count,)]
        if shapes != expected_shapes:
            raise ValueError(f"the array shapes are {shapes}, expected {expected_shapes}")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a saved atlas: {format_exception_message(error)}.") from error
    unit_descriptors = atlas.descriptors / np.linalg.norm(atlas.descriptors, axis=1, keepdims=True)  # saved rounded
    descriptors, space = migrate_descriptors(unit_descriptors, atlas.space)
    return replace(atlas, descriptors=descriptors, space=space)


def build_atlas(records: Sequence[Record], space: str) -> Atlas:
    """Fit a UMAP embedding to the descriptors of `records`.

    Above `MAX_FITTED_POINTS` records, an evenly spaced subset is fitted and the others are interpolated.

    Parameters
    ----------
    records : sequence of Record
        Records that have a descriptor.
    space : str
        Their descriptor space.

    Raises
    ------
    UsageError
        If there are fewer than `MIN_POINTS` records.
    """
    if len(records) < MIN_POINTS:
        raise UsageError(
            f"A new atlas needs at least {MIN_POINTS} frames with sky, got {len(records)}. "
            "Omit --new and --save to use the reference atlas."
        )
    fitted_records = records[:: math.ceil(len(records) / MAX_FITTED_POINTS)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # on optional dependencies, and that a seed disables threads
        import umap

        reducer = umap.UMAP(
            metric="cosine",
            n_neighbors=min(UMAP_NEIGHBOR_COUNT, len(fitted_records) - 1),
            min_dist=UMAP_MIN_DISTANCE,
            random_state=0,
        )
        atlas = _create_atlas(fitted_records, space, reducer.fit_transform(_stack_descriptors(fitted_records)))
    return atlas if len(fitted_records) == len(records) else atlas.embed_records(records, space)


def assign_clusters(atlases: Sequence[Atlas], cluster_count: int) -> list[Array]:
    """Fit K-means to the descriptors of the first of `atlases`, and return the cluster indices of each.

    Raises `UsageError` unless `cluster_count` is between 1 and the number of points in the first atlas.
    """
    from sklearn.cluster import KMeans

    point_count = len(atlases[0].descriptors)
    if not 1 <= cluster_count <= point_count:
        raise UsageError(f"--clusters must be from 1 to the number of points, {point_count}, got {cluster_count}.")
    kmeans = KMeans(cluster_count, n_init=4, random_state=0).fit(atlases[0].descriptors)
    return [kmeans.predict(atlas.descriptors) for atlas in atlases]


def encode_conditions(conditions: Sequence[str | None]) -> Array:
    """Return each condition's index into `CONDITIONS` as a float, or NaN where it is empty or None."""
    indices: dict[str | None, int] = {condition: index for index, condition in enumerate(CONDITIONS)}
    return np.array([indices.get(condition) for condition in conditions], float)


def _stack_descriptors(records: Sequence[Record]) -> Array:
    return np.array([record.descriptor for record in records], float).reshape(-1, DESCRIPTOR_LENGTH)


def _create_atlas(records: Sequence[Record], space: str, positions: Array) -> Atlas:
    return Atlas(
        space=space,
        descriptors=_stack_descriptors(records),
        positions=positions.astype(float),
        condition=encode_conditions([record.condition for record in records]),
        cover=np.array([record.cloud_cover for record in records], float),
        motion=np.array([record.motion_px_s for record in records], float),
    )
