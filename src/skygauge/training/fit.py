"""The training loop of all networks. It is seeded and resumable, logs to CSV, and restores the best checkpoint."""

import ctypes
import hashlib
import logging
import math
import platform
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch import callbacks, loggers
from torch import Tensor, nn
from torch.utils.data import DataLoader, Sampler

from skygauge.core.errors import UsageError, format_exception_message
from skygauge.core.files import write_json
from skygauge.training.checkpoints import SafeCheckpoints
from skygauge.training.muon import Muon
from skygauge.training.recipes import Recipe, TrainerConfig, format_recipe

# (network, batch) to "loss" and other values to log. The best checkpoint has the lowest "error", or else "loss".
type Objective = Callable[[Any, Any], dict[str, Tensor]]
WARM_UP_FRACTION = 0.02
DECAY_FRACTION = 0.7  # the linear schedule is constant at first, and decays to 0 over this fraction of the steps


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """A network with its objective and data."""

    task: str
    network: nn.Module
    objective: Objective
    draw: Callable[[int], Any]  # returns the sample of an index; indices continue across epochs, and are seeds
    count: int  # samples per epoch, unless the recipe sets `epoch_size`
    validation: Any  # a sequence of samples
    validation_batch: int | None = None
    data_identity: str = ""  # canonical text of the data and the initial weights


def fit_model(job: TrainingJob, recipe: Recipe, trainer_config: TrainerConfig, output_directory: Path) -> Path:
    """Train `job.network` in place, and return the run's directory under `output_directory`.

    The directory's name has a hash of the recipe and the data, so that the same call resumes an interrupted run.

    Raises
    ------
    UsageError
        If the accelerator, the devices or the logger of `trainer_config` are unavailable.
    """
    _keep_freed_memory()
    identity = hashlib.sha256(f"{format_recipe(recipe)}{job.data_identity}".encode()).hexdigest()[:8]
    run = output_directory / "runs" / f"{trainer_config.run_name or recipe.name}-{job.task}-{identity}"
    write_json(run / "recipe.json", asdict(recipe))
    seed_everything(recipe.seed)
    batch_count = recipe.count_batches(job.count)
    task = _TrainingModule(job, recipe)
    best = callbacks.ModelCheckpoint(
        run, "step-{step}", "val_error", save_top_k=trainer_config.top_k, auto_insert_metric_name=False
    )
    latest = callbacks.ModelCheckpoint(run, "latest", enable_version_counter=False, save_on_train_epoch_end=False)
    stop = [callbacks.EarlyStopping("val_error", patience=recipe.patience)] if recipe.patience else []
    validation_steps = min(recipe.validation_steps or batch_count, batch_count * recipe.epochs)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on workers, intervals and resuming
        try:
            trainer = lightning.Trainer(
                max_epochs=recipe.epochs,
                accelerator=trainer_config.accelerator,
                devices=trainer_config.devices,
                precision={"16": "16-mixed", "bf16": "bf16-mixed"}.get(
                    trainer_config.precision, trainer_config.precision
                ),  # type: ignore[arg-type]
                logger=_create_loggers(run, trainer_config),
                callbacks=[*stop, best, latest],
                plugins=[SafeCheckpoints()],
                val_check_interval=validation_steps if recipe.validation_steps else None,
                check_val_every_n_epoch=None if recipe.validation_steps else 1,
                log_every_n_steps=min(50, batch_count),
                gradient_clip_val=recipe.max_gradient_norm,
                num_sanity_val_steps=0,
                enable_model_summary=False,
                enable_progress_bar=sys.stderr.isatty(),
            )
        except (ValueError, lightning.fabric.utilities.exceptions.MisconfigurationException) as error:
            raise UsageError(format_exception_message(error)) from error
        if not (run / "finished").exists():
            sampler = _ResumableSampler(batch_count * recipe.batch_size)
            trainer.fit(
                task,
                DataLoader(
                    _GeneratedDataset(job.draw, len(sampler)),
                    recipe.batch_size,
                    sampler=sampler,
                    num_workers=trainer_config.workers,
                ),
                DataLoader(job.validation, job.validation_batch or recipe.batch_size),
                ckpt_path=run / "latest.ckpt" if (run / "latest.ckpt").exists() else None,
            )
            if not trainer.is_global_zero:  # with several devices, only rank 0 exports
                raise SystemExit(0)
            (run / "finished").write_text(Path(best.best_model_path or "latest.ckpt").name)
    task.load_state_dict(SafeCheckpoints().load_checkpoint(run / (run / "finished").read_text())["state_dict"])
    job.network.cpu().eval()
    return run


