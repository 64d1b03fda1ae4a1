"""Fit the conversion of earlier releases' descriptors to the shipped model's, and rewrite migrations.json.

Every earlier release needs a new entry whenever the shipped descriptor changes. Its model directory is
src/skygauge/models/weights/sky at the release's commit.

Usage: python recipes/fit_migration.py --models EARLIER_MODEL... --photos DIRECTORY...
The shipped file was fitted on ccsn, mwd, fog, swinseg, wsiseg, skyfinder, skyfinder_more, amos_daynight and webcams.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import normalize

from skygauge.atlas.migration import MIGRATIONS_PATH, expand_quadratic_features
from skygauge.camera.descriptor import DESCRIPTOR_LENGTH
from skygauge.core.files import write_text
from skygauge.core.parallel import map_in_threads
from skygauge.datasets.render import render_scene
from skygauge.media.discovery import find_media
from skygauge.media.photos import convert_to_frame
from skygauge.models.loading import load_model
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Settings

# Rendered scenes add smooth skies over a low skyline, which many webcams see and few of the photos show.
RENDERED_SEEDS = range(1000, 1400)
RIDGE_ALPHA = 0.3


def render_frame(seed):
    """Return a frame of a synthetic scene, with an excess of clear and overcast skies."""
    rng = np.random.default_rng(seed)
    cover = np.clip(rng.uniform(-0.3, 1.3), 0, 1)
    return convert_to_frame(render_scene((320, 200), cover=cover, horizon=rng.uniform(0.5, 0.9), seed=seed).rgb)


def compute_descriptors(model, photo_paths):
    """Return the descriptors of the photos and then of the rendered scenes. A frame without one gives NaN."""
    analyzer = Analyzer(Settings(model=model))

    def describe(source):
        is_seed = isinstance(source, int)
        sky = analyzer.analyze_frames([render_frame(source)])[0] if is_seed else analyzer.analyze_photo(source)
        return sky.descriptor or [np.nan] * DESCRIPTOR_LENGTH

    return np.array(list(map_in_threads(describe, [*photo_paths, *RENDERED_SEEDS])))


def fit_migration(source, target):
    """Return the weights (152, 16) from `source` to `target` descriptors, and the photos' cross-validated cosines."""
    is_valid = ~np.isnan(source + target).any(axis=1)
    photo_count = np.count_nonzero(is_valid[: -len(RENDERED_SEEDS)])
    features = expand_quadratic_features(source[is_valid])
    target = target[is_valid]
    ridge = Ridge(RIDGE_ALPHA, fit_intercept=False)
    predicted = cross_val_predict(ridge, features, target, cv=KFold(5, shuffle=True, random_state=0))
    return ridge.fit(features, target).coef_.T, np.vecdot(normalize(predicted), target)[:photo_count]


def write_migrations(models, photo_paths):
    """Fit a migration from each of `models`, print its accuracy, and write them all."""
    target = compute_descriptors(None, photo_paths)
    target_space = load_model(None, "sky").descriptor_space
    entries = {}
    for model in models:
        weights, cosines = fit_migration(compute_descriptors(model, photo_paths), target)
        entries[load_model(model, "sky").descriptor_space] = {"to": target_space, "weights": weights.round(4).tolist()}
        print(f"{model}: {len(cosines)} photos; median held-out cosine {np.median(cosines):.3f}")
    write_text(MIGRATIONS_PATH, json.dumps(entries, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", type=Path, required=True)
    parser.add_argument("--photos", nargs="+", type=Path, required=True)
    arguments = parser.parse_args()
    write_migrations(arguments.models, [media.path for media in find_media(arguments.photos)])
