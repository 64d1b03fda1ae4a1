import os
import shutil
from pathlib import Path

from skygauge.core.record import Record
from tests.synthetic.history import get_three_day_cover, write_history, write_records
from tests.synthetic.photos import DATA_DIRECTORY, write_test_photos

MARKUP = "<img src=x onerror=alert(1)>"


def test_report_is_one_offline_page_that_is_legible_on_a_phone(cli, browser, tmp_path):
    write_history(tmp_path / "out", 3, 10, get_three_day_cover)
    write_records(tmp_path / "out", [Record(source="/other/a.jpg", cloud_cover=0.5)], MARKUP)
    cli("report", "out", "--title", MARKUP)
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page_errors = []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or page_errors.append(request.url))
    page.on("pageerror", lambda error: page_errors.append(error))
    page.goto(Path("out/report.html").resolve().as_uri())
    assert page_errors == []
    assert [page.inner_text(selector) for selector in ("h1", "#clear-days b", "#clear-hours b")] == [
        MARKUP,
        "1",
        "15.7",
    ]
    assert page.locator("#cameras a").all_inner_texts() == ["sky", MARKUP]
    assert [page.locator(selector).count() for selector in (".night", ".days .tag", ".rose")] == [4, 1, 1]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    label_heights = page.locator(".chart span:visible, .rose text").evaluate_all(
        "labels => labels.map(label => label.getBoundingClientRect().height)"
    )
    assert min(label_heights) >= 12
    overlap_count = page.locator(".ticks").evaluate_all("""axes => axes.filter(axis => {
        const boxes = [...axis.children].map(label => label.getBoundingClientRect()).filter(box => box.width);
        return boxes.some((box, index) => index && box.left < boxes[index - 1].right);
    }).length""")
    assert overlap_count == 0
    page.close()


def test_report_has_sample_overlays_of_a_moved_archive(cli):
    cli("analyze", write_test_photos(Path("old/in"), 3), "--out", "old/out")
    os.rename("old", "new")
    cli("report", "new/out")
    assert Path("new/out/report.html").read_text().count('alt="Overlay"') == 3


def test_report_replaces_only_its_own_page(cli, tmp_path):
    write_records(tmp_path / "out", [Record(source="a.jpg", status="error")])
    own_page = "<!doctype html><title>My observatory</title>"
    Path("index.html").write_text(own_page)
    assert "index.html" in cli("report", "out", "--out", "index.html", status=2).err
    assert Path("index.html").read_text() == own_page
    for title in ("First", "Second"):
        cli("report", "out", "--title", title)
    assert "<h1>Second</h1>" in Path("out/report.html").read_text()


def test_report_reads_a_format_1_store(cli):
    shutil.copytree(DATA_DIRECTORY / "results-0.4.0", "archive")
    cli("report", "archive/results")
    page = Path("archive/results/report.html").read_text()
    assert all(f">{label}</a>" in page for label in ("frames", "series", "frames/clip.mp4"))
