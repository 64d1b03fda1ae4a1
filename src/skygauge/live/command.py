"""The user's command, which runs without a shell whenever the alert state changes."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO

from skygauge.core.errors import UsageError, format_exception_message
from skygauge.core.record import FIELDS
from skygauge.live.monitor import CameraStatus

COMMAND_TIMEOUT_S = 60.0
RETRY_INTERVAL_S = 10.0
STOP_ATTEMPT_COUNT = 3
_MAX_OUTPUT_BYTES = 1 << 16

log = logging.getLogger(__name__)


def parse_command(command: str) -> list[str]:
    """Split `command` into a program and its arguments, with shell quoting rules.

    Raises
    ------
    UsageError
        If the quoting is invalid or the program is not executable. The command may contain a secret, so the
        message does not quote it.
    """
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise UsageError(f"The --run command cannot be parsed: {format_exception_message(error)}.") from error
    program = shutil.which(words[0]) if words else None
    if program is None:
        raise UsageError("The program of the --run command was not found, or is not executable.")
    if program.casefold().endswith((".bat", ".cmd")) and "{" in command:  # Windows passes these to its shell
        raise UsageError("A batch file cannot take placeholders safely. Read the SKYGAUGE_ variables in it instead.")
    return words


def get_placeholder_values(status: CameraStatus) -> dict[str, str]:
    """Return the text of each placeholder. Record fields are empty if they are null or no frame is fresh."""
    record = status.fresh_record
    fields = record.to_dict() if record else dict.fromkeys(FIELDS)
    values = {name: "" if value is None else str(value) for name, value in fields.items()}
    return values | {"state": status.state, "reason": status.reason, "camera": status.name}


def run_command(words: list[str], status: CameraStatus) -> bool:
    """Run the command `words` for `status`, log its output, and return whether it succeeded."""
    values = get_placeholder_values(status)
    arguments = [re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), word) for word in words[1:]]
    # Inherited SKYGAUGE_ variables hold passwords and the token.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SKYGAUGE_")}
    environment |= {f"SKYGAUGE_{name.upper()}": value for name, value in values.items()}
    try:
        # A background child would keep a pipe open. The new session shields a moving roof from Ctrl+C.
        with _open_output_file() as output:
            process = subprocess.Popen(
                [words[0], *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            failure = _wait_for_process(process)
            output.seek(0)
            if text := output.read(_MAX_OUTPUT_BYTES).decode(errors="replace").rstrip():
                log.warning("%s", text)
    except (OSError, ValueError) as error:  # the text may quote an argument
        failure = f"raised {type(error).__name__}"
    if failure:
        log.warning("%s: the --run command for the state %s %s.", status.name, status.state, failure)
    return not failure


def _open_output_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError:  # the command must also run on a full or read-only disk
        return open(os.devnull, "r+b")


def _wait_for_process(process: subprocess.Popen[bytes]) -> str | None:
    try:
        return f"exited with status {process.returncode}" if process.wait(COMMAND_TIMEOUT_S) else None
    except subprocess.TimeoutExpired:
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return f"was killed after the timeout of {COMMAND_TIMEOUT_S:g} s"


class CommandRunner:
    """Runs a command for the first state, for each change of state, and for the stop.

    One command runs at a time. If the state changes several times meanwhile, only the latest is delivered. A failed
    command is retried at the next frame, or after `RETRY_INTERVAL_S`.

    Parameters
    ----------
    words : list of str
        The result of `parse_command`.
    """

    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._condition = threading.Condition()
        self._first_status: CameraStatus | None = None
        self._status: CameraStatus | None = None

    def update_status(self, status: CameraStatus) -> None:
        """Accept the current status. This does not block."""
        with self._condition:
            self._first_status = self._first_status or status
            self._status = status
            self._condition.notify()

    def deliver_states(self) -> None:
        """Run commands until the one for the reason ``stopped`` has run. Call `update_status` first."""
        status = self._first_status
        assert status is not None
        while status.reason != "stopped":
            succeeded = run_command(self._words, status)
            status = self._wait_for_status(status, needs_retry=not succeeded)
        for _ in range(STOP_ATTEMPT_COUNT):
            if run_command(self._words, status):
                break

    def _wait_for_status(self, previous: CameraStatus, *, needs_retry: bool) -> CameraStatus:
        retry_at_s = time.monotonic() + RETRY_INTERVAL_S
        with self._condition:
            while True:
                status = self._status
                assert status is not None
                if status.reason == "stopped" or status.state != previous.state:
                    return status
                if needs_retry and (status.record is not previous.record or time.monotonic() >= retry_at_s):
                    return status
                self._condition.wait(RETRY_INTERVAL_S)
