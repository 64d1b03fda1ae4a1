import torch

from skygauge.models.card import Card, write_card
from skygauge.models.loading import Model
from skygauge.training.export import export_onnx, load_weights, round_large_matrices, save_weights


def test_load_weights_restores_int8_matrices_from_onnx(tmp_path):
    torch.manual_seed(0)
    network, restored = (torch.nn.Sequential(torch.nn.Linear(400, 400), torch.nn.Linear(400, 2)) for _ in range(2))
    original = network[0].weight.detach().clone()
    quantized = round_large_matrices(network, "")
    export_onnx(network, torch.randn(1, 3, 400), tmp_path / "net.onnx", inputs="x", outputs=["y"], quantized=quantized)
    save_weights(network, tmp_path / "net.safetensors", omit=quantized)
    write_card(tmp_path, Card(name="net", kind="sky", input={}, classes=[]), ["net.onnx", "net.safetensors"])
    load_weights(restored, Model(tmp_path), "net.safetensors")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1.1 * original.numel()
    assert (restored[0].weight - original).abs().max() <= original.abs().max() / 253
    assert restored[1].weight.equal(network[1].weight)
