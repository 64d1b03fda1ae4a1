import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from skygauge.segmentation.calibration import RIDGE_PENALTY, fit_error_calibration, fit_genus_calibration
from skygauge.segmentation.objective import compute_okta_loss


def test_fit_error_calibration_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 3))
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    errors = (features @ (1, -0.5, 0) + rng.logistic(size=400) > 2).astype(float)
    expected = LogisticRegression(alpha=400 * RIDGE_PENALTY, tol=1e-8).fit(features, errors)
    coefficients = fit_error_calibration(2 * features + 1, errors, np.ones(400))
    actual_logits = (2 * features + 1) @ coefficients[:-1] + coefficients[-1]
    assert actual_logits == pytest.approx(expected.decision_function(features), abs=0.01)


def test_fit_genus_calibration_recovers_temperature_and_reaches_precision():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 11))
    genera = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # samples of the softmax
    temperature, threshold = fit_genus_calibration(2 * logits, genera)
    assert temperature == pytest.approx(2, rel=0.1)
    is_answered = torch.from_numpy(2 * logits / temperature).softmax(dim=1).amax(dim=1).numpy() >= threshold
    assert (logits.argmax(axis=1) == genera)[is_answered].mean() == pytest.approx(0.75, abs=0.01)


def test_compute_okta_loss_is_distance_from_cover_range():
    cloud = torch.full((3, 4, 4), 0.5)
    cover_ranges = torch.tensor([[0.4, 0.6], [0.8, 0.9], [-1, -1]])
    assert compute_okta_loss(cloud, torch.ones_like(cloud), cover_ranges) == pytest.approx((0 + 0.3) / 2)
