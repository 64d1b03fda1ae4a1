"""A GOES study's directory: its index, its matches and its patches. Each step processes only what is new."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skygauge.core.cluster import Cluster
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import write_text
from skygauge.core.parallel import map_in_order
from skygauge.core.progress import track_progress
from skygauge.core.tables import write_table
from skygauge.goes.study.catalog import CatalogEntry, Pair, find_pairs, index_files, read_index, write_index
from skygauge.goes.study.fingerprints import compute_match_fingerprint
from skygauge.goes.study.ibtracs import Track, read_tracks
from skygauge.goes.study.matching import Match, check_pair, select_lightning_files
from skygauge.goes.study.patch_dataset import PatchConfig, extract_patches

_MATCH_COLUMNS = ("scene", "time", "imagery", "mask", "valid_share", "cloud_fraction", "flashes", "storms")


class _CheckTask(NamedTuple):
    pair: Pair
    lightning_paths: list[str]
    tracks: list[Track]
    fingerprint: str


@dataclass(frozen=True)
class Study:
    """A study's directory, and optionally the cluster that reads its scenes."""

    directory: Path
    cluster: Cluster | None = None

    def update_index(self, sources: Iterable[Path]) -> list[CatalogEntry]:
        """Index files, directories and listings, and write index.csv."""
        path = self.directory / "index.csv"
        if path.exists() and not path.read_bytes().startswith(b"path,product,"):
            raise UsageError(f"{path} is not a GOES index, so it is not replaced. Choose another directory.")
        entries = index_files(sources, read_index(path) if path.exists() else [])
        write_index(path, entries)
        return entries

    def update_matches(self, storms_path: Path | None = None) -> tuple[list[Match], dict[str, str]]:
        """Pair and check the indexed files. Write and return the matches, and by path why each other file has none."""
        entries = read_index(self._require_file("index.csv", "index"))
        pairs, reasons = find_pairs(entries)
        tracks = read_tracks(storms_path) if storms_path else []
        lightning = [entry for entry in entries if entry.metadata and entry.metadata.product == "GLM"]
        tasks = [_create_check_task(pair, lightning, tracks) for pair in pairs]
        results: dict[str, Match | str] = {}
        if (self.directory / "matches.jsonl").exists():
            results |= {match.fingerprint: match for match in self.read_matches()}
        pending = [task for task in tasks if task.fingerprint not in results]
        for task, result in zip(pending, self._map(_try_check_pair, pending, "Checking"), strict=True):
            results[task.fingerprint] = result
        matches = []
        for task in tasks:
            if isinstance(result := results[task.fingerprint], str):
                reasons |= dict.fromkeys(
                    (task.pair.imagery.path, task.pair.mask.path), f"The scene is dropped. {result}"
                )
            else:
                matches.append(result)
        self._write_matches(matches, reasons)
        return matches, reasons

    def _write_matches(self, matches: Sequence[Match], reasons: dict[str, str]) -> None:
        write_text(self.directory / "matches.jsonl", "".join(json.dumps(match.to_dict()) + "\n" for match in matches))
        rows = (match.to_dict() | {"storms": " ".join(storm["name"] for storm in match.storms)} for match in matches)
        write_table(self.directory / "matches.csv", _MATCH_COLUMNS, rows)
        unmatched = ({"path": path, "reason": reason} for path, reason in reasons.items())
        write_table(self.directory / "unmatched.csv", ("path", "reason"), unmatched)

    def read_matches(self) -> list[Match]:
        """Return the matches that `update_matches` wrote."""
        lines = self._require_file("matches.jsonl", "match").read_text("utf-8").splitlines()
        return [Match.from_dict(json.loads(line)) for line in lines]

    def update_patches(self, config: PatchConfig) -> tuple[list[Match], dict[str, str]]:
        """Extract the missing patch tables. Return the matches that have one, and by scene the errors of the others."""
        matches = self.read_matches()
        directory = Path(os.path.abspath(self.directory))
        pending = [match for match in matches if not config.get_table_path(directory, match).exists()]
        outcomes = self._map(partial(_try_extract_patches, directory, config), pending, "Extracting patches")
        errors = {match.scene_id: error for match, error in zip(pending, outcomes, strict=True) if error}
        return [match for match in matches if match.scene_id not in errors], errors

    def _require_file(self, name: str, command: str) -> Path:
        if not (self.directory / name).exists():
            raise UsageError(f"{self.directory} has no {name}. First run: skygauge goes {command}")
        return self.directory / name

    def _map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> Iterator[Result]:
        if self.cluster is None:
            return track_progress(map(function, items), description, len(items))
        results = map_in_order(self.cluster.executor, function, items, self.cluster.max_pending_jobs)
        return track_progress(results, description, len(items))


def _create_check_task(pair: Pair, lightning: Sequence[CatalogEntry], tracks: Sequence[Track]) -> _CheckTask:
    selected = select_lightning_files(pair.metadata.start, lightning)
    active = [track for track in tracks if track.interpolate_position(pair.metadata.start)]
    return _CheckTask(
        pair, [entry.path for entry in selected], active, compute_match_fingerprint(pair, selected, active)
    )


def _try_check_pair(task: _CheckTask) -> Match | str:
    try:
        return check_pair(*task)
    except InputError as error:
        return str(error)


def _try_extract_patches(directory: Path, config: PatchConfig, match: Match) -> str | None:
    try:
        extract_patches(directory, match, config)
    except InputError as error:
        return str(error)
    return None
