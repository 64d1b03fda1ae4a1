"""The cost of a photo over HTTP, relative to the Python interface.

Usage: python -m benchmarks.service [PHOTO_COUNT]
"""

import contextlib
import http.client
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import skygauge
from benchmarks.inputs import write_photo
from benchmarks.measure import SKYGAUGE, Cost, read_peak_megabytes

BOUNDARY = "d74496d66958873e4b5f0c1a"
CLIENT_COUNT = 16
ROUND_COUNT = 5


@contextlib.contextmanager
def start_service():
    """Run `skygauge serve`, and yield its process and its port."""
    with subprocess.Popen([*SKYGAUGE, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(process.stderr.readline().rpartition(":")[2])
        finally:
            process.terminate()


def upload_repeatedly(port, path, request_count, client_count, route="/analyze"):
    """Upload `path` `request_count` times over `client_count` connections. Any status but 200 raises an error."""
    part_header = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="upload"\r\n\r\n'
    body = part_header.encode() + path.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()
    headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}

    def run_client(client_index):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for _ in range(client_index, request_count, client_count):
                connection.request("POST", route, body, headers)
                response = connection.getresponse()
                content = response.read()
                if response.status != 200:
                    raise RuntimeError(content)

    with ThreadPoolExecutor(client_count) as executor:
        list(executor.map(run_client, range(client_count)))


@contextlib.contextmanager
def open_benchmark_service():
    """Run the service, and yield a function that uploads a file and returns the `Cost` per request."""
    with start_service() as (process, port):

        def measure_uploads(path, request_count=1, client_count=1, route="/analyze"):
            start_s = time.perf_counter()
            upload_repeatedly(port, path, request_count, client_count, route)
            return Cost((time.perf_counter() - start_s) / request_count, read_peak_megabytes(process.pid))

        yield measure_uploads


def measure_times(function, process):
    """Return the wall-clock seconds of `function()`, and the CPU seconds that `process` used meanwhile."""
    start_cpu_s = sum(process.cpu_times()[:2])
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s, sum(process.cpu_times()[:2]) - start_cpu_s


def main(photo_count=400):
    """Alternate between both interfaces, and print the medians per photo and of the rounds' ratios."""
    with tempfile.TemporaryDirectory() as directory, start_service() as (process, port):
        path = write_photo(Path(directory, "0.jpg"), (1920, 1080))
        for index in range(1, photo_count):
            os.link(path, path.with_stem(str(index)))

        def analyze_directory():
            for _ in skygauge.analyze_many(directory):
                pass

        list(skygauge.analyze_many(path))
        upload_repeatedly(port, path, CLIENT_COUNT, CLIENT_COUNT)
        python_times = []
        http_times = []
        for _ in range(ROUND_COUNT):
            python_times.append(measure_times(analyze_directory, psutil.Process()))
            http_times.append(
                measure_times(
                    lambda: upload_repeatedly(port, path, photo_count, CLIENT_COUNT), psutil.Process(process.pid)
                )
            )
    for index, label in enumerate(("wall clock, with the clients on the same cores", "CPU time, without the clients")):
        python_ms, http_ms = (
            [1000 * times[index] / photo_count for times in rounds] for rounds in (python_times, http_times)
        )
        ratios = [http_value / python_value for python_value, http_value in zip(python_ms, http_ms, strict=True)]
        print(
            f"{label}: Python {statistics.median(python_ms):.1f} ms, HTTP {statistics.median(http_ms):.1f} ms, "
            f"ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
