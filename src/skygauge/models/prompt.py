"""Sky segmentation by text prompt: Grounding DINO detects boxes, and SAM 2 segments them."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from skygauge.core.arrays import RGB, BoolMap
from skygauge.core.errors import UsageError, format_exception_message, require_extras

PROMPT = "sky."
DETECTORS = {size: f"IDEA-Research/grounding-dino-{size}" for size in ("tiny", "base")}
SEGMENTERS = {size: f"facebook/sam2.1-hiera-{size}" for size in ("tiny", "small", "base-plus", "large")}
_INFERENCE_LOCK = threading.Lock()  # each pass takes gigabytes, and uses every core


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """Settings of Grounded SAM 2, for `sky_from`. The defaults are the daylit-sky study's.

    Parameters
    ----------
    detector : str, default "tiny"
        Grounding DINO: "tiny", "base" or a transformers model directory.
    segmenter : str, default "large"
        SAM 2.1: "tiny", "small", "base-plus", "large" or a transformers model directory.
    box_threshold, text_threshold : float, default 0.35
        The minimum scores of a box and of the word "sky".
    """

    detector: str = "tiny"
    segmenter: str = "large"
    box_threshold: float = 0.35
    text_threshold: float = 0.35


@lru_cache(maxsize=2)
def _load_network(kind: str, name: str, device: str) -> tuple[Any, Any]:
    require_extras("prompt")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = getattr(transformers, f"{kind}Processor").from_pretrained(name)
        network = transformers.Sam2Model if kind == "Sam2" else transformers.GroundingDinoForObjectDetection
        return processor, network.from_pretrained(name, use_safetensors=True).to(device).eval()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"The model {name} cannot be loaded. It is downloaded on first use. {format_exception_message(error)}"
        ) from error


def detect_sky_boxes(rgb: RGB, prompt: Prompt, device: str = "cpu") -> list[list[float]]:
    """Return the boxes (left, top, right, bottom) in which Grounding DINO sees sky."""
    processor, network = _load_network("GroundingDino", DETECTORS.get(prompt.detector, prompt.detector), device)
    import torch

    inputs = processor(images=np.array(rgb), text=PROMPT, return_tensors="pt").to(device)
    with torch.inference_mode():
        outputs = network(**inputs)
    detections = processor.post_process_grounded_object_detection(
        outputs,
        inputs.input_ids,
        threshold=prompt.box_threshold,
        text_threshold=prompt.text_threshold,
        target_sizes=[rgb.shape[:2]],
    )
    return list(detections[0]["boxes"].tolist())


def segment_boxes(rgb: RGB, boxes: list[list[float]], prompt: Prompt, device: str = "cpu") -> BoolMap:
    """Return the union of SAM 2's masks for these boxes."""
    if not boxes:
        return np.zeros(rgb.shape[:2], bool)
    processor, network = _load_network("Sam2", SEGMENTERS.get(prompt.segmenter, prompt.segmenter), device)
    import torch

    inputs = processor(images=np.array(rgb), input_boxes=[boxes], return_tensors="pt").to(device)
    with torch.inference_mode():
        masks = network(**inputs, multimask_output=False).pred_masks.cpu()
    return np.asarray(processor.post_process_masks(masks, inputs["original_sizes"])[0].any(dim=0)[0])


def segment_sky_by_prompt(rgb: RGB, prompt: Prompt, device: str = "cpu") -> BoolMap:
    """Return the sky mask of `rgb`."""
    with _INFERENCE_LOCK:
        return segment_boxes(rgb, detect_sky_boxes(rgb, prompt, device), prompt, device)
