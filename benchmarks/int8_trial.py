"""Quantise the shipped network to int8, and compare its val scores and its speed with the float one's.

python -m benchmarks.int8_trial DATASET...
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from onnxruntime import quantization

from skygauge.datasets.index import read_datasets
from skygauge.media.photos import read_photo
from skygauge.models.card import read_card, write_card
from skygauge.models.loading import WEIGHTS_DIRECTORY
from skygauge.models.preprocess import preprocess_image
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Settings
from skygauge.segmentation.evaluation import score_rows, summarize_scores

samples, card = read_datasets(map(Path, sys.argv[1:])), read_card(WEIGHTS_DIRECTORY / "sky")
train = [sample for sample in samples if sample.split == "train"]
inputs = [
    {"rgb": preprocess_image(read_photo(row.image).rgb, card.input["pixels"])[None]}
    for row in train[:: len(train) // 64 + 1]
]
with tempfile.TemporaryDirectory() as directory:
    small, waiting = shutil.copytree(WEIGHTS_DIRECTORY / "sky", Path(directory) / "int8"), iter(inputs)
    reader = SimpleNamespace(get_next=lambda: next(waiting, None))
    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(WEIGHTS_DIRECTORY / "sky" / "sky.onnx", small / "sky.onnx", reader, **options)
    write_card(small, card, ["sky.onnx"])
    for name, model in (("float32", None), ("int8", small)):
        analyzer = Analyzer(Settings(model=model))
        scores = summarize_scores(score_rows(analyzer, [sample for sample in samples if sample.split == "val"]))
        started = time.thread_time()
        for batch in inputs:
            analyzer.model.run("sky", **batch)
        milliseconds = 1000 * (time.thread_time() - started) / len(inputs)
        print(
            name,
            {key: scores[key] for key in ("sky_iou_per_image", "cloud_accuracy", "cover_error")},
            f"{milliseconds:.1f} ms",
        )
