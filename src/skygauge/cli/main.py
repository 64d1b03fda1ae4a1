"""The entry point of the `skygauge` command: process-wide settings and error reporting."""

import atexit
import gc
import logging
import os
import sys

from skygauge.cli.app import COMMANDS, create_cli
from skygauge.cli.printing import print_message
from skygauge.core.errors import SkygaugeError, UsageError, format_exception_message
from skygauge.core.redaction import redact_secrets


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


def main() -> None:
    """Run the command line. The exit status is 0 if all was done, 1 if some input failed, and 2 for wrong usage."""
    # Files are processed in parallel, so BLAS threads would only spin. OpenCV's log duplicates the error records.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    # Collecting the imported modules' objects, during the imports and at exit, takes an eighth of a cold start.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter())
    logging.basicConfig(handlers=[handler])
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        create_cli([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)(prog_name="skygauge")
    except Exception as error:
        if os.environ.get("SKYGAUGE_DEBUG"):
            raise
        if isinstance(error, SkygaugeError):
            message = str(error)
        elif isinstance(error, OSError):
            message = (
                f"{format_exception_message(error)}: {error.filename}"
                if error.filename
                else format_exception_message(error)
            )
        else:
            detail = format_exception_message(error)
            message = f"An unexpected {type(error).__name__}: {detail}. Set SKYGAUGE_DEBUG=1 for a traceback."
        print_message(f"Error: {message}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
