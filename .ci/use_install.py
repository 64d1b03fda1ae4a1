"""Run one extra's commands in the current directory, with whatever is installed."""

import subprocess
import sys
import urllib.request
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from tests.synthetic.photos import make_dataset, write_test_photos
from tests.synthetic.videos import make_translating_frames, write_video


def run_skygauge(arguments, status=0):
    """Run a command, assert its exit status, and return its output."""
    process = subprocess.run(["skygauge", *arguments.split()], capture_output=True, text=True)
    assert process.returncode == status, f"{arguments}\n{process.stderr}"
    return process.stdout + process.stderr


extra = sys.argv[1]
write_test_photos(Path("photos"), 3)
make_dataset(Path("set"), size=(384, 256))
if extra == "bare":
    write_video(Path("photos/day.mp4"), make_translating_frames(1, 90, 32))
    assert not any(map(find_spec, ("torch", "pandas", "sklearn", "matplotlib")))
    subprocess.run([sys.executable, "-c", "from skygauge import *"], check=True)
    assert "partial" in run_skygauge("analyze photos --overlays overlays --masks masks --mask-format alpha")
    for arguments in (
        "analyze photos --out results",
        "evaluate set",
        "cie photos/0000.jpg --lens fisheye --sun 180,30",
        "patches predict photos",
    ):
        run_skygauge(arguments)
    for arguments in ("train set --out model", "serve", "report results", "goes mask scene.nc"):
        assert "pip install" in run_skygauge(arguments, status=2)
elif extra == "patches":
    run_skygauge("patches train set --out model --patch-size 16 --max-iter 5")
elif extra == "views":
    for arguments in ("analyze photos --out results", "report results", "atlas photos -k 2"):
        run_skygauge(arguments)
    write_test_photos(Path("more"), 24)
    run_skygauge("atlas more --save atlas.json --out atlas.png")
elif extra == "astro":
    import numpy as np
    from astropy.io import fits

    from tests.synthetic.photos import render_test_scene

    fits.writeto("sky.fits", np.moveaxis(render_test_scene((320, 200), 1.0).rgb, 2, 0))
    assert "overcast" in run_skygauge("analyze sky.fits")
elif extra == "goes":
    from tests.synthetic.satellite import START, write_pair

    for day in range(4):
        write_pair(Path("raw"), day, start=START + timedelta(days=day))
    run_skygauge("goes mask raw --out masks --png quicklooks")
    run_skygauge("goes mask raw --out geotiffs --format tif")
    run_skygauge("goes run raw --models baseline,d")
elif extra == "serve":
    with subprocess.Popen(["skygauge", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        page = (
            urllib.request.build_opener(urllib.request.ProxyHandler({}))
            .open(server.stderr.readline().split()[-1])
            .read()
        )
        server.terminate()
    with subprocess.Popen(["skygauge", "watch", "photos", "--json", "--port", "0"], stdout=subprocess.PIPE) as watcher:
        record = watcher.stdout.readline()
        watcher.terminate()
    assert b"skygauge" in page
    assert b"cloud_cover" in record
elif extra == "dask":
    import distributed

    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run_skygauge(f"analyze photos --scheduler {cluster.scheduler_address}")
elif extra == "parquet":
    run_skygauge("analyze photos --out results --parquet")
elif extra == "train":
    run_skygauge("train set --out model --epochs 1 --epoch-size 8")
elif extra == "prompt":
    from skygauge.models.prompt import Prompt, segment_boxes
    from tests.synthetic.photos import render_test_scene

    assert segment_boxes(render_test_scene((320, 200), 0.3).rgb, [[0, 0, 320, 140]], Prompt(segmenter="tiny")).any()
else:
    sys.exit(f"There is no extra '{extra}'.")