def seed_everything(seed: int) -> None:
    """Seed the generators of Python, NumPy and PyTorch. Call it before a network is created."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    lightning.seed_everything(seed, workers=True, verbose=False)


def create_parameter_groups(network: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    """Return the optimiser's groups of trainable parameters, each with "lr", "weight_decay" and "adam_only"."""
    groups: dict[tuple[float, float, bool], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = recipe.learning_rate
        adam_only = name.startswith("heads.")
        if name.startswith("encoder."):
            rate *= recipe.encoder_rate
            if recipe.layer_decay:
                rate *= recipe.layer_decay ** _count_later_blocks(network, name)
                adam_only = True  # orthogonalised updates would overwrite the pretrained transformer
        weight_decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, weight_decay, adam_only), []).append(parameter)
    return [
        {"params": parameters, "lr": rate, "weight_decay": weight_decay, "adam_only": adam_only}
        for (rate, weight_decay, adam_only), parameters in groups.items()
    ]


def _count_later_blocks(network: nn.Module, parameter_name: str) -> int:
    """Return the number of transformer blocks that follow a parameter of the encoder."""
    block_count = len(list(network.get_submodule("encoder.blocks").children()))
    match parameter_name.split(".")[1:]:
        case ["blocks", index, *_]:
            return block_count - 1 - int(index)
        case ["norm", *_]:
            return 0
        case _:
            return block_count


def _keep_freed_memory() -> None:
    """Stop glibc from returning each batch's tensors to the system, which slows training on a CPU by a third."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _create_loggers(run: Path, trainer_config: TrainerConfig) -> list[Any]:
    csv = loggers.CSVLogger(run, name="log", flush_logs_every_n_steps=50)
    if not trainer_config.wandb:
        return [csv]
    try:
        return [csv, loggers.WandbLogger(trainer_config.run_name, run, project=trainer_config.project)]
    except ModuleNotFoundError as error:
        raise UsageError("--wandb needs the package wandb: pip install wandb") from error


@dataclass
class _GeneratedDataset(torch.utils.data.Dataset[Any]):
    draw: Callable[[int], Any]
    count: int

    def __getitem__(self, index: int) -> Any:
        return self.draw(index)

    def __len__(self) -> int:
        return self.count


class _ResumableSampler(Sampler[int]):
    """Continues the indices across epochs, so that a resumed run draws the samples of an uninterrupted one."""

    def __init__(self, count: int) -> None:
        self.count, self.epoch = count, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        # A generator, because Lightning makes the iterator of a resumed run before it sets the epoch.
        yield from range(self.epoch * self.count, (self.epoch + 1) * self.count)

    def __len__(self) -> int:
        return self.count


class _TrainingModule(lightning.LightningModule):
    def __init__(self, job: TrainingJob, recipe: Recipe) -> None:
        super().__init__()
        self.network = job.network.train()
        self.objective, self.recipe, self.task_name = job.objective, recipe, job.task

    def training_step(self, batch: Any, _index: int) -> Tensor:
        if self.recipe.frozen_norms:
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    module.eval()
        values = self.objective(self.network, batch)
        self.log_dict({f"train_{name}": value for name, value in values.items()}, batch_size=1)
        return values["loss"]

    def validation_step(self, batch: Any, _index: int) -> None:
        values = self.objective(self.network, batch)
        values = {"error": values["loss"]} | values
        named = {f"val_{name}": value for name, value in values.items()}
        self.log_dict(named, batch_size=len(batch[0]), prog_bar=True, sync_dist=True)

    def on_validation_end(self) -> None:
        metrics = self.trainer.callback_metrics
        if self.recipe.schedule == "plateau":
            self.lr_schedulers().step(metrics["val_loss"])  # type: ignore[union-attr, arg-type]
        if not sys.stderr.isatty():
            scores = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items() if name.startswith("val_"))
            print(f"{self.task_name}: step {self.global_step}, {scores}", file=sys.stderr, flush=True)

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if self.recipe.schedule != "plateau":  # the plateau scheduler steps after each validation
            scheduler.step()

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        optimizer_class = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
        optimizer = optimizer_class(create_parameter_groups(self.network, recipe), foreach=True)
        if recipe.schedule == "plateau":
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1)
            return [optimizer], [{"scheduler": plateau, "monitor": "val_loss", "strict": False}]
        steps = self.trainer.estimated_stepping_batches

        def compute_rate_factor(step: int) -> float:
            if recipe.schedule == "constant":
                return 1.0
            progress = step / steps
            decay_factor = (
                min(1.0, (1 - progress) / DECAY_FRACTION)
                if recipe.schedule == "linear"
                else (1 + math.cos(math.pi * progress)) / 2
            )
            return min(1.0, (step + 1) / (WARM_UP_FRACTION * steps)) * decay_factor

        return [optimizer], [
            {"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, compute_rate_factor), "interval": "step"}
        ]
