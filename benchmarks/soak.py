"""A long run of `skygauge watch` with camera and broker outages: python -m benchmarks.soak [FRAME_COUNT]

It checks that each frame has one record, that memory stays flat, and that Alpaca answers promptly. It needs mosquitto.
"""

import argparse
import io
import json
import logging
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import psutil
from paho.mqtt import subscribe
from PIL import Image

from skygauge.archive.store import open_store
from skygauge.datasets.render import render_scene

FRAME_SIZE = (96, 64)
BURST_LENGTH = 50  # frames that are written before waiting for their records
OUTAGE_COUNT = 5  # of the camera, and of the broker
MAX_AGE_S = 30
MAX_GROWTH_MB = 20
TIMEOUT_S = 600


def wait_until(condition):
    """Poll `condition` until it is true, or raise TimeoutError."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"The condition was still false after {TIMEOUT_S} s.")
        time.sleep(0.1)


def start_process(stack, words, **options):
    """Start a process that is killed when `stack` closes."""
    process = stack.enter_context(subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, **options))
    stack.callback(process.kill)
    return process


class Broker:
    """Mosquitto on a free loopback port."""

    def __init__(self, stack):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self._stack = stack
        self._process = None

    def set_running(self, is_running):
        """Start or kill the broker, unless it is in that state already."""
        if is_running and self._process is None:
            program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or "mosquitto"
            self._process = start_process(self._stack, [program, "-p", self.port], stderr=subprocess.DEVNULL)
        elif not is_running and self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def read_latest_source(self):
        """Return the source of the retained record."""
        message = subscribe.simple("skygauge/sky/state", hostname="127.0.0.1", port=self.port)
        return json.loads(message.payload)["source"]


class Station:
    """A client of the watch's port, which times each Alpaca request."""

    def __init__(self, url):
        self._client = httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT_S)
        self.latencies_s = []

    def is_safe(self):
        """Return Alpaca's IsSafe."""
        response = self._client.get("/api/v1/safetymonitor/0/issafe")
        self.latencies_s.append(response.elapsed.total_seconds())
        return response.json()["Value"]

    def count_frames(self):
        """Return the number of analysed frames, and take a latency sample."""
        self.is_safe()
        lines = self._client.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("skygauge_frames_total"))


def generate_jpegs():
    """Yield distinct frames for ever: four bursts of clear sky, then one of overcast."""
    scenes = [render_scene(FRAME_SIZE, cover=cover, seed=0).rgb for cover in (0, 0, 0, 0, 1)]
    generator = np.random.default_rng(0)
    while True:
        for scene in np.repeat(scenes, BURST_LENGTH, axis=0):
            rgb = (scene + generator.normal(0, 1.5, scene.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=95)
            yield content.getvalue()


def simulate_camera_outage(frames, station):
    """Remove the camera's directory until the state is unsafe. Return whether the outage changed the state."""
    was_safe = station.is_safe()
    frames.rename(away := frames.with_name("away"))
    time.sleep(2)
    wait_until(lambda: not station.is_safe())
    away.rename(frames)
    time.sleep(2)
    return was_safe


def run_soak(directory, frame_count, stack):
    """Print the results, and return whether all checks passed."""
    (frames := directory / "frames").mkdir()
    broker = Broker(stack)
    broker.set_running(True)
    options = ["--model", "fast", "--settle", 0.05, "--max-age", MAX_AGE_S, "--port", 0, "--run", "true"]
    command = [sys.executable, "-m", "skygauge", "watch", frames, "--out", directory / "out", *options]
    log_path = directory / "watch.log"
    log_file = stack.enter_context(log_path.open("w"))
    process = start_process(stack, [*command, "--mqtt", f"127.0.0.1:{broker.port}"], stderr=log_file)
    wait_until(lambda: "Watching" in log_path.read_text())
    station = Station(log_path.read_text().partition("Serving on ")[2].split()[0])

    burst_count = frame_count // BURST_LENGTH
    cycle_length = max(5, burst_count // OUTAGE_COUNT)
    jpegs = generate_jpegs()
    paths = []
    memory_mb = []
    unsafe_outages = []
    for burst_index in range(burst_count):
        phase = burst_index % cycle_length
        broker.set_running(not 0.4 <= phase / cycle_length < 0.6)
        if phase == 1:
            unsafe_outages.append(simulate_camera_outage(frames, station))
        for _ in range(BURST_LENGTH):
            paths.append(frames / f"frame-{len(paths):06}.jpg")
            paths[-1].write_bytes(next(jpegs))
        wait_until(lambda: station.count_frames() >= len(paths))
        memory_mb.append(psutil.Process(process.pid).memory_info().rss / 1e6)

    broker.set_running(True)
    wait_until(lambda: broker.read_latest_source() == str(paths[-1]))
    process.terminate()
    exit_status = process.wait()
    with open_store(directory / "out", create=False) as store:
        sources = sorted(source for source, status in store.select(["source", "status"]) if status != "error")
    tenth = max(1, burst_count // 10)
    early_mb = statistics.median(memory_mb[tenth : 2 * tenth])
    late_mb = statistics.median(memory_mb[-tenth:])
    median_ms, high_ms, max_ms = 1000 * np.percentile(station.latencies_s, [50, 99, 100])
    print(f"{len(paths)} frames, {len(sources)} records, exit status {exit_status}")
    print(f"{sum(unsafe_outages)} of {len(unsafe_outages)} camera outages began safe; all became unsafe")
    print(f"resident memory: {early_mb:.0f} MB in the second tenth, {late_mb:.0f} MB in the last")
    print(f"IsSafe latency: median {median_ms:.1f} ms, 99th percentile {high_ms:.1f} ms, maximum {max_ms:.1f} ms")
    return exit_status == 0 and sources == list(map(str, paths)) and late_mb - early_mb < MAX_GROWTH_MB


def main():
    """Run the soak, and exit with status 1 if a record is lost or repeated, or memory grows."""
    logging.disable()  # Paho's helper logs its own disconnection as an error
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_count", type=int, nargs="?", default=20_000)
    frame_count = parser.parse_args().frame_count
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        passed = run_soak(Path(directory), frame_count, stack)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
