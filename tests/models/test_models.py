import json
import shutil

import numpy as np
import pytest

import skygauge
from skygauge.models import prompt
from skygauge.models.loading import WEIGHTS_DIRECTORY
from tests.synthetic.videos import make_landscape, make_translating_frames, write_video


def test_load_model_rejects_damaged_or_newer_model(scene, tmp_path):
    directory = shutil.copytree(WEIGHTS_DIRECTORY / "sky", tmp_path / "model")
    (directory / "sky.onnx").write_bytes(b"other")
    with pytest.raises(skygauge.UsageError, match="checksum"):
        skygauge.analyze(scene.rgb, model=directory)
    (tmp_path / "card.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(skygauge.UsageError, match="Upgrade"):
        skygauge.analyze(scene.rgb, model=tmp_path)


def test_load_model_prefers_directory_to_shipped_name(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert skygauge.analyze(scene.rgb, model="fast").model == skygauge.analyze(scene.rgb).model
    card_path = shutil.copytree(WEIGHTS_DIRECTORY / "sky", tmp_path / "fast") / "card.json"
    card_path.write_text(json.dumps(json.loads(card_path.read_text()) | {"name": "tuned"}))
    assert skygauge.analyze(scene.rgb, model="fast").model.startswith("tuned@")


@pytest.fixture(scope="module")
def random_detector(tmp_path_factory):
    """Grounding DINO's real class, tiny and untrained."""
    import torch
    import transformers

    directory, words = tmp_path_factory.mktemp("detector"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "sky", "."]
    torch.manual_seed(0)
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    text = transformers.BertConfig(
        vocab_size=len(words), hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16
    )
    sizes = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
        "num_queries": 2,
    }
    config = transformers.GroundingDinoConfig(backbone_config=backbone, text_config=text.to_dict(), **sizes)
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(directory)
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 224, "longest_edge": 400})
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(directory)
    return str(directory)


def test_detect_sky_boxes_applies_threshold(random_detector, scene):
    assert np.shape(prompt.detect_sky_boxes(scene.rgb, prompt.Prompt(detector=random_detector, box_threshold=-1))) == (
        2,
        4,
    )
    nothing = skygauge.analyze(scene.rgb, sky_from=prompt.Prompt(detector=random_detector, box_threshold=1))
    assert nothing.status == "no_sky"


def test_analyze_sequence_prompts_once_for_fixed_camera(monkeypatch, tmp_path):
    import transformers

    try:
        transformers.AutoConfig.from_pretrained(prompt.SEGMENTERS["tiny"])
    except OSError:
        pytest.skip("SAM 2 cannot be downloaded")
    calls = []
    monkeypatch.setattr(prompt, "detect_sky_boxes", lambda *_: calls.append(1) or [[0, 0, 480, 205]])
    video = write_video(tmp_path / "a.mp4", make_translating_frames(1, 90, 3))
    results = list(skygauge.analyze_sequence(video, every=0, sky_from=prompt.Prompt(segmenter="tiny")))
    predicted, expected = results[-1].labels > 0, ~make_landscape((480, 270))[1]
    assert len(calls) == 1
    assert (predicted & expected).sum() / (predicted | expected).sum() > 0.85
