import os
import shlex
from contextlib import ExitStack

import pytest

from skygauge.archive.store import open_store
from skygauge.live.alerts import AlertPolicy
from skygauge.live.config import WatchConfig
from skygauge.live.session import Watch
from tests.synthetic.waiting import wait_until


@pytest.fixture
def create_watch(tmp_path):
    """Return a factory of watches that store in tmp_path/out, and are clear after one frame by default."""

    def create(*sources, clear_after=1, max_age_s=None, on_record=None, options=None, **config):
        policy = AlertPolicy(clear_after=clear_after, max_age_s=max_age_s)
        defaults = {"output_directory": tmp_path / "out", "settle_s": 0.02, "interval_s": 0.05, "policy": policy}
        config = WatchConfig(**defaults | config)
        return Watch(*sources, config=config, on_record=on_record, model="fast", **options or {})

    return create


@pytest.fixture
def start_watch(create_watch):
    with ExitStack() as stack:
        yield lambda *sources, **keywords: stack.enter_context(create_watch(*sources, **keywords))


@pytest.fixture
def wait_for_records(tmp_path):
    """Return a function that waits until the store has `count` records, and returns all of them."""

    def read_records():
        with open_store(tmp_path / "out") as store:
            return list(store.iter_records())

    def wait(count):
        wait_until(lambda: len(read_records()) >= count)
        return read_records()

    return wait


@pytest.fixture
def frames(tmp_path):
    """A camera's directory."""
    (tmp_path / "frames").mkdir()
    return tmp_path / "frames"


class RoofScript:
    """A --run command that appends its state and reason to a file."""

    def __init__(self, path):
        self.path = path
        path.touch()
        self.command = shlex.join(["sh", "-c", 'echo "$1 $SKYGAUGE_REASON" >> "$0"', os.fspath(path), "{state}"])

    def read_calls(self):
        return self.path.read_text().splitlines()

    def wait_for_call(self, expected):
        wait_until(lambda: self.read_calls()[-1:] == [expected])


@pytest.fixture
def roof(tmp_path):
    return RoofScript(tmp_path / "roof.log")
