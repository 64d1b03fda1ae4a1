from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from skygauge.datasets.index import Sample, format_samples
from skygauge.training.fit import TrainingJob, create_parameter_groups, fit_model, seed_everything
from skygauge.training.recipes import Recipe, TrainerConfig, format_recipe, get_recipe


def test_fit_model_resumes_to_identical_weights(tmp_path):
    drawn_indices = []

    def train(out, stop_at=None):
        def draw(index):
            if index == stop_at:
                raise RuntimeError("interrupted")
            drawn_indices.append(index)
            return np.random.default_rng(index).normal(size=2).astype(np.float32)

        seed_everything(0)
        network = torch.nn.Linear(2, 1)
        job = TrainingJob(
            task="line",
            network=network,
            objective=lambda net, x: {"loss": (net(x) - x[:, :1]).square().mean()},
            draw=draw,
            count=16,
            validation=np.eye(2, dtype=np.float32),
        )
        fit_model(job, Recipe(name="line", epochs=4, batch_size=4, learning_rate=0.05), TrainerConfig(), out)
        return network.weight.tolist()

    uninterrupted = train(tmp_path / "a")
    with pytest.raises(RuntimeError, match="interrupted"):
        train(tmp_path / "b", stop_at=42)
    drawn_indices.clear()
    assert train(tmp_path / "b") == uninterrupted
    assert min(drawn_indices) == 32
    assert not any(
        path.read_bytes().startswith((b"PK", b"\x80\x02", b"\x80\x04\x95")) for path in tmp_path.rglob("*.ckpt")
    )


def test_format_recipe_matches_stored_text_of_release_0_4_0():
    assert format_recipe(get_recipe("sky", "tune")) == (
        "Recipe(name='tune', encoder='', decoder='color', decoder_widths=(), pixels=0, pretrained=True, "
        "bottleneck_dropout=0.0, decoder_dropout=0.0, head_dropout=0.0, normalize=True, compose=False, calm_epochs=0, "
        "soft_labels=False, loss='cross-entropy', temperature=0.5, contrast_pairs=None, label_weight=0.0, epochs=4, "
        "epoch_size=160, batch_size=8, learning_rate=0.00015, encoder_rate=0.0, frozen_stem=False, frozen_norms=True, "
        "optimizer='adamw', weight_decay=0.0001, schedule='cosine', patience=None, validation_steps=None, seed=0)"
    )
    assert format_recipe(get_recipe("sky", "tune", drop_path=0.5)).endswith("seed=0, drop_path=0.5)")


def test_format_samples_matches_stored_text_of_release_0_4_0():
    sample = Sample(image=Path("a.jpg"), where="line 2")
    assert format_samples([sample]) == (
        f"[Sample(image={Path('a.jpg')!r}, label=None, soft_label=None, group='', light='', condition='', time='', "
        "split='', labelled_by='', dataset='', where='', split_given=False)]"
    )
    assert format_samples([replace(sample, oktas=0)]).endswith("oktas=0)]")


def test_create_parameter_groups_decays_rate_by_transformer_block():
    blocks = torch.nn.Sequential(*(torch.nn.Linear(8, 8, bias=False) for _ in range(2)))
    encoder = torch.nn.ModuleDict({"patch_embed": torch.nn.Linear(8, 8, bias=False), "blocks": blocks})
    network = torch.nn.ModuleDict({"encoder": encoder, "decoder": torch.nn.Linear(8, 8, bias=False)})
    recipe = Recipe(name="test", epochs=1, batch_size=1, learning_rate=1.0, encoder_rate=0.4, layer_decay=0.5)
    groups = create_parameter_groups(network, recipe)
    assert [(group["lr"], group["adam_only"]) for group in groups] == [
        (0.1, True),
        (0.2, True),
        (0.4, True),
        (1, False),
    ]
