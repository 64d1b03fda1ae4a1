"""One offline HTML page about a results directory."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from skygauge.archive.store import Store, open_store
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike, write_text
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Options, create_settings
from skygauge.plotting.figures import check_figure_path, render_template
from skygauge.report import charts, wind_rose
from skygauge.report.keograms import NightChart, create_night_charts
from skygauge.report.periods import Period, compute_genus_fractions, format_clock, summarize_days, summarize_nights
from skygauge.report.samples import Sample, create_samples, render_atlas
from skygauge.report.time_series import DAY_S, TimeSeries, read_history

MAX_CHARTED_CAMERAS = 24  # the others have a row in the overview only
GENUS_NAMES = {
    "Ci": "Cirrus",
    "Cc": "Cirrocumulus",
    "Cs": "Cirrostratus",
    "Ac": "Altocumulus",
    "As": "Altostratus",
    "Ns": "Nimbostratus",
    "Sc": "Stratocumulus",
    "St": "Stratus",
    "Cu": "Cumulus",
    "Cb": "Cumulonimbus",
    "Ct": "Contrail",
}


@dataclass(frozen=True)
class _Summary:
    """A camera's headline figures."""

    series: TimeSeries
    days: list[Period]
    nights: list[Period]

    @property
    def span(self) -> str | None:
        return _format_span([self.series])

    @property
    def measured_count(self) -> int:
        return int(np.isfinite(self.series.all_rows["cloud_cover"]).sum())

    @property
    def clear_day_flags(self) -> list[bool]:
        return [day.is_clear_day for day in self.days if day.is_clear_day is not None]

    @property
    def clear_night_hours(self) -> float | None:
        return _sum_known(night.clear_hours for night in self.nights)

    @property
    def clear_dark_hours(self) -> float | None:
        return _sum_known(night.clear_dark_hours for night in self.nights)


@dataclass(frozen=True)
class _Charts:
    """A camera's charts. None where it has no data for one."""

    over_time: charts.TimeCharts | None
    heat_map: charts.HeatMap | None
    nights: list[NightChart]
    rose: wind_rose.WindRose | None
    motion_count: int
    genus_fractions: dict[str, float]
    samples: list[Sample]


def write_report(
    directory: PathLike, out: PathLike | None = None, *, title: str | None = None, **options: Unpack[Options]
) -> Path:
    """Write the report of a results directory as one self-contained HTML page. Needs the `views` extra.

    Parameters
    ----------
    directory : path-like
        The `--out` directory of `analyze` or `watch`.
    out : path-like, optional
        The page's path. By default it is report.html in `directory`.
    title : str, optional
        The page's heading. By default it is the camera's name, or that of `directory`.
    **options
        The `model`, `camera` and `mask` of the analysis, with which the sample overlays are drawn. The camera's time
        zone is used for all times, and its location for records without `sun_elevation`.

    Returns
    -------
    Path
        The page's path.

    Raises
    ------
    UsageError
        If `directory` has no results store, or `out` is not an HTML path or is a page that skygauge did not write.
    InputError
        If the store has no records.
    """
    directory = Path(directory)
    path = directory / "report.html" if out is None else Path(out)
    check_figure_path(path, (".html", ".htm"))
    analyzer = Analyzer(create_settings(**options))
    title = title or analyzer.settings.camera.name or directory.resolve().name
    with open_store(directory, create=False) as store, store.open_snapshot():
        write_text(path, _render_report(store, analyzer, title))
    return path


def _render_report(store: Store, analyzer: Analyzer, title: str) -> str:
    history = read_history(store, analyzer.settings.camera)
    if not history.status_counts:
        raise InputError(f"{store.directory} has no records yet.")
    summaries = [_Summary(series, summarize_days(series), summarize_nights(series)) for series in history.series]
    sample_count = 6 if len(summaries) == 1 else 3
    record_ids = [
        series.all_rows["record_id"][np.isfinite(series.all_rows["cloud_cover"])] for series in history.series
    ]
    return render_template(
        "report.html",
        title=title,
        span=_format_span(history.series),
        history=history,
        summaries=summaries,
        cameras=[
            (summary, _create_charts(store, analyzer, summary, sample_count))
            for summary in summaries[:MAX_CHARTED_CAMERAS]
        ],
        atlas_url=render_atlas(store, np.concatenate(record_ids)) if record_ids else None,
        genus_names=GENUS_NAMES,
        cover_colors=charts.COVER_COLORS,
        min_vectors=wind_rose.MIN_VECTORS,
        min_confidence=wind_rose.MIN_CONFIDENCE,
    )


def _create_charts(store: Store, analyzer: Analyzer, summary: _Summary, sample_count: int) -> _Charts:
    series = summary.series
    spans_days = series.is_dated and np.ptp(series.rows["clock_s"]) > DAY_S
    return _Charts(
        over_time=charts.create_time_charts(series) if len(series.rows) else None,
        heat_map=charts.create_heat_map(series) if spans_days else None,
        nights=list(create_night_charts(store, series, summary.nights)),
        rose=wind_rose.create_wind_rose(series.all_rows),
        motion_count=int(np.isfinite(series.all_rows["motion_px_s"]).sum()),
        genus_fractions=compute_genus_fractions(series.all_rows),
        samples=list(create_samples(store, analyzer, series.all_rows, sample_count)),
    )


def _format_span(all_series: Iterable[TimeSeries]) -> str | None:
    ends_s = [clock_s for series in all_series if series.is_dated for clock_s in series.rows["clock_s"][[0, -1]]]
    return f"{format_clock(min(ends_s))} to {format_clock(max(ends_s))}" if ends_s else None


def _sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
