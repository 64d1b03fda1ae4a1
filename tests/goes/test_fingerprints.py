"""The expected digests were computed by release 0.4.0. A change would process and train every stored study again."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from skygauge.goes.filenames import ProductMetadata
from skygauge.goes.study.catalog import CatalogEntry, Pair, read_index, write_index
from skygauge.goes.study.fingerprints import compute_match_fingerprint, compute_training_fingerprint
from skygauge.goes.study.ibtracs import Track
from skygauge.goes.study.matching import Match
from skygauge.goes.study.patch_dataset import PatchConfig
from skygauge.goes.study.variants import VARIANTS, TrainingPlan

START = datetime(2025, 6, 1, 18, 1, 17, tzinfo=UTC)


def test_compute_match_fingerprint_keeps_stored_digests():
    metadata = ProductMetadata("CMIP", 19, "C", START, 13)
    imagery = CatalogEntry("/données/cmip.nc", metadata, "10:20")
    pair = Pair(metadata, imagery, CatalogEntry("/données/acm.nc", ProductMetadata("ACM", 19, "C", START), "30:40"))
    lightning = CatalogEntry("/données/glm.nc", ProductMetadata("GLM", 19, "", START), "50:60")
    track = Track(
        storm_id="2025152N30280",
        name="ANA",
        time_s=START.timestamp() + np.array([-3600.0, 3600.0]),
        latitude=np.array([30.0, 31.0]),
        longitude=np.array([-80.0, -81.0]),
        is_tropical=np.ones(2, bool),
    )
    assert compute_match_fingerprint(pair, [], []) == "7e418732441f"
    assert compute_match_fingerprint(pair, [lightning], [track]) == "a50c65b8fc32"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("baseline", "7b40fed1afee"),
        ("a", "0929a9fe699d"),
        ("b", "fc3f2fa837ab"),
        ("c", "091bf93aded8"),
        ("d", "49ea0c97533b"),
        ("cnn", "c9a13753ce85"),
        ("unet", "5a7c77500406"),
    ],
)
def test_compute_training_fingerprint_keeps_stored_digests(name, expected):
    variant = VARIANTS[name]
    plan = TrainingPlan(models=("a",), recipe_overrides={"epochs": 3, "batch_size": None, "learning_rate": 0.01})
    matches = [
        Match(scene_id="", time="", imagery_path="", mask_path="", fingerprint=value) for value in ("aaa", "bbb")
    ]
    assert compute_training_fingerprint(variant, PatchConfig(variant.patch_size), plan, matches) == expected


def test_match_keeps_stored_keys():
    line = (
        '{"scene": "G19-C-20250601T180117", "time": "2025-06-01T18:01:17+00:00", "imagery": "a.nc", "mask": "b.nc", '
        '"stamp": "7e418732441f", "valid_share": 0.9, "cloud_fraction": 0.5, "flashes": 2, '
        '"lightning_files": ["c.nc"], "storms": []}'
    )
    match = Match.from_dict(json.loads(line))
    assert (match.valid_fraction, match.flash_count, match.fingerprint) == (0.9, 2, "7e418732441f")
    assert json.dumps(match.to_dict()) == line


def test_read_index_keeps_stored_columns(tmp_path):
    text = (
        "path,product,satellite,sector,band,start,stamp,fault\na.nc,CMIP,19,C,13,2025-06-01 18:01:17+00:00,10:20,bad\n"
    )
    (tmp_path / "index.csv").write_text(text)
    entries = read_index(tmp_path / "index.csv")
    assert entries == [CatalogEntry("a.nc", ProductMetadata("CMIP", 19, "C", START, 13), "10:20", "bad")]
    write_index(tmp_path / "copy.csv", entries)
    assert (tmp_path / "copy.csv").read_text() == text
