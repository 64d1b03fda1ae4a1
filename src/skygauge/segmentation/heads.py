"""Frame-level heads of the sky network: the expected cover error, unusable frames and the cloud genus."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from skygauge.datasets.index import GENERA

STATISTIC_COUNT = 11
MAX_EXPECTED_ERROR = 0.5


class HeadOutputs(NamedTuple):
    """The outputs of `FrameHeads`."""

    error_logit: Tensor  # (batch,), uncalibrated
    statistics: Tensor  # (batch, STATISTIC_COUNT)
    expected_error: Tensor  # (batch,), calibrated, in [0, MAX_EXPECTED_ERROR]
    unusable: Tensor  # (batch,), a logit
    genus: Tensor  # (batch, len(GENERA)), logits


def _pool_weighted(planes: Tensor, weights: Tensor) -> Tensor:
    return (planes * weights).mean(dim=(2, 3)) / (weights.mean(dim=(2, 3)) + 1e-6)


def compute_frame_statistics(logits: Tensor, light: Tensor, rgb: Tensor) -> Tensor:
    """Return statistics of a prediction and its image that correlate with the cover's error on any camera.

    Parameters
    ----------
    logits : Tensor
        (batch, 2, rows, columns): sky, and cloud given sky.
    light : Tensor
        (batch, 3) logits.
    rgb : Tensor
        uint8 (batch, rows, columns, 3).

    Returns
    -------
    Tensor
        (batch, STATISTIC_COUNT). The logarithms of: the sky's mean min(p, 1 - p) of cloud, cover * (1 - cover), the
        sky's mean P(ground), the sky fraction, the variance of the sky's log brightness, the sky's chroma and the
        frame's chroma. Then the sky's mean log brightness, the cover, P(twilight) and P(night).
    """
    sky, cloud = logits[:, :, 4::8, 4::8].float().sigmoid().split(1, dim=1)
    red, green, blue = rgb[:, 4::8, 4::8].permute(0, 3, 1, 2).float().split(1, dim=1)
    brightness = torch.log(green + 12)
    planes = [torch.minimum(cloud, 1 - cloud), cloud, 1 - sky, brightness, brightness * brightness, (red - blue).abs()]
    means = _pool_weighted(torch.cat(planes, dim=1), sky * sky)
    cloud_error, cover, sky_error, mean_brightness, mean_square, sky_chroma = means.split(1, dim=1)
    positive = [
        cloud_error + 0.003,
        (cover * (1 - cover)).relu() + 0.003,
        sky_error + 0.003,
        sky.mean(dim=(2, 3)) + 0.01,
        (mean_square - mean_brightness * mean_brightness).relu() + 0.001,
        sky_chroma + 2,
        ((red - green).abs() + (blue - green).abs()).mean(dim=(2, 3)) + 0.5,
    ]
    others = [mean_brightness - 4.5, cover, light.float().softmax(dim=1)[:, 1:]]
    return torch.cat([torch.cat(positive, dim=1).log(), *others], dim=1)


def pool_head_features(features: list[Tensor], summary: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inputs of the genus head, which are weighted by P(sky), and those of the unusable head."""
    sky = logits[:, :1, 8::16, 8::16].detach().float().sigmoid() + 0.01
    sky_features = [_pool_weighted(features[3], sky), _pool_weighted(features[4], functional.avg_pool2d(sky, 2))]
    return torch.cat(sky_features, dim=1), torch.cat([summary, features[4].mean(dim=(2, 3))], dim=1)


class FrameHeads(nn.Module):
    """Small heads on pooled features. `segmentation.calibration` adjusts them after training."""

    def __init__(self, summary_width: int, coarse_width: int, top_width: int) -> None:
        super().__init__()
        genus_width = coarse_width + top_width
        error_width = summary_width + STATISTIC_COUNT
        self.genus = nn.Sequential(nn.BatchNorm1d(genus_width), nn.Dropout(0.2), nn.Linear(genus_width, len(GENERA)))
        self.unusable = nn.Sequential(nn.Linear(summary_width + top_width, 32), nn.ReLU(), nn.Linear(32, 1))
        self.error = nn.Sequential(nn.BatchNorm1d(error_width), nn.Linear(error_width, 64), nn.ReLU(), nn.Linear(64, 1))
        for head in (self.unusable, self.error):
            nn.init.constant_(head.get_parameter(f"{len(head) - 1}.bias"), -3)  # the prior of both is about 5%
        # Logistic regression on (error_logit, statistics, 1). It starts as the identity on error_logit.
        self.error_calibration = nn.Buffer(torch.eye(1, STATISTIC_COUNT + 2)[0])
        self.unusable_threshold = nn.Buffer(torch.zeros(1))
        self.genus_temperature = nn.Buffer(torch.ones(1))

    def forward(
        self, features: list[Tensor], summary: Tensor, logits: Tensor, light: Tensor, rgb: Tensor
    ) -> HeadOutputs:
        """Take the encoder's five feature maps, the decoder's summary, the network's other outputs and its input."""
        genus_features, frame_features = pool_head_features(features, summary, logits)
        genus = self.genus(genus_features) / self.genus_temperature
        unusable = self.unusable(frame_features) - self.unusable_threshold
        # The error head must not change the prediction whose error it estimates.
        statistics = compute_frame_statistics(logits.detach(), light.detach(), rgb)
        error_logit = self.error(torch.cat([summary.detach().float(), statistics], dim=1)).float()
        calibrated = (torch.cat([error_logit, statistics], dim=1) * self.error_calibration[:-1]).sum(dim=1)
        expected_error = (calibrated + self.error_calibration[-1]).sigmoid().clamp(max=MAX_EXPECTED_ERROR)
        return HeadOutputs(error_logit[:, 0], statistics, expected_error, unusable[:, 0], genus)
