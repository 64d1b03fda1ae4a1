"""The published methods as their authors implement them, and single stages as lower bounds."""

import os
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np


def create_daylit_sky_pipeline():
    """Return a function that does the study's work on a 1080p frame. Random weights take as long as trained ones."""
    import timm
    import torch

    from skygauge.segmentation.network import SkyNetwork
    from skygauge.training.recipes import get_recipe

    unet = SkyNetwork(get_recipe("sky", "paper")).to(memory_format=torch.contiguous_format).eval()
    resnet = timm.create_model("resnet50", num_classes=16).eval()

    @torch.inference_mode()
    def run(path, with_flow=False):
        frame = cv2.imread(str(path))
        ground = (np.arange(len(frame))[:, None] > 700 + 40 * np.sin(np.arange(frame.shape[1]) / 60)).astype(np.uint8)
        crop = cv2.inpaint(frame[:740], ground[:740], 3, cv2.INPAINT_TELEA)
        batch = torch.from_numpy(cv2.resize(crop, (640, 352))).permute(2, 0, 1)[None].contiguous() / 255
        unet.decoder(unet.encoder(batch))
        resnet(batch)
        if with_flow:
            cv2.calcOpticalFlowFarneback(frame[..., 1], np.roll(frame[..., 1], 2), None, 0.1, 10, 31, 10, 7, 1.2, 0)

    return run


def create_stage(path, stage, count, threads):
    """Return a function that runs only the decoding ("decode") or the network ("segment") of a photo `count` times."""
    from skygauge.core.parallel import map_in_threads
    from skygauge.models.preprocess import preprocess_image
    from skygauge.pipeline.analyzer import Analyzer
    from skygauge.pipeline.settings import create_settings

    analyzer = Analyzer(create_settings())
    batch = preprocess_image(analyzer.read_frame(path).rgb, analyzer.pixels)[None]

    def run_once(_):
        _ = analyzer.read_frame(path) if stage == "decode" else analyzer.model.run("sky", rgb=batch)

    return lambda: list(map_in_threads(run_once, range(count), threads=threads))


def decode_video(path):
    """Decode a video on all cores, and do nothing with it."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def compute_apex_features(rgb):
    """Return APEX's features, by scikit-image, patch by patch, in threads."""
    from skimage.feature import local_binary_pattern

    def features(patch):
        hue, saturation, value = cv2.split(cv2.cvtColor(patch, cv2.COLOR_RGB2HSV).astype(np.float32))
        angle, total = np.radians(2 * hue), saturation.sum() + 1e-9
        cosine, sine = (saturation * np.cos(angle)).sum() / total, (saturation * np.sin(angle)).sum() / total
        spread = np.sqrt(-2 * np.log(np.clip(np.hypot(cosine, sine), 1e-6, 1)))
        codes = local_binary_pattern(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), 8, 1, "uniform")
        means, deviations = ([function(part) / 255 for part in (saturation, value)] for function in (np.mean, np.std))
        histogram = np.histogram(codes, 10, (0, 10), density=True)[0]
        return [np.degrees(np.arctan2(sine, cosine)) % 360, *means, np.degrees(spread), *deviations, *histogram]

    corners = [(top, left) for top in range(0, len(rgb) - 63, 64) for left in range(0, rgb.shape[1] - 63, 64)]
    with ThreadPoolExecutor(min(32, os.cpu_count() + 4)) as threads:
        return corners, np.array(
            list(threads.map(features, (rgb[top : top + 64, left : left + 64] for top, left in corners)))
        )


def fit_apex_trees(patches_path):
    """Return scikit-learn's classifier with APEX's settings, fitted on the published features."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    from skygauge.patches.dataset import load_patches
    from skygauge.patches.training import EARLY_STOPPING_SETTINGS, PUBLISHED_HYPERPARAMETERS

    patches = load_patches(patches_path)
    return HistGradientBoostingClassifier(
        **PUBLISHED_HYPERPARAMETERS, **EARLY_STOPPING_SETTINGS, early_stopping=True
    ).fit(patches.features[:, :16], patches.classes)


def run_apex(trees, path, out):
    """Go from a photo to its overlay. As published, nothing is blurred here."""
    rgb = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
    corners, features = compute_apex_features(rgb)
    paint = rgb.copy()
    for (top, left), kind in zip(corners, trees.predict(features), strict=True):
        paint[top : top + 64, left : left + 64] = ((0, 150, 0), (150, 0, 0), (0, 0, 150))[kind % 3]
    cv2.imwrite(str(out), cv2.cvtColor(cv2.addWeighted(rgb, 0.5, paint, 0.5, 0), cv2.COLOR_RGB2BGR))


def compute_goes_windows(kelvin, mask):
    """Return the study's statistics and cloud fraction, window by window."""
    rows = []
    for top in range(0, len(kelvin) - 95, 64):
        for left in range(0, kelvin.shape[1] - 95, 64):
            patch, labels = (part[top : top + 96, left : left + 96] for part in (kelvin, mask))
            valid, labelled = np.isfinite(patch), labels != 255
            if min(valid.mean(), labelled.mean()) >= 0.9:
                values = patch[valid]
                summary = values.mean(), values.std(), values.min(), values.max(), *np.percentile(values, (25, 50, 75))
                rows.append([*summary, valid.mean(), (labels[labelled] == 1).mean()])
    return rows


def run_goes_cnn(model, kelvin):
    """Return the CNN's classes, patch by patch in the study's batches of 512."""
    from skygauge.goes.windows import normalize_temperatures

    patches = np.lib.stride_tricks.sliding_window_view(normalize_temperatures(kelvin), (96, 96))[::64, ::64].reshape(
        -1, 1, 96, 96
    )
    logits = [model.run("goes", scene=patches[start : start + 512])["logits"] for start in range(0, len(patches), 512)]
    return np.concatenate(logits).argmax(axis=1).ravel()
