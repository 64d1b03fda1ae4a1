"""Write api.md from the docstrings, and commands.md from the command line's definitions: python docs/generate.py."""

import inspect
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import typer

import skygauge
from skygauge.cli.app import create_cli

NOTICE = "[generate.py](generate.py) writes this page from the source.\n"
MODULE_NAMES = [
    "camera.cie.relative_luminance",
    "camera.lens.direction",
    "datasets.render.render_dome",
    "datasets.render.render_scene",
    "goes.physical.cloud_probability",
    "goes.scenes.read_temperature",
    "report.page.write_report",
]


def format_signature(name, member):
    """Return a call signature with defaults and without annotations; the docstrings give the types."""
    if isinstance(member, property | cached_property) or (inspect.isclass(member) and issubclass(member, Exception)):
        return name
    signature = inspect.signature(member, annotation_format=Format.STRING)
    parameters = [item.replace(annotation=item.empty) for item in signature.parameters.values() if item.name != "self"]
    text = name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return textwrap.fill(text, 120, subsequent_indent="    ")


def format_member(name, member):
    """Return the signature and the docstring of `member`."""
    return f"{format_signature(name, member)}\n\n{textwrap.indent(inspect.getdoc(member), '    ')}\n"


def generate_api_page() -> Iterator[str]:
    """Yield the blocks of api.md: functions, then classes with their public members."""
    members = {f"skygauge.{name}": resolve_name(f"skygauge.{name}") for name in [*skygauge.__all__, *MODULE_NAMES]}
    names = sorted(members, key=lambda name: (name.count("."), inspect.isclass(members[name]), name))
    yield f"# Python reference\n\n{NOTICE}`skygauge.__version__` is the installed version.\n"
    yield ", ".join(f"[`{name.removeprefix('skygauge.')}`](#{name.replace('.', '').lower()})" for name in names) + "\n"
    for name in names:
        blocks = [format_member(name, members[name])]
        for attribute, value in vars(members[name]).items() if inspect.isclass(members[name]) else ():
            if not attribute.startswith("_") and (
                inspect.isfunction(value) or isinstance(value, property | cached_property)
            ):
                blocks.append(format_member(f".{attribute}", value))
        yield f"## {name}\n\n```text\n{'\n'.join(blocks)}```\n"


def generate_command_sections(command, name) -> Iterator[str]:
    """Yield a section with a table of parameters for each subcommand of `command`."""
    if hasattr(command, "commands"):
        for subcommand_name, subcommand in command.commands.items():
            yield from generate_command_sections(subcommand, f"{name} {subcommand_name}")
        return
    context = command.make_context(name, [], resilient_parsing=True)
    rows = []
    for parameter in command.params:
        usage, text = parameter.get_help_record(context)
        rows.append(f"| `{usage.replace('|', '\\|')}` | {text.replace('|', '\\|')} |\n")
    yield f"## {name}\n\n{inspect.cleandoc(command.help)}\n\n| parameter | meaning |\n|---|---|\n{''.join(rows)}"


def render_pages():
    """Return the text of each generated page, by file name."""
    sections = generate_command_sections(typer.main.get_command(create_cli()), "skygauge")
    return {"api.md": "\n".join(generate_api_page()), "commands.md": "\n".join([f"# Commands\n\n{NOTICE}", *sections])}


if __name__ == "__main__":
    for file_name, page in render_pages().items():
        Path(__file__).with_name(file_name).write_text(page, "utf-8")
