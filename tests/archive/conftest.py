from pathlib import Path

import pytest

from tests.synthetic.photos import write_test_photos


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Three photos in the directory `in` of the working directory."""
    monkeypatch.chdir(tmp_path)
    return write_test_photos(Path("in"), 3)
