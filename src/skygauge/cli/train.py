"""skygauge train"""

from pathlib import Path
from typing import Annotated, Any, Literal

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import print_message, print_report, print_rows
from skygauge.core.errors import UsageError, require_extras

_SCORE_COLUMNS = {
    "name": "val",
    "images": "images",
    "sky_iou": "sky IoU",
    "cloud_accuracy": "accuracy",
    "cover_error": "cover error",
    "okta_error": "okta error",
    "condition_accuracy": "condition",
}


def run_train(
    datasets: Annotated[list[Path], create_argument("Data sets, or a directory of frames in clear/ and overcast/.")],
    out: Annotated[
        Path, create_option("The model directory to write. The same command resumes an interrupted run.", metavar="DIR")
    ],
    task: Annotated[
        Literal["sky", "descriptor", "head"],
        create_option(
            "The sky network, the descriptor with its class head, or that head alone on the descriptor of --from."
        ),
    ] = "sky",
    recipe: Annotated[
        str | None,
        create_option(
            "sky: tune (the default), fast, fast-more, fine-more, cameras-more, accurate, "
            "paper or paper-more. descriptor and head: fast or paper."
        ),
    ] = None,
    start: Annotated[
        Path | None,
        create_option("The model directory to start from; by default the shipped model.", "--from", metavar="DIR"),
    ] = None,
    credits: shared.Credits = None,
    camera: shared.CameraFile = None,
    pretrained: Annotated[bool, create_option("Start the encoder from ImageNet's weights.")] = True,
    normalize: Annotated[bool, create_option("Give descriptors unit length while they are trained.")] = True,
    pixels: Annotated[
        int | None, create_option("The input's area, in place of the recipe's.", min=64 * 64, max=1024 * 1024)
    ] = None,
    head_epochs: Annotated[int | None, create_option("Epochs of the descriptor's class head.", min=1)] = None,
    epochs: shared.Epochs = None,
    epoch_size: shared.EpochSize = None,
    batch_size: shared.BatchSize = None,
    learning_rate: shared.LearningRate = None,
    weight_decay: shared.WeightDecay = None,
    bottleneck_dropout: shared.Dropout = None,
    decoder_dropout: shared.Dropout = None,
    head_dropout: shared.Dropout = None,
    validation_steps: shared.ValidationSteps = None,
    seed: shared.Seed = None,
    workers: shared.Workers = 0,
    accelerator: shared.Accelerator = "auto",
    devices: shared.Devices = 1,
    precision: shared.Precision = "32",
    top_k: shared.TopK = 3,
    project: shared.Project = "skygauge",
    run_name: shared.RunName = None,
    wandb: shared.Wandb = False,
) -> None:
    """Fine-tune the model on your camera, or train a new one.

    For example: skygauge train sorted-frames --out my-camera
    """
    require_extras("train")
    from skygauge.datasets.credits import read_credits
    from skygauge.datasets.index import read_datasets
    from skygauge.descriptor.training import train_descriptor, train_head
    from skygauge.pipeline.settings import create_settings
    from skygauge.segmentation.packaging import train_sky
    from skygauge.training.recipes import TrainerConfig, get_recipe

    if start and start.resolve() == out.resolve():
        raise UsageError(f"--out must differ from --from, got {out} for both.")
    chosen = get_recipe(
        task,
        recipe or ("tune" if task == "sky" else "fast"),
        pretrained=pretrained,
        normalize=normalize,
        pixels=pixels,
        epochs=epochs,
        epoch_size=epoch_size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        bottleneck_dropout=bottleneck_dropout,
        decoder_dropout=decoder_dropout,
        head_dropout=head_dropout if task != "descriptor" else None,
        validation_steps=validation_steps,
        seed=seed,
    )
    trainer_config = TrainerConfig(
        workers=workers,
        accelerator=accelerator,
        devices=devices,
        precision=precision,
        top_k=top_k,
        project=project,
        run_name=run_name,
        wandb=wandb,
    )
    samples = read_datasets(datasets)
    terms = read_credits(credits)
    if task == "sky":
        region = create_settings(camera=camera).mask
        card = train_sky(samples, chosen, trainer_config, out, start=start, credits=terms, region=region)
        _print_validation_scores(card.scores)
    else:
        if task == "head":
            card = train_head(samples, chosen, trainer_config, out, start=start, credits=terms)
        else:
            head = get_recipe("head", chosen.name, epochs=head_epochs, head_dropout=head_dropout, seed=seed)
            card = train_descriptor(samples, chosen, head, trainer_config, out, start=start, credits=terms)
        for split, report in card.scores["descriptor"].items():
            print_report(split, report)
    print_message(f"Wrote {card.identity}. Use it with: skygauge analyze PATH --model {out}")


def _print_validation_scores(scores: dict[str, Any]) -> None:
    rows = [
        {"name": f"{dataset}{suffix}"} | values
        for key, suffix in (("val_before", ", before"), ("val", ""))
        for dataset, values in scores.get(key, {}).items()
    ]
    if rows:
        print_rows(rows, _SCORE_COLUMNS, as_json=False)
