"""The docs' `sh` and `python` blocks are run. Those marked `bash` need a network or hours, so they are only parsed."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import typer
from PIL import Image

from skygauge.cli.app import create_cli
from skygauge.core.record import FIELDS
from tests.synthetic.photos import make_dataset, render_test_scene
from tests.synthetic.satellite import START, write_pair
from tests.synthetic.videos import make_translating_frames, write_video

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_blocks(page, *languages):
    matches = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in matches if language in languages]


def split_commands(text):
    return list(filter(None, (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())))


@pytest.fixture
def samples(cli, tmp_path):
    """Create the files that the examples use."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    runpy.run_path("examples/make_samples.py")
    write_video(tmp_path / "day.mp4", make_translating_frames(1, 90, 32))
    make_dataset(tmp_path / "my-set", size=(384, 256))
    for index in range(4):
        (directory := Path("sorted", ("clear", "overcast")[index % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(render_test_scene((192, 128), float(index % 2), seed=index).rgb).save(
            directory / f"{index}.jpg"
        )
        shutil.copy(write_pair(Path("scenes"), index, start=START + timedelta(days=index))[0], "scene.nc")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_examples_run(page, cli, samples):
    for language, text in find_blocks(page, "sh", "python"):
        if language == "python":
            exec(text, {})
        for program, *arguments in split_commands(text) if language == "sh" else []:
            assert program in ("skygauge", "python")
            if program == "skygauge":
                cli(*arguments)
            else:
                subprocess.run([sys.executable, *arguments], check=True)


def test_bash_examples_parse():
    argument_lists = [
        arguments[1:]
        for page in PAGES
        for _, text in find_blocks(page, "bash")
        for arguments in split_commands(text)
        if arguments[0] == "skygauge"
    ]
    assert argument_lists
    for arguments in argument_lists:
        command = typer.main.get_command(create_cli())
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("skygauge", arguments)


def test_fields_page_describes_every_field():
    page = (ROOT / "docs" / "fields.md").read_text("utf-8")
    assert [field for field in FIELDS if f"`{field}`" not in page] == []


def list_anchors(page):
    """Return the anchors that GitHub derives from the headings of a page."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_to_files_and_headings():
    broken_links = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\(([^)#: ]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {path}#{anchor}")
    assert broken_links == []


def test_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["render_pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "Run: python docs/generate.py"
