"""Directories and data sets of rendered scenes."""

import io
from functools import cache
from pathlib import Path

from PIL import Image

from skygauge.datasets.render import render_scene

DATA_DIRECTORY = Path(__file__).parents[1] / "data"  # written by earlier releases and external encoders


@cache
def render_test_scene(size, cover, light="day", seed=0):
    return render_scene(size, cover=cover, light=light, seed=seed)


def encode_test_jpeg(cover=0.5, seed=0, size=(320, 200)):
    Image.fromarray(render_test_scene(size, cover, seed=seed).rgb).save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def write_test_photos(directory, count):
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        (directory / f"{index:04}.jpg").write_bytes(encode_test_jpeg(index % 5 / 4, index % 5))
    return directory


def make_dataset(directory, count=15, *, lights=("day",), size=(192, 128)):
    """Write scenes with their true labels. Of each five, three are train, one val and one test."""
    directory.mkdir(parents=True)
    lines = ["image,label,light,condition,split"]
    for index in range(count):
        (cover, condition), light = (
            [(0.0, "clear"), (0.5, "partial"), (1.0, "overcast")][index % 3],
            lights[index // 3 % len(lights)],
        )
        scene = render_test_scene(size, cover, light, index)
        Image.fromarray(scene.rgb).save(directory / f"{index}.png")
        Image.fromarray(scene.labels).save(directory / f"{index}-label.png")
        lines.append(
            f"{index}.png,{index}-label.png,{light},{condition},{['train', 'train', 'train', 'val', 'test'][index % 5]}"
        )
    (directory / "index.csv").write_text("\n".join(lines) + "\n")
    return directory
