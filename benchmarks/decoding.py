"""CPU time from file to frame, against Pillow's reduced decode, and of a night frame against a day frame.

Run with: python -m benchmarks.decoding
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from skygauge.datasets.render import render_scene
from skygauge.media.photos import read_photo
from skygauge.media.resize import compute_reduced_size
from skygauge.models.preprocess import compute_input_size, preprocess_image
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import create_settings
from tests.synthetic.stars import render_night


def measure_cpu_ms(functions, repeat_count):
    """Return the least CPU time of each function in milliseconds, calling them in turn."""
    times_ms = np.empty((repeat_count, len(functions)))
    for repeat, index in np.ndindex(times_ms.shape):
        start = time.process_time()
        functions[index]()
        times_ms[repeat, index] = 1000 * (time.process_time() - start)
    return times_ms.min(axis=0)


def write_day_photo(path, size):
    """Write a rendered scene with sensor noise, so that it takes as long to decode as a real one."""
    rgb = cv2.resize(render_scene((960, 540), cover=0.4, seed=100).rgb, size)
    Image.fromarray(cv2.add(rgb, cv2.randu(np.empty_like(rgb), (0,) * 3, (9,) * 3))).save(path, quality=90)
    return path


def read_with_pillow(path, pixels):
    """Return the network's input by Pillow's reduced decode and OpenCV's area resize."""
    with Image.open(path) as image:
        image.draft(None, compute_reduced_size(image.size, pixels))
        return cv2.resize(np.asarray(image), compute_input_size(image.size, pixels), interpolation=cv2.INTER_AREA)


def compare_decoders(path, pixels, repeat_count):
    """Print the time from a JPEG file to the network's input."""
    functions = [
        lambda: preprocess_image(read_photo(path, pixels=pixels).rgb, pixels),
        lambda: read_with_pillow(path, pixels),
    ]
    skygauge_ms, pillow_ms = measure_cpu_ms(functions, repeat_count)
    print(f"{path.stem}: {skygauge_ms:.1f} ms; Pillow {pillow_ms:.1f} ms; {pillow_ms / skygauge_ms:.2f} times as fast")


def main():
    """Print the measurements."""
    cv2.setNumThreads(1)
    analyzer = Analyzer(create_settings())
    with tempfile.TemporaryDirectory() as directory:
        day = write_day_photo(Path(directory, "1080p.jpg"), (1920, 1080))
        compare_decoders(day, analyzer.pixels, 30)
        compare_decoders(write_day_photo(Path(directory, "48MP.jpg"), (8000, 6000)), analyzer.pixels, 5)
        night = Path(directory, "night.jpg")
        Image.fromarray(render_night((1920, 1080), 1500, hot_pixel_count=1000)[0]).save(night, quality=90)
        functions = [lambda: analyzer.analyze_photo(str(night)), lambda: analyzer.analyze_photo(str(day))]
        night_ms, day_ms = measure_cpu_ms(functions, 15)
        star_count = functions[0]().star_count
        print(f"night, {star_count} stars: {night_ms:.1f} ms; day {day_ms:.1f} ms; ratio {night_ms / day_ms:.2f}")


if __name__ == "__main__":
    main()
