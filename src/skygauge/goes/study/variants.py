"""The study's models, and the settings of a training run."""

from dataclasses import dataclass, field
from typing import Any

from skygauge.core.errors import UsageError, require_extras
from skygauge.goes.study.defaults import DEFAULT_MIN_VALID, DEFAULT_STRIDE, PUBLISHED_MODELS
from skygauge.goes.study.labels import CLASS_NAMES
from skygauge.training.recipes import TrainerConfig


@dataclass(frozen=True)
class ModelVariant:
    """One model of the study."""

    method: str  # logistic, cnn or unet
    patch_size: int
    uses_clean_labels: bool = False
    is_balanced: bool = False
    threshold: float | None = None  # None selects it on the validation scenes

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys of a model card's `recipe`, in their stored order."""
        return {
            "method": self.method,
            "size": self.patch_size,
            "clean": self.uses_clean_labels,
            "balanced": self.is_balanced,
            "threshold": self.threshold,
        }


VARIANTS = {
    "baseline": ModelVariant("logistic", 64, threshold=0.5),
    "a": ModelVariant("logistic", 64, threshold=0.45),
    "b": ModelVariant("logistic", 64, is_balanced=True, threshold=0.45),
    "c": ModelVariant("logistic", 64, uses_clean_labels=True, is_balanced=True, threshold=0.45),
    "d": ModelVariant("logistic", 96, uses_clean_labels=True, is_balanced=True, threshold=0.45),
    "cnn": ModelVariant("cnn", 96, uses_clean_labels=True),
    "unet": ModelVariant("unet", 96, threshold=0.5),
}


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """Which models to train, and how."""

    models: tuple[str, ...] = PUBLISHED_MODELS
    classes: str = "cloud"
    split_by: str = "scene"
    patch_size: int | None = None  # replaces each variant's own
    stride: int = DEFAULT_STRIDE
    min_valid: float = DEFAULT_MIN_VALID
    recipe_overrides: dict[str, Any] = field(default_factory=dict)  # for the networks; None keeps the recipe's value
    trainer_config: TrainerConfig = field(default_factory=TrainerConfig)

    def __post_init__(self) -> None:
        if unknown := set(self.models) - set(VARIANTS):
            raise UsageError(f"models must be among {', '.join(VARIANTS)}, got {min(unknown)!r}.")
        if self.classes not in CLASS_NAMES:
            raise UsageError(f"classes must be cloud or storm, got {self.classes!r}.")
        if self.classes == "storm" and "unet" in self.models:
            raise UsageError("The unet model cannot learn storm classes, which label patches and not pixels.")
        if {"cnn", "unet"} & set(self.models):
            require_extras("train")
