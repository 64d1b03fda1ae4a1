import math

import pytest

from skygauge.core import cpu
from skygauge.core.parallel import map_in_threads


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a.slice/b.service\n", {"a.slice/cpu.max": "200000 100000", "a.slice/b.service/cpu.max": "max 1"}, 2),
        (
            "5:memory:/\n3:cpu,cpuacct:/docker/0a\n",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
            0.5,
        ),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_read_cpu_quota_takes_smallest_limit(tmp_path, membership, files, expected):
    contents = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu.read_cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("quota", "expected"), [(0.5, 1), (1.5, 2), (math.inf, 32)])
def test_get_cpu_count_honours_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(cpu.os, "process_cpu_count", lambda: 32)
    monkeypatch.setattr(cpu, "read_cpu_quota", lambda: quota)
    assert cpu.get_cpu_count.__wrapped__() == expected


def test_map_in_threads_yields_submitted_results_before_input_error():
    def generate_items():
        yield from range(3)
        raise OSError("disconnected")

    results = map_in_threads(lambda item: item**2, generate_items(), threads=4)
    assert [next(results) for _ in range(3)] == [0, 1, 4]
    with pytest.raises(OSError, match="disconnected"):
        next(results)
