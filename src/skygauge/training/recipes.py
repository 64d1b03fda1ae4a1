"""Recipes: named settings for the training loop. A published method is a recipe, and has no code of its own."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from skygauge.core.errors import UsageError
from skygauge.core.fingerprints import format_fields


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that determine the result of a training. The field names are keys in model cards."""

    name: str
    continues: bool = False  # starts from a trained model, and takes its architecture

    # The network
    encoder: str = ""  # a timm model
    decoder: Literal["color", "slim", "unet"] = "color"
    decoder_widths: tuple[int, ...] = ()
    frame_heads: bool = False  # adds the outputs expected_error, unusable and genus
    pixels: int = 0  # the input's area; 0 takes that of the base model
    pretrained: bool = True
    bottleneck_dropout: float = 0.0
    decoder_dropout: float = 0.0
    head_dropout: float = 0.0
    drop_path: float = 0.0  # stochastic depth of a transformer encoder
    normalize: bool = True  # descriptors have unit length during training

    # The data and the loss
    compose: bool = False  # draws augmented and composited scenes, and not only real frames
    calm_epochs: int = 0  # the last epochs have the full input area; earlier ones have two thirds of it
    input_scales: tuple[float, ...] = ()  # each batch is resized to one of these multiples of `pixels`
    dataset_weights: tuple[tuple[str, float], ...] = ()  # factors on the sampling probability, by data set name
    soft_labels: bool = False
    loss: Literal["cross-entropy", "focal-dice"] = "cross-entropy"
    temperature: float = 0.5  # of NT-Xent
    contrast_pairs: int | None = None  # the number of pairs that are each other's negatives; None is the batch
    label_weight: float = 0.0  # of the condition loss in descriptor training

    # The schedule
    epochs: int
    epoch_size: int | None = None  # samples per epoch; None is the number of rows
    batch_size: int
    learning_rate: float
    encoder_rate: float = 1.0  # the encoder's fraction of the learning rate; 0 freezes it
    layer_decay: float | None = None  # a transformer block's learning rate as a fraction of the next block's
    frozen_stem: bool = False  # freezes the encoder down to 1/4 scale, which saves a sixth of the time
    frozen_norms: bool = False  # batch normalisation uses its running statistics
    optimizer: Literal["adamw", "muon"] = "adamw"
    weight_decay: float = 1e-4
    max_gradient_norm: float | None = None
    schedule: Literal["cosine", "linear", "plateau", "constant"] = "cosine"
    patience: int | None = None  # validations without improvement before early stopping
    validation_steps: int | None = None  # None validates after each epoch
    seed: int = 0

    def count_batches(self, sample_count: int) -> int:
        """Return the number of batches in an epoch, for a data set of `sample_count` samples."""
        return max(1, (self.epoch_size or sample_count) // self.batch_size)


# Stored run hashes always contain these keys, in this order. Any other field counts if it differs from its default.
_HASHED_KEYS = (
    *("name", "encoder", "decoder", "decoder_widths", "pixels", "pretrained", "bottleneck_dropout"),
    *("decoder_dropout", "head_dropout", "normalize", "compose", "calm_epochs", "soft_labels", "loss", "temperature"),
    *("contrast_pairs", "label_weight", "epochs", "epoch_size", "batch_size", "learning_rate", "encoder_rate"),
    *("frozen_stem", "frozen_norms", "optimizer", "weight_decay", "schedule", "patience", "validation_steps", "seed"),
)


def format_recipe(recipe: Recipe) -> str:
    """Return the canonical text of `recipe` for a run's stored hash."""
    changed_keys = [field.name for field in fields(recipe) if getattr(recipe, field.name) != field.default]
    keys = dict.fromkeys([*_HASHED_KEYS, *changed_keys])
    # `continues` only selects the initial weights, which are hashed themselves.
    return format_fields("Recipe", {key: getattr(recipe, key) for key in keys if key != "continues"})


@dataclass(frozen=True, kw_only=True)
class TrainerConfig:
    """The hardware, checkpoint and logging options of a training."""

    workers: int = 0
    accelerator: str = "auto"
    devices: int = 1
    precision: str = "32"
    top_k: int = 3
    project: str = "skygauge"
    run_name: str | None = None
    wandb: bool = False


_FAST_SKY = Recipe(
    name="fast",
    encoder="mobilenetv4_conv_small.e2400_r224_in1k",
    decoder_widths=(96, 64, 32, 16),
    frame_heads=True,
    pixels=256 * 192,  # early in training, sample count matters more than resolution
    compose=True,
    epochs=12,
    epoch_size=9_600,
    batch_size=32,
    learning_rate=2e-3,
    encoder_rate=0.4,
    optimizer="muon",
    weight_decay=0.03,
    schedule="linear",
)

# Photos with exact sky masks are few beside the webcams' frames, and ccsn's are small.
_SHIPPED_DATASET_WEIGHTS = (
    *(("ade20k", 3.0), ("stanford", 2.2), ("mountains", 1.5), ("swimseg", 1.4), ("swinseg", 1.3)),
    *(("transient", 0.8), ("ccsn", 0.6), ("tsi", 0.6), ("amos_daynight", 0.5), ("ccsn_more", 0.4)),
)

_ACCURATE_SKY = replace(
    _FAST_SKY,
    name="accurate",
    encoder="vit_small_patch14_dinov2.lvd142m",
    decoder_widths=(160, 128, 64, 32),
    pixels=384 * 288,
    drop_path=0.1,
    calm_epochs=10,
    dataset_weights=_SHIPPED_DATASET_WEIGHTS,
    epochs=10,
    epoch_size=48_000,
    batch_size=64,
    learning_rate=1e-3,
    encoder_rate=0.1,
    layer_decay=0.82,
    weight_decay=0.04,
    max_gradient_norm=2.0,
)

_PAPER_SKY = Recipe(
    name="paper",
    encoder="resnet50.a1_in1k",
    decoder="unet",
    decoder_widths=(1024, 512, 256, 64, 32),
    pixels=640 * 352,  # the study's 640x360, to the nearest multiple of 32
    soft_labels=True,
    loss="focal-dice",
    epochs=100,
    batch_size=2,
    learning_rate=1e-4,
    schedule="plateau",
    validation_steps=40,
)

RECIPES: dict[str, dict[str, Recipe]] = {
    "sky": {
        # The encoder is frozen, so that a few frames cannot overfit it and descriptors stay comparable.
        "tune": Recipe(
            name="tune",
            continues=True,
            epochs=4,
            epoch_size=160,  # longer runs overfit the label noise of a few masks
            batch_size=8,
            learning_rate=1.5e-4,
            encoder_rate=0.0,
            frozen_norms=True,
        ),
        "fast": _FAST_SKY,
        "fast-more": replace(
            _FAST_SKY, name="fast-more", continues=True, pixels=384 * 256, batch_size=24, learning_rate=1.2e-3, seed=1
        ),
        "fine-more": replace(
            _FAST_SKY,
            name="fine-more",
            continues=True,
            pixels=0,
            calm_epochs=4,
            epochs=22,
            batch_size=24,
            learning_rate=1.1e-3,
            frozen_stem=True,
            seed=2,
        ),
        "cameras-more": replace(
            _FAST_SKY,
            name="cameras-more",
            continues=True,
            pixels=320 * 224,
            calm_epochs=4,
            input_scales=(0.77, 1.0),
            dataset_weights=_SHIPPED_DATASET_WEIGHTS,
            epochs=4,
            epoch_size=7_200,
            batch_size=24,
            learning_rate=7e-4,
            encoder_rate=0.64,
            frozen_stem=True,
            max_gradient_norm=2.0,
        ),
        "accurate": _ACCURATE_SKY,
        "paper": _PAPER_SKY,
        "paper-more": replace(_PAPER_SKY, name="paper-more", continues=True, pixels=0, epochs=50, patience=10),
    },
    "descriptor": {
        "fast": Recipe(
            name="fast",
            label_weight=1.0,
            temperature=0.15,
            head_dropout=0.15,
            epochs=80,
            epoch_size=8_000,
            batch_size=256,
            learning_rate=3e-3,
            weight_decay=0.05,
        ),
        "paper": Recipe(
            name="paper",
            encoder="resnet50.a1_in1k",
            pixels=640 * 360,
            contrast_pairs=3,
            epochs=4,
            batch_size=6,
            learning_rate=1e-4,
            schedule="plateau",
            validation_steps=500,
        ),
    },
    "head": {
        "fast": Recipe(name="fast", epochs=20, batch_size=128, learning_rate=1e-2),
        "paper": Recipe(name="paper", epochs=100, batch_size=32, learning_rate=1e-3, schedule="plateau", patience=6),
    },
    "goes": {
        "cnn": Recipe(
            name="cnn",
            head_dropout=0.2,
            epochs=30,
            batch_size=512,
            learning_rate=1e-3,
            weight_decay=0,
            schedule="constant",
            patience=3,
        ),
        "unet": Recipe(
            name="unet", decoder_widths=(32, 16, 16), epochs=30, batch_size=32, learning_rate=2e-3, patience=5
        ),
    },
}


def get_recipe(task: str, name: str, **changes: Any) -> Recipe:
    """Return the recipe `name` of `task`, with the `changes` that are not None. Raise `UsageError` if it is unknown."""
    if name not in RECIPES[task]:
        raise UsageError(f"recipe must be one of {', '.join(RECIPES[task])} for the {task} task, got '{name}'.")
    return replace(RECIPES[task][name], **{key: value for key, value in changes.items() if value is not None})
