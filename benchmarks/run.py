"""Time each feature through each interface, beside its baseline, with peak memory, and again at ten times the size.

python -m benchmarks.run [photos video cie patches goes archive views]
"""

import json
import shutil
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import cv2
import numpy as np

from benchmarks import inputs
from benchmarks.measure import Cost, print_row, time_command, time_python
from benchmarks.service import open_benchmark_service
from skygauge.camera.lens import Fisheye
from skygauge.datasets.render import render_dome
from skygauge.models.loading import WEIGHTS_DIRECTORY
from tests.synthetic import satellite
from tests.synthetic.history import write_history

IMPORT_BASELINES = "from benchmarks.baselines import *; from pathlib import Path\n"


def time_published_pipeline(photo, with_flow):
    """Return the cost of the daylit-sky pipeline on one frame."""
    return time_python(
        f"{IMPORT_BASELINES}run = create_daylit_sky_pipeline(); run({str(photo)!r})",
        f"run({str(photo)!r}, {with_flow})",
        3,
    )


def time_stage(path, stage, count=100, threads=None):
    """Return the cost per photo of `stage` alone, "decode" or "segment", on `threads` threads (default: all CPUs)."""
    setup = f"{IMPORT_BASELINES}run = create_stage({str(path)!r}, {stage!r}, {count}, {threads})"
    return time_python(setup, "run()", 5).per(count)


def benchmark_photos(work_directory):
    """From a JPEG to its record. Decoding alone and the network alone are the lower bounds."""
    directories = {count: inputs.write_photo_directory(work_directory / str(count), count) for count in (200, 2000)}
    photo = directories[200] / "000000.jpg"
    large_photo = inputs.write_photo(work_directory / "large.jpg", (8000, 6000))
    baseline = print_row("1080p photo", "published", time_published_pipeline(photo, False))
    print_row("each of 100 photos", "decoding alone", time_stage(photo, "decode"), baseline)
    print_row("each of 100 photos", "network alone", time_stage(photo, "segment"), baseline)
    warm_up = f"list(skygauge.analyze_many({str(photo)!r}))"
    for count, directory in directories.items():
        statement = f"for _ in skygauge.analyze_many({str(directory)!r}): pass"
        print_row(f"each of {count} photos", "Python", time_python(warm_up, statement).per(count), baseline)
        print_row(
            f"each of {count} photos", "command", time_command("analyze", directory, "--json").per(count), baseline
        )
    one_core = time_command("analyze", directories[200], "--json", before=["taskset", "-c", "0"])
    print_row("each of 200 photos, one core", "command", one_core.per(200), baseline)
    cold_starts = sorted((time_command("analyze", photo) for _ in range(7)), key=lambda cost: cost.seconds)
    print_row("one photo, cold start", "command", cold_starts[3], baseline)
    imports = time_python("", "import numpy, cv2, onnxruntime, typer")
    print_row("importing NumPy, OpenCV, ONNX Runtime and Typer", "libraries alone", imports, baseline)
    print_row("one 48 MP photo", "decoding alone", time_stage(large_photo, "decode", 1, 1), baseline)
    medium_photo = inputs.write_photo(work_directory / "medium.jpg", (4000, 3000))
    for name, path, attribute in (
        ("one 1080p photo", photo, "status"),
        ("one 48 MP photo", large_photo, "status"),
        ("one 12 MP photo", medium_photo, "status"),
        ("one 12 MP photo with its matte", medium_photo, "sky_alpha"),
    ):
        statement = f"skygauge.analyze({str(path)!r}).{attribute}"
        print_row(name, "Python", time_python(statement, statement, 9), baseline)
    with open_benchmark_service() as upload:
        for count in (200, 2000):
            print_row(f"each of {count} photos, 16 clients", "HTTP", upload(photo, count, 16), baseline)
        print_row("one 48 MP photo", "HTTP", upload(large_photo, 3), baseline)


