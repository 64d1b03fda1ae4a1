"""Conversions to and from Radiance: view options to a lens, and a CIE sky to a scene description.

Radiance's axes are x east, y north and z up, as skygauge's are. The view options are those of rpict(1).
"""

import math
from dataclasses import fields, replace

import numpy as np

from skygauge.camera.cie import compute_distributions, get_coefficients
from skygauge.camera.lens import RADIAL_MAPPINGS, Fisheye, Lens, Pinhole, Projection, compute_bearing, direction
from skygauge.core.arrays import Array, Size
from skygauge.core.errors import UsageError

LUMINOUS_EFFICACY_LM_W = 179.0  # Radiance's constant for equal-energy white
LUMINANCE_WEIGHTS = np.array([0.265, 0.670, 0.065], np.float32)  # of Radiance's default primaries

_FISHEYE_PROJECTIONS: dict[str, Projection] = {"-vta": "equidistant", "-vth": "orthographic", "-vts": "stereographic"}
_VALUE_COUNTS = {"-vd": 3, "-vu": 3, "-vh": 1, "-vv": 1, "-vs": 1, "-vl": 1}
_AXIS_TOLERANCE = math.sin(math.radians(1))

type ViewOptions = dict[str, list[float]]


def convert_view_to_lens(view: str, size: Size, configured_lens: Lens | None = None) -> Lens | None:
    """Return the lens of a Radiance picture.

    Parameters
    ----------
    view : str
        The options of the header's VIEW lines, such as ``-vth -vh 180 -vv 180 -vd 0 0 1 -vu 0 1 0``.
    size : (int, int)
        Width and height of the picture, in pixels.
    configured_lens : Lens, optional
        The lens that the user gave. A fisheye takes each parameter that has its default value from a fisheye view.
        In any other case this lens is returned unchanged, because HDR merging tools write ``-vtv`` for every camera.

    Returns
    -------
    Lens or None
        Without `configured_lens`, None unless `view` is a fisheye that points at the zenith, or a perspective view with
        a direction and no roll. A malformed `view` is ignored.
    """
    try:
        view_type, options = _parse_view(view)
        if view_type in _FISHEYE_PROJECTIONS:
            fisheye = _create_fisheye(_FISHEYE_PROJECTIONS[view_type], options, size)
            if isinstance(configured_lens, Fisheye):
                return _merge_fisheyes(configured_lens, fisheye)
            return configured_lens or (fisheye if _points_at_zenith(options) else None)
        return configured_lens or (_create_pinhole(options) if view_type == "-vtv" else None)
    except ValueError, ZeroDivisionError, UsageError:
        return configured_lens


def _parse_view(view: str) -> tuple[str, ViewOptions]:
    """Return the view type and the numeric options. A later option overrides an earlier one."""
    view_type = "-vtv"
    options: ViewOptions = {}
    words = view.split()
    for index, word in enumerate(words):
        if word.startswith("-vt"):
            view_type = word
        elif count := _VALUE_COUNTS.get(word):
            options[word] = [float(value) for value in words[index + 1 : index + 1 + count]]
            if len(options[word]) != count or not np.isfinite(options[word]).all():
                raise ValueError(f"{word} requires {count} finite numbers.")
    return view_type, options


def _get_unit_vector(values: Array | list[float]) -> Array:
    return np.asarray(values) * (1 / math.hypot(*values))


def _points_at_zenith(options: ViewOptions) -> bool:
    if "-vd" not in options:
        return False
    east, north, up = _get_unit_vector(options["-vd"])
    return bool(up > 0 and math.hypot(east, north) < _AXIS_TOLERANCE)


