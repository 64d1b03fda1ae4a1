"""The tree of commands."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated

import typer

from skygauge import __version__

# Each command's function, or its group of subcommands, within this package.
COMMANDS = {
    "analyze": "analyze:run_analyze",
    "calibrate": "calibrate:run_calibrate",
    "cie": "cie:run_cie",
    "atlas": "atlas:run_atlas",
    "report": "report:run_report",
    "watch": "watch:run_watch",
    "serve": "serve:run_serve",
    "evaluate": "evaluate:run_evaluate",
    "train": "train:run_train",
    "patches": "patches:app",
    "goes": "goes:app",
    "data": "data:app",
}


def create_cli(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """Return the application with the commands `names`. Building only the invoked one shortens the start."""
    app = typer.Typer(
        callback=_run_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = resolve_name(f"skygauge.cli.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, no_args_is_help=True)
        else:
            app.command(name)(command)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"skygauge {__version__}")
        raise typer.Exit


def _run_root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """How cloudy is it, what kind of sky is it, and where are the clouds going?

    Start with: skygauge analyze photo.jpg
    """