def benchmark_video(work_directory):
    """From a video to its records, with motion."""
    baseline = print_row(
        "1080p frame with Farneback",
        "published",
        time_published_pipeline(inputs.write_photo(work_directory / "frame.jpg", (1920, 1080)), True),
    )
    short, long = (
        inputs.write_looped_video(work_directory / f"{loops}.mp4", (1920, 1080), 30, 120, loops) for loops in (1, 10)
    )
    longer = inputs.write_looped_video(work_directory / "longer.mp4", (1920, 1080), 30, 120, 30)

    def time_sequence(path, every):
        return time_python(
            f"next(skygauge.analyze_sequence({str(short)!r}))",
            f"for _ in skygauge.analyze_sequence({str(path)!r}, every={every}): pass",
        )

    with open_benchmark_service() as upload:
        upload(short)
        for path, count in ((short, 120), (long, 1200)):
            print_row(f"each of {count} frames", "Python", time_sequence(path, 0).per(count), baseline)
            print_row(
                f"each of {count} frames",
                "command",
                time_command("analyze", path, "--every", 0, "--json").per(count),
                baseline,
            )
        print_row("each of 120 frames", "HTTP", upload(short, route="/analyze?every=0").per(120), baseline)
    decoding = print_row(
        "2 minutes of 1080p", "decoding alone", time_python(IMPORT_BASELINES, f"decode_video({str(longer)!r})")
    )
    print_row("2 minutes of 1080p, every 3 s", "Python", time_sequence(longer, 3), decoding)
    for minutes in (6, 60):
        path = inputs.write_looped_video(work_directory / f"4k-{minutes}.mp4", (3840, 2160), 1, 12, 5 * minutes)
        print_row(
            f"{minutes} minutes of 4K at 1 frame/s, every 3 s", "command", time_command("analyze", path, "--json")
        )


def benchmark_cie(work_directory):
    """From an HDR dome to its type. There is no published code to compare with."""
    for side in (1000, 3200):
        path, dome = (
            work_directory / f"{side}.hdr",
            cv2.resize(render_dome(12, Fisheye(), (1000, 1000), (180, 35), noise=0.05), (side, side)),
        )
        cv2.imwrite(str(path), np.dstack([dome] * 3))
        statement = f"skygauge.analyze({str(path)!r}, lens='fisheye', sun=(180, 35))"
        print_row(f"CIE type of {side}x{side}", "Python", time_python(statement, statement, 3))
        print_row(
            f"CIE type of {side}x{side}", "command", time_command("cie", path, "--lens", "fisheye", "--sun", "180,35")
        )


def benchmark_patches(work_directory):
    """APEX on full-size photos, with a model trained on full-size photos."""
    (directory := work_directory / "set").mkdir()
    for index in range(6):
        inputs.write_photo(directory / f"{index}.jpg", (4000, 3000), index, directory / f"{index}.png")
    (directory / "index.csv").write_text(
        "image,label,light,split\n" + "".join(f"{n}.jpg,{n}.png,day,train\n" for n in range(6))
    )
    time_command("patches", "cut", directory, "--out", cuts := work_directory / "patches.npz")
    print_row(
        "training on six 12 MP photos",
        "command",
        time_command("patches", "train", cuts, "--out", model := work_directory / "model", "--folds", 0),
    )
    for name, size in (("5 MP", (2580, 1935)), ("50 MP", (8160, 6120))):
        path = str(inputs.write_photo(work_directory / f"{name}.jpg", size, 9))
        read = f"{IMPORT_BASELINES}rgb = cv2.imread({path!r}, cv2.IMREAD_COLOR_RGB)\n"
        baseline = print_row(
            f"features of {name}",
            "published",
            time_python(f"{read}import skimage.feature", "compute_apex_features(rgb)"),
        )
        print_row(f"features of {name}", "Python", time_python(read, "skygauge.patch_features(rgb)", 5), baseline)
        baseline = print_row(
            f"{name} to overlay",
            "published",
            time_python(
                f"{IMPORT_BASELINES}trees = fit_apex_trees(Path({str(cuts)!r}))",
                f"run_apex(trees, {path!r}, {str(work_directory / 'out.jpg')!r})",
            ),
        )
        arguments = ["patches", "predict", path, "--model", str(model), "--overlays", str(work_directory / "overlays")]
        statement = f"app({arguments!r}, standalone_mode=False)"
        print_row(
            f"{name} to overlay",
            "Python",
            time_python(f"from skygauge.cli.app import create_cli\napp = create_cli()\n{statement}", statement, 3),
            baseline,
        )
        print_row(f"{name} to overlay", "command", time_command(*arguments), baseline)


