"""ONNX Runtime session creation."""

from typing import Any

from skygauge.core.errors import UsageError, format_exception_message

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# Large terms cancel in the colour decoder, so it needs the full float32 precision.
_PROVIDER_OPTIONS = {"cpu": {}, "cuda": {"use_tf32": "0"}}


def create_session(content: bytes, *, threads: int = 1, device: str = "cpu") -> Any:
    """Return an ONNX Runtime session for a serialised model.

    Parameters
    ----------
    content : bytes
        The ONNX file's content.
    threads : int, default 1
        The number of intra-operator threads.
    device : {"cpu", "cuda"}, default "cpu"

    Raises
    ------
    UsageError
        If the device is unavailable or the model is invalid.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows event tracing; skygauge/__init__.py disables the rest
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads must not occupy a CPU
    provider = PROVIDERS[device]
    device_error = UsageError(
        f"device '{device}' is unavailable in ONNX Runtime. It requires an NVIDIA GPU, and: "
        'pip install "skygauge[cuda]" && pip install --force-reinstall --no-deps onnxruntime-gpu'
    )
    if provider not in onnxruntime.get_available_providers():
        raise device_error
    if device == "cuda":
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are not on the loader's search path
    try:
        session = onnxruntime.InferenceSession(content, options, providers=[(provider, _PROVIDER_OPTIONS[device])])
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise UsageError(f"The ONNX model cannot be loaded: {format_exception_message(error)}") from error
    if provider not in session.get_providers():  # it falls back to the CPU without raising
        raise device_error
    return session
