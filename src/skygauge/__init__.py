"""Cloud cover, sky type and cloud motion from photos, videos, all-sky cameras and satellite scenes.

Start with `analyze`. docs/api.md describes every public name.
"""

import os

import lazy_loader

__version__ = "0.5.0"

# ONNX Runtime otherwise writes a device id under the home directory and queues telemetry. It reads this on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# The names in __init__.pyi are imported on first use, so that `skygauge --help` does not import NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
