import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from PIL import Image

from skygauge.cli.main import main
from skygauge.datasets.render import render_scene


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in a directory of its own, and expect an exit status."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["skygauge", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CommandResult(exit_info.value.code or 0, *capsys.readouterr())
        assert "An unexpected" not in result.err
        assert result.status == status, result.err
        return result

    return run_command


@pytest.fixture
def spawn(tmp_path):
    """Start the command line as a process, which is killed when the test ends."""
    processes = []

    def start_process(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
        processes.append(subprocess.Popen([sys.executable, "-m", "skygauge", *map(str, arguments)], **pipes | options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def scene():
    return render_scene(cover=0.45, seed=3)


@pytest.fixture
def photo(scene, tmp_path):
    Image.fromarray(scene.rgb).save(tmp_path / "sky.jpg", quality=92)
    return tmp_path / "sky.jpg"


@pytest.fixture(scope="session")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
