import torch

from skygauge.segmentation.decoders import apply_color_coefficients, compute_colors
from tests.synthetic.photos import render_test_scene


def test_apply_color_coefficients_follows_edge_inside_cell():
    rgb = torch.full((1, 32, 32, 3), 60, dtype=torch.uint8)
    rgb[:, :13] = 200
    coefficients = torch.zeros(1, 8, 8, 8)
    coefficients[0, 0] = torch.tensor([1, 1, 1, -0.5, -1, -1, -1, -1])[:, None]
    coefficients[0, 2] = 3  # brighter is sky
    sky = apply_color_coefficients(coefficients, compute_colors(rgb))[0, 0] > 0
    assert sky.equal(rgb[0, ..., 0] == 200)


def test_apply_color_coefficients_keeps_float32_under_autocast():
    colors = compute_colors(torch.from_numpy(render_test_scene((64, 64), 0.5).rgb)[None])
    coefficients = (3 * torch.randn(1, 8, 16, 16, generator=torch.Generator().manual_seed(0))).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = apply_color_coefficients(coefficients, colors)
    assert torch.allclose(mixed, apply_color_coefficients(coefficients.float(), colors), atol=1e-3)
