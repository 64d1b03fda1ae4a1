"""Timing and peak memory of whole processes, and the table of results. Memory is read from Linux's /proc."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SKYGAUGE = [sys.executable, "-m", "skygauge"]


@dataclass(frozen=True)
class Cost:
    """Seconds, and the peak resident memory in MB."""

    seconds: float
    megabytes: float | None = None

    def per(self, count):
        """Return the cost of one of `count` items."""
        return Cost(self.seconds / count, self.megabytes)


def read_peak_megabytes(pid):
    """Return a running process's peak memory so far."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) / 1024 if match else 0


def _run_process(arguments):
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        peak = 0
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=output)
        while process.poll() is None:
            peak = max(peak, read_peak_megabytes(process.pid))
            time.sleep(0.005 if time.perf_counter() - started < 2 else 0.05)
        cost = Cost(time.perf_counter() - started, peak)
        output.seek(max(0, output.tell() - 2000))
        text = output.read().decode(errors="replace")
    if process.returncode:
        raise RuntimeError(text)
    return cost, text


def time_command(*arguments, before=()):
    """Return the cost of a skygauge command, start-up included."""
    return _run_process([*before, *SKYGAUGE, *arguments])[0]


def time_python(setup, statement, repeats=1):
    """Return the median cost of a statement in a fresh process, once `setup` has run."""
    code = (
        f"import timeit, skygauge\n{setup}\n"
        f"print(*timeit.repeat({statement!r}, number=1, repeat={repeats}, globals=globals()))"
    )
    cost, text = _run_process([sys.executable, "-c", code])
    return Cost(statistics.median(map(float, text.splitlines()[-1].split())), cost.megabytes)


def print_row(workload, interface, cost, baseline=None):
    """Print a line of the table. The last column is how many times faster than the baseline it is."""
    duration = f"{cost.seconds * 1000:.3g} ms" if cost.seconds < 1 else f"{cost.seconds:.3g} s"
    memory = f"{cost.megabytes:.0f}" if cost.megabytes else ""
    print(
        f"| {workload} | {interface} | {duration} | {memory} | "
        f"{f'{baseline.seconds / cost.seconds:.3g}' if baseline else ''} |",
        flush=True,
    )
    return cost
