"""The hashes stored in a study's directory, which decide whether a scene is processed or a model is trained again.

The type names and keys below are part of the stored format. They do not follow the Python identifiers.
"""

from collections.abc import Sequence

from skygauge.core.fingerprints import CanonicalText, compute_fingerprint, format_fields
from skygauge.goes.filenames import ProductMetadata
from skygauge.goes.study.catalog import CatalogEntry, Pair, format_metadata
from skygauge.goes.study.ibtracs import Track
from skygauge.goes.study.matching import Match
from skygauge.goes.study.patch_dataset import PatchConfig
from skygauge.goes.study.variants import ModelVariant, TrainingPlan


def compute_match_fingerprint(pair: Pair, lightning: Sequence[CatalogEntry], tracks: Sequence[Track]) -> str:
    """Return the hash of a pair's files, its GLM files and the storm positions at its start time."""
    fields = {
        "identity": _format_identity(pair.metadata),
        "imagery": _format_entry(pair.imagery),
        "mask": _format_entry(pair.mask),
    }
    positions = [(track.storm_id, track.interpolate_position(pair.metadata.start)) for track in tracks]
    inputs = (format_fields("Pair", fields), [_format_entry(entry) for entry in lightning], positions)
    return compute_fingerprint(ascii(inputs).encode())


def compute_training_fingerprint(
    variant: ModelVariant, config: PatchConfig, plan: TrainingPlan, matches: Sequence[Match]
) -> str:
    """Return the hash of everything that determines a trained model."""
    overrides = {key: value for key, value in plan.recipe_overrides.items() if value is not None}
    inputs = (
        format_fields("Version", variant.to_dict()),
        format_fields("Cutting", config.to_dict()),
        plan.classes,
        plan.split_by,
        {} if variant.method == "logistic" else overrides,
        [match.fingerprint for match in matches],
    )
    return compute_fingerprint(repr(inputs).encode())


def _format_identity(metadata: ProductMetadata | None) -> CanonicalText | None:
    return None if metadata is None else format_fields("Identity", format_metadata(metadata))


def _format_entry(entry: CatalogEntry) -> CanonicalText:
    fields = {
        "path": entry.path,
        "identity": _format_identity(entry.metadata),
        "stamp": entry.stamp,
        "fault": entry.error,
    }
    return format_fields("Indexed", fields)
