"""The documentation of the keyword options, which the three analysis functions share."""

import inspect
from collections.abc import Callable

from skygauge.camera.cover import DEFAULT_CUTS
from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.pipeline.settings import Options

_DEFAULTS = {
    "cuts": DEFAULT_CUTS,
    "every": DEFAULT_SAMPLE_STEP_S,
    "flow": "dis",
    "sky_from": "network",
    "device": "cpu",
}
_PARAMETERS = """\
model : "fast" or path, default "fast"
    The shipped model, or a model directory.
mask : path or array (height, width), optional
    The region of interest, where white or True counts. Any size with the frame's aspect ratio.
camera : path, dict or Camera, optional
    A camera file, or its keys as a dict.
lens : "fisheye", "equirect", Fisheye, Equirectangular or Pinhole, optional
    Replaces the camera's lens.
sun : (azimuth, elevation) in degrees, optional
    Replaces the position computed from the capture time and the location.
cuts : (clear_max, overcast_min), default (0.1, 0.9)
    The cover up to which `condition` is "clear", and from which it is "overcast".
every : float, default 3
    Seconds between samples on a video's own clock; 0 takes every frame.
interval : float, optional
    Real seconds between the frames of a time-lapse, a series or a stack of arrays.
start_time : datetime or str, optional
    The time of the first frame of a video or a series. It replaces the times in the files.
flow : {"dis", "farneback"}, default "dis"
    The optical flow method. "farneback" is the daylit-sky study's, and is much slower.
cloud_height : float, optional
    The height of the cloud base above the camera, in metres. It converts motion to wind speed.
forecast : sequence of float, optional
    Lead times in minutes, at most 60, of the `forecast` field. It requires a sequence.
sky_from : "network", "grounded-sam2" or Prompt, default "network"
    The method that segments the sky.
device : {"cpu", "cuda"}, default "cpu"
    Where the networks run. "cuda" requires the cuda extra."""


def document_options[Function: Callable[..., object]](function: Function) -> Function:
    """Expand `**options` in the signature of `function`, and `{options}` in its docstring, for `help`."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.kind != parameter.VAR_KEYWORD
    ]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name))
        for name in Options.__annotations__
    ]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = (function.__doc__ or "").replace("{options}", _PARAMETERS)
    return function
