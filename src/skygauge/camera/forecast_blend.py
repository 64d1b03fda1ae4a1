"""A convex combination of forecasts, whose weights follow their recent errors."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from skygauge.core.arrays import Array

MEMORY_S = 3600.0  # the time constant with which errors are forgotten
_MAX_PENDING_COUNT = 16  # at most this many forecasts are verified per lead time


class ForecastBlend:
    """Weights several forecasts of one quantity by least squares on their verified errors.

    The weights are non-negative and sum to 1 (Bates and Granger's combination of forecasts), and are shrunk toward a
    prior.

    Parameters
    ----------
    lead_s : float
    prior_weights : sequence of float
        The weights before any forecast is verified. They sum to 1.
    prior_strength : float
        The ridge penalty, in squared error times minutes of verification.
    """

    def __init__(self, lead_s: float, prior_weights: Sequence[float], prior_strength: float) -> None:
        self.weights = self.prior_weights = np.array(prior_weights)
        self._lead_s = lead_s
        self._prior_strength = prior_strength
        self._error_products = np.zeros((len(prior_weights),) * 2)
        self._verified_s = -math.inf
        self._pending: deque[tuple[float, Array]] = deque()  # valid time and forecasts

    def verify(self, offset_s: float, observed: Array | float, *, step_s: float) -> None:
        """Record the errors of the forecasts that are valid within half of `step_s` from `offset_s`."""
        while self._pending and self._pending[0][0] <= offset_s + step_s / 2:
            valid_s, forecasts = self._pending.popleft()
            if abs(offset_s - valid_s) > min(step_s, self._lead_s) / 2:
                continue
            errors = (forecasts - observed).reshape(len(forecasts), -1).astype(float)
            elapsed_s = offset_s - self._verified_s
            self._error_products *= math.exp(-elapsed_s / MEMORY_S)
            self._error_products += (
                errors
                @ errors.T
                / errors.shape[1]
                * min(elapsed_s, 2 * step_s + self._lead_s / 8, 2 * self._lead_s)
                / 60
            )
            self._verified_s = offset_s

    def combine(self, offset_s: float, forecasts: Array) -> Array:
        """Return the weighted sum of `forecasts` (count, ...) made at `offset_s`, and keep them for verification."""
        self.weights = self._solve_weights()
        valid_s = offset_s + self._lead_s
        while self._pending and self._pending[0][0] < offset_s - self._lead_s:
            self._pending.popleft()  # there was no observation
        if not self._pending or valid_s - self._pending[-1][0] >= self._lead_s / _MAX_PENDING_COUNT:
            self._pending.append((valid_s, forecasts))
        return np.tensordot(self.weights.astype(forecasts.dtype), forecasts, axes=1)

    def _solve_weights(self) -> Array:
        """Minimise w' E w + strength |w - prior|^2 on the simplex, by solving on each of its faces."""
        count = len(self.prior_weights)
        # On the simplex, w - prior is (I - prior 1') w, so the whole cost is a quadratic form.
        deviation = np.eye(count) - self.prior_weights[:, None]
        cost = self._error_products + self._prior_strength * deviation.T @ deviation + 1e-9 * np.eye(count)
        candidates = []
        for face in (list(face) for size in range(count, 0, -1) for face in combinations(range(count), size)):
            weights = np.zeros(count)
            weights[face] = np.linalg.solve(cost[np.ix_(face, face)], np.ones(len(face)))
            weights /= weights.sum()
            if (weights >= 0).all():
                if len(face) == count:
                    return weights
                candidates.append(weights)
        return min(candidates, key=lambda weights: weights @ cost @ weights)
