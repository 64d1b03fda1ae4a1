"""CPU time of masking a CONUS scene and of a site series, each as a ratio to its baseline in the same run.

    python -m benchmarks.goes_speed [IMAGERY]

IMAGERY is a band 13 or 14 CONUS file. The default is a synthetic one.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from skygauge.goes.api import analyze_satellite_files
from skygauge.goes.masking import mask_scene
from skygauge.goes.scenes import read_temperature
from tests.synthetic.satellite import START, format_noaa_name, make_abi_scene, write_imagery

SCAN_COUNT = 6
SITE = (36.85, -80.57)


def measure_cpu_ms(function):
    """Return the least CPU time of three calls, after one that fills the caches."""
    function()
    durations_s = []
    for _ in range(3):
        start_s = time.process_time()
        function()
        durations_s.append(time.process_time() - start_s)
    return 1000 * min(durations_s)


def main(directory, imagery=None):
    """Print the times and ratios."""
    imagery = imagery or write_imagery(directory, make_abi_scene((1500, 2500))[0], corner=(-0.101332, 0.128212))
    reading_ms = measure_cpu_ms(lambda: read_temperature(imagery))
    masking_ms = measure_cpu_ms(lambda: mask_scene(read_temperature(imagery)))
    print(f"reading: {reading_ms:.0f} ms")
    print(f"reading and masking: {masking_ms:.0f} ms, {masking_ms / reading_ms:.1f} times the reading")
    (scans := directory / "scans").mkdir()
    for index in range(SCAN_COUNT):
        shutil.copy(imagery, scans / format_noaa_name("CMIP", START.replace(hour=index)))

    def measure_scan_ms(**outputs):
        return measure_cpu_ms(lambda: list(analyze_satellite_files(scans, sites=[SITE], **outputs))) / SCAN_COUNT

    series_ms = measure_scan_ms(csv=directory / "series.csv")
    print(f"site series: {series_ms:.1f} ms per scan")
    for label, outputs in (("in memory", {}), ("to NetCDF", {"out": directory / "masks"})):
        whole_ms = measure_scan_ms(**outputs)
        print(f"whole scenes {label}: {whole_ms:.0f} ms per scan, {whole_ms / series_ms:.1f} times the site series")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[1:])
