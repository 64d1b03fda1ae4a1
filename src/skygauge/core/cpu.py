"""The number of CPUs that this process can use."""

import math
import os
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def get_cpu_count() -> int:
    """Return the CPU count, limited by the affinity mask and by the cgroup quota of a container or service."""
    return max(1, math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota())))


def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the smallest CPU quota of this process's cgroups and their ancestors, in CPUs; infinity if there is none.

    The files are those of the Linux documentation, cgroup-v2.rst (`cpu.max`) and sched-bwc.rst (`cpu.cfs_quota_us`).
    """
    quota = math.inf
    for line in _read_words(root / "proc/self/cgroup", separator="\n"):
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        path = PurePosixPath(group.lstrip("/"))
        for ancestor in (path, *path.parents):
            directory = root / "sys/fs/cgroup" / controllers / ancestor
            match [word for name in names for word in _read_words(directory / name)]:
                case [limit_us, period_us] if limit_us.isdigit():  # "max" and "-1" mean no limit
                    quota = min(quota, int(limit_us) / int(period_us))
    return quota


def _read_words(path: Path, separator: str | None = None) -> list[str]:
    try:
        return [word for word in path.read_text(errors="replace").split(separator) if word]
    except OSError:
        return []