def _create_fisheye(projection: Projection, options: ViewOptions, size: Size) -> Fisheye:
    width, height = size
    [view_angle_deg] = options.get("-vh" if width <= height else "-vv") or options.get("-vh", [180.0])
    fisheye = Fisheye(projection=projection, fov=min(view_angle_deg, 180.0))
    if view_angle_deg > 180:  # the circle of the horizon is smaller than the inscribed circle
        to_radius = RADIAL_MAPPINGS[projection][0]
        horizon_radius, frame_radius = to_radius(np.radians([90, view_angle_deg / 2]))
        fisheye = replace(fisheye, radius=float(min(size) / 2 * horizon_radius / frame_radius))
    [shift] = options.get("-vs", [0.0])
    [lift] = options.get("-vl", [0.0])
    if shift or lift:
        fisheye = replace(fisheye, center=((0.5 - shift) * width, (0.5 + lift) * height))
    if _points_at_zenith(options) and "-vu" in options:
        # Seen from below, azimuth runs anticlockwise, so north is clockwise from the top by the top's azimuth.
        fisheye = replace(fisheye, north=float(compute_bearing(*options["-vu"][:2])))
    return fisheye


def _merge_fisheyes(configured: Fisheye, from_view: Fisheye) -> Fisheye:
    explicit = {
        field.name: value for field in fields(Fisheye) if (value := getattr(configured, field.name)) != field.default
    }
    if configured.radius or "fov" in explicit:  # these two define the image scale together
        explicit |= {"radius": configured.radius, "fov": configured.fov}
    return replace(from_view, **explicit)


def _create_pinhole(options: ViewOptions) -> Pinhole | None:
    if "-vd" not in options or "-vh" not in options or any(options.get(name, [0])[0] for name in ("-vs", "-vl")):
        return None
    forward = _get_unit_vector(options["-vd"])
    right = _get_unit_vector(np.cross(forward, options.get("-vu", [0, 0, 1])))
    heading_deg = float(compute_bearing(right[0], right[1]) - 90)
    is_upside_down = np.cross(right, forward)[2] < -_AXIS_TOLERANCE
    if abs(right[2]) > _AXIS_TOLERANCE or is_upside_down:
        return None
    tilt_deg = math.degrees(math.atan2(forward[2], math.hypot(forward[0], forward[1])))
    return Pinhole(fov=options["-vh"][0], heading=heading_deg % 360, tilt=tilt_deg)


def format_sky_description(sky_type: int, sun_deg: tuple[float, float] | None, zenith_radiance: float) -> str:
    """Return a Radiance scene description of a CIE standard sky. It has no sun source and no ground.

    Parameters
    ----------
    sky_type : int
        The sky type, 1 to 15.
    sun_deg : (float, float) or None
        The sun's azimuth and elevation in degrees. None is valid for types 1, 3 and 5.
    zenith_radiance : float
        In W/(sr m2): the zenith luminance in cd/m2 divided by `LUMINOUS_EFFICACY_LM_W`.

    Returns
    -------
    str
        The pattern ``skyfunc``, the material ``sky_glow`` and the source ``sky``. No function file is required.
    """
    gradation, indicatrix = get_coefficients(sky_type)
    sun = direction(*(sun_deg or (0, 90)))
    scale = zenith_radiance / float(compute_distributions(direction(0, 90), sun, [sky_type])[0])
    cosine = "(Dx*A7+Dy*A8+Dz*A9)"
    gradation_term = "(1+A2*exp(A3/if(Dz-.001,Dz,.001)))"
    indicatrix_term = f"(1+A4*(exp(A5*Acos{cosine})-exp(A5*PI/2))+A6*sq{cosine})"
    arguments = " ".join(f"{value:.6g}" for value in (scale, *gradation, *indicatrix, *sun))
    sun_text = "" if sun_deg is None else f", sun at azimuth {sun_deg[0]:g} and elevation {sun_deg[1]:g} degrees"
    return f"""\
# CIE standard general sky, type {sky_type}{sun_text}
# +X is east, +Y is north. A1 is the scale, A2 to A6 are the coefficients a to e, and A7 to A9 point at the sun.

void brightfunc skyfunc
2 A1*{gradation_term}*{indicatrix_term} .
0
9 {arguments}

skyfunc glow sky_glow
0
0
4 1 1 1 0

sky_glow source sky
0
0
4 0 0 1 180
"""
