"""The 15 luminance distributions of the CIE Standard General Sky (ISO 15469, CIE S 011).

Angles are in radians. Directions are unit vectors (east, north, up).
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError

Group = Literal["overcast", "intermediate", "clear"]
type Gradation = tuple[float, float]  # a, b
type Indicatrix = tuple[float, float, float]  # c, d, e

_COEFFICIENTS: dict[int, tuple[Gradation, Indicatrix]] = {
    1: ((4.0, -0.7), (0.0, -1.0, 0.0)),
    2: ((4.0, -0.7), (2.0, -1.5, 0.15)),
    3: ((1.1, -0.8), (0.0, -1.0, 0.0)),
    4: ((1.1, -0.8), (2.0, -1.5, 0.15)),
    5: ((0.0, -1.0), (0.0, -1.0, 0.0)),
    6: ((0.0, -1.0), (2.0, -1.5, 0.15)),
    7: ((0.0, -1.0), (5.0, -2.5, 0.30)),
    8: ((0.0, -1.0), (10.0, -3.0, 0.45)),
    9: ((-1.0, -0.55), (2.0, -1.5, 0.15)),
    10: ((-1.0, -0.55), (5.0, -2.5, 0.30)),
    11: ((-1.0, -0.55), (10.0, -3.0, 0.45)),
    12: ((-1.0, -0.32), (10.0, -3.0, 0.45)),
    13: ((-1.0, -0.32), (16.0, -3.0, 0.30)),
    14: ((-1.0, -0.15), (16.0, -3.0, 0.30)),
    15: ((-1.0, -0.15), (24.0, -2.8, 0.15)),
}
TYPES = tuple(_COEFFICIENTS)
SUN_INDEPENDENT_TYPES = (1, 3, 5)  # their indicatrix is constant


def get_coefficients(sky_type: int) -> tuple[Gradation, Indicatrix]:
    """Return the coefficients ``(a, b), (c, d, e)`` of `sky_type`. Raise `UsageError` unless it is 1 to 15."""
    if sky_type not in _COEFFICIENTS:
        raise UsageError(f"sky_type must be an integer from 1 to 15, got {sky_type!r}.")
    return _COEFFICIENTS[sky_type]


def get_sky_group(sky_type: int) -> Group:
    """Return "overcast" for types 1 to 5, "intermediate" for 6 to 10, and "clear" for 11 to 15."""
    if sky_type <= 5:
        return "overcast"
    return "intermediate" if sky_type <= 10 else "clear"


def compute_gradation(sky_type: int, zenith_angle: Array | float) -> Array:
    """Return the gradation g(Z) = 1 + a exp(b / cos Z) at `zenith_angle` Z, and NaN below the horizon."""
    a, b = get_coefficients(sky_type)[0]
    cosine = np.cos(zenith_angle)
    return np.where(cosine >= 0, 1 + a * np.exp(b / np.maximum(cosine, 1e-9)), np.nan)


def compute_indicatrix(sky_type: int, sun_distance: Array | float) -> Array:
    """Return the indicatrix f(x) = 1 + c (exp(d x) - exp(d pi/2)) + e cos^2 x at `sun_distance` x."""
    c, d, e = get_coefficients(sky_type)[1]
    return np.asarray(1 + c * (np.exp(d * sun_distance) - float(np.exp(d * np.pi / 2))) + e * np.cos(sun_distance) ** 2)


def relative_luminance(sky_type: int, directions: Array, sun: Array) -> Array:
    """Compute the luminance of a CIE standard sky relative to its zenith luminance.

    Parameters
    ----------
    sky_type : int
        The sky type, 1 to 15.
    directions : ndarray, shape (..., 3)
        Unit vectors (east, north, up), as `skygauge.camera.lens.direction` returns them.
    sun : ndarray, shape (3,)
        The unit vector toward the sun.

    Returns
    -------
    ndarray, shape (...)
        L / Lz = f(x) g(Z) / (f(Zs) g(0)), and NaN below the horizon.

    Raises
    ------
    UsageError
        If `sky_type` is not 1 to 15.
    """
    sun_zenith_angle = float(np.arccos(sun[2]))
    zenith_value = compute_indicatrix(sky_type, sun_zenith_angle) * compute_gradation(sky_type, 0.0)
    return compute_distributions(directions, sun, [sky_type])[0] / zenith_value


def compute_distributions(directions: Array, sun: Array, sky_types: Sequence[int] = TYPES) -> Array:
    """Compute the unnormalised luminance f(x) g(Z) of several types.

    Parameters
    ----------
    directions, sun : ndarray, shape (..., 3)
        Unit vectors, broadcast against each other.
    sky_types : sequence of int, default all

    Returns
    -------
    ndarray, shape (len(sky_types), ...)
    """
    zenith_angle = np.arccos(np.clip(directions[..., 2], -1, 1))
    sun_distance = np.arccos(np.clip(np.vecdot(directions, sun.astype(directions.dtype)), -1, 1))
    # The 15 types share six gradations and six indicatrices, which are each evaluated once.
    gradations: dict[Gradation, Array] = {}
    indicatrices: dict[Indicatrix, Array] = {}
    distributions = []
    for sky_type in sky_types:
        gradation, indicatrix = get_coefficients(sky_type)
        if gradation not in gradations:
            gradations[gradation] = compute_gradation(sky_type, zenith_angle)
        if indicatrix not in indicatrices:
            indicatrices[indicatrix] = compute_indicatrix(sky_type, sun_distance)
        distributions.append(gradations[gradation] * indicatrices[indicatrix])
    return np.stack(distributions)
