"""Log messages about a resource that fails and recovers."""

import logging

from skygauge.core.redaction import redact_secrets

log = logging.getLogger(__name__)


class OutageLogger:
    """Logs each distinct failure of the resource `name` once, and its recovery once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._failure: str | None = None

    def report_failure(self, message: str) -> None:
        """Log `message`, unless it repeats the current failure."""
        if message != self._failure:
            self._failure = message
            log.warning("%s: %s Retrying.", self._name, redact_secrets(message))

    def report_success(self) -> None:
        """Log the recovery, if there was a failure."""
        if self._failure is not None:
            self._failure = None
            log.warning("%s: Recovered.", self._name)
