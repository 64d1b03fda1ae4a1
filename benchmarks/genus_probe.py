"""The genus accuracy of a linear probe on DINOv2-small, as a reference for `cloud_genus`.

python -m benchmarks.genus_probe DATASET...

A row without a `genus` takes the first two letters of its file name, as in CCSN.
"""

import sys
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

from skygauge.datasets.index import read_datasets
from skygauge.training.layers import normalize_rgb

INPUT_PX = 168


@torch.inference_mode()
def extract_features(network, samples):
    """Return the class token and the mean patch token of each image."""
    features = []
    for batch in batched(samples, 32):
        rgb = np.stack([Image.open(sample.image).convert("RGB").resize((INPUT_PX, INPUT_PX)) for sample in batch])
        tokens = network(normalize_rgb(torch.from_numpy(rgb))).last_hidden_state
        features.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy())
    return np.concatenate(features)


def main(*datasets):
    """Fit on the train rows, choose the regularisation on val, and print the test accuracy."""
    samples = read_datasets(list(map(Path, datasets)))
    features = extract_features(AutoModel.from_pretrained("facebook/dinov2-small").eval(), samples)
    genera = np.array([sample.genus or sample.image.name[:2] for sample in samples])
    train, val, test = (np.array([row.split == split for row in samples]) for split in ("train", "val", "test"))
    features = StandardScaler().fit(features[train]).transform(features)
    probes = [
        LogisticRegression(C=c, max_iter=500).fit(features[train], genera[train]) for c in (1e-3, 3e-3, 1e-2, 0.1)
    ]
    best = max(probes, key=lambda probe: probe.score(features[val], genera[val]))
    print(f"{train.sum()} train rows, {test.sum()} test rows: accuracy {best.score(features[test], genera[test]):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
