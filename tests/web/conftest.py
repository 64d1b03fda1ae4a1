from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import xarray

from skygauge.pipeline.settings import create_settings
from skygauge.web.app import create_app
from skygauge.web.middleware import Limits
from skygauge.web.server import open_listener, run_server_in_thread
from tests.synthetic.satellite import make_abi_scene, write_imagery
from tests.synthetic.videos import make_translating_frames, write_video


@pytest.fixture(scope="session")
def start_service():
    """A context manager that runs the service in this process and yields a client."""

    @contextmanager
    def start(token=None, **limits):
        app = create_app(create_settings(), Limits(**limits), token)
        with (
            run_server_in_thread(app, open_listener("127.0.0.1", 0)) as url,
            httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
        ):
            yield client

    return start


@pytest.fixture(scope="session")
def service(start_service):
    with start_service(max_bytes=2_000_000, max_pixels=1_000_000) as client:
        yield client


@pytest.fixture(scope="session")
def video_path(tmp_path_factory):
    """21 frames at 10 per second. The clouds move to the right by 1 pixel per frame."""
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", make_translating_frames(1, 90, 21))


@pytest.fixture(scope="session")
def scene_path(tmp_path_factory):
    return write_imagery(tmp_path_factory.mktemp("scene"), make_abi_scene()[0])


@pytest.fixture(scope="session")
def stack_path(tmp_path_factory):
    """Two scenes, 10 minutes apart, with cloud fractions of 0.2 and 0.7."""
    directory = tmp_path_factory.mktemp("stack")
    scenes = [
        xarray.load_dataset(write_imagery(directory, make_abi_scene((48, 64), cover=cover)[0])) for cover in (0.2, 0.7)
    ]
    times = np.array(["2025-06-01T18:00", "2025-06-01T18:10"], "datetime64[ns]")
    xarray.concat(scenes, "time", data_vars=["CMI", "DQF"]).assign_coords(time=times).to_netcdf(directory / "stack.nc")
    return directory / "stack.nc"