def benchmark_goes(work_directory):
    """Patches, the CNN and the default mask on a CONUS scene; memory on a full disk and in training."""
    for count in (8, 80):
        for index in range(count):
            satellite.write_pair(
                work_directory / f"raw{count}", index, (500, 500), start=satellite.START + timedelta(hours=index)
            )
        time_command(
            "goes",
            "run",
            work_directory / f"raw{count}",
            "--study",
            study := work_directory / f"study{count}",
            "--models",
            "d",
        )
        options = ["--models", "cnn", "--epochs", 1, "--epoch-size", 320, "--batch-size", 16]
        print_row(
            f"20 steps of CNN training on {count} scenes",
            "command",
            time_command("goes", "train", "--study", study, *options),
        )
    kelvin, cloud = satellite.make_abi_scene((1500, 2500))
    conus, mask = (
        str(write(work_directory, values, corner=(-0.101332, 0.128212)))
        for write, values in ((satellite.write_imagery, kelvin), (satellite.write_mask, cloud))
    )
    setup = (
        f"{IMPORT_BASELINES}from skygauge.goes import scenes, windows, inference, masking; "
        "from skygauge.models.loading import Model\n"
        f"kelvin, mask = scenes.read_temperature({conus!r}).values, scenes.read_cloud_mask({mask!r}).values\n"
        f"one, both = (Model(Path({str(study / 'models' / 'cnn')!r}), threads=threads) for threads in (1, "
        "os.cpu_count()))\n"
    )
    baseline = print_row(
        "CONUS patches and statistics", "NumPy loop", time_python(setup, "compute_goes_windows(kelvin, mask)", 7)
    )
    ours = (
        "windows.compute_window_statistics(kelvin, 96, 64), "
        "[windows.count_window_pixels(part, 96, 64) for part in (mask != 255, mask == 1)]"
    )
    print_row("CONUS patches and statistics", "Python", time_python(setup, ours, 7), baseline)
    baseline = print_row("CNN over CONUS", "patch by patch", time_python(setup, "run_goes_cnn(both, kelvin)", 3))
    same = (
        "classes = inference.predict_patch_probabilities(one, kelvin).argmax(axis=2).ravel()\n"
        "assert np.mean(run_goes_cnn(both, kelvin) == classes) >= 0.99"
    )
    print_row(
        "CNN over CONUS, same classes",
        "Python",
        Cost(time_python(setup + same, "inference.predict_patch_probabilities(one, kelvin)", 3).seconds),
        baseline,
    )
    reading = print_row("CONUS scene", "reading alone", time_python(setup, f"scenes.read_temperature({conus!r})", 7))
    print_row(
        "CONUS scene read and masked",
        "Python",
        time_python(setup, f"masking.mask_scene(scenes.read_temperature({conus!r}))", 7),
        reading,
    )
    print_row(
        "CONUS scene to NetCDF", "command", time_command("goes", "mask", conus, "--out", work_directory / "conus.nc")
    )
    with open_benchmark_service() as upload:
        upload(Path(conus))
        print_row("CONUS scene to record", "HTTP", upload(Path(conus), 3), reading)
    disk = satellite.write_imagery(
        work_directory, satellite.make_abi_scene((5424, 5424))[0], corner=(-0.151844, 0.151844), sector="F"
    )
    print_row(
        "full disk to NetCDF and PNG",
        "command",
        time_command("goes", "mask", disk, "--out", work_directory / "disk.nc", "--png", work_directory / "disk.png"),
    )


def benchmark_archive(work_directory):
    """Resuming, and memory against the number of files."""
    arguments = [
        "analyze",
        inputs.write_photo_directory(work_directory / "photos", 1000),
        "--out",
        work_directory / "out",
    ]
    first = print_row("1000 photos with --out", "command", time_command(*arguments))
    print_row("the same again", "command", time_command(*arguments), first)
    # Tiny photos through the same network at 32x32, so that the store and the listing are what is measured.
    card = shutil.copytree(WEIGHTS_DIRECTORY / "sky", work_directory / "tiny") / "card.json"
    values = json.loads(card.read_text())
    card.write_text(json.dumps(values | {"input": values["input"] | {"pixels": 32 * 32}}))
    for count in (1000, 100_000):
        arguments = [
            "analyze",
            inputs.write_photo_directory(work_directory / str(count), count, (48, 32)),
            "--out",
            work_directory / f"out{count}",
            "--model",
            card.parent,
        ]
        first = print_row(f"{count} tiny photos with --out", "command", time_command(*arguments))
    print_row("the same again", "command", time_command(*arguments), first)


def benchmark_views(work_directory):
    """The report, its opening in Chromium, and the atlas."""
    from playwright.sync_api import sync_playwright

    for days in (36, 365):
        directory = write_history(
            work_directory / str(days), days, 1, lambda time: round(0.5 + 0.5 * np.sin(time.timestamp() / 40_000), 3)
        )
        print_row(f"report on {days} days of one-minute records", "command", time_command("report", directory))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto((directory / "report.html").as_uri())
        page.screenshot(full_page=True)
        print_row("opening and painting that year's report", "Chromium", Cost(time.perf_counter() - started))
    print_row(
        "one photo on the atlas",
        "command",
        time_command(
            "atlas", inputs.write_photo(work_directory / "a.jpg", (1920, 1080)), "--out", work_directory / "atlas.png"
        ),
    )


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("benchmark_"): part
        for part in (
            benchmark_photos,
            benchmark_video,
            benchmark_cie,
            benchmark_patches,
            benchmark_goes,
            benchmark_archive,
            benchmark_views,
        )
    }
    for name in sys.argv[1:] or parts:
        print(f"\n### {name}\n\n| what | interface | time | peak MB | times the baseline |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))
