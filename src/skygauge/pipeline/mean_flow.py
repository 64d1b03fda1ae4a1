"""The daylit-sky study's temporal descriptor: one mean flow for each video."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from skygauge.core.record import Record


def compute_mean_flow(records: Iterable[Record]) -> dict[str | None, float]:
    """Average `flow_px_per_step` over the sampled frames of each video.

    Parameters
    ----------
    records : iterable of Record
        Results of an analysis with `flow="farneback"`.

    Returns
    -------
    dict of str to float
        The mean flow over the sky in source pixels per 3 seconds, by `source`. A source with no flow is left out.
    """
    flows = defaultdict(list)
    for record in records:
        if record.flow_px_per_step is not None:
            flows[record.source].append(record.flow_px_per_step)
    return {source: round(statistics.fmean(values), 4) for source, values in flows.items()}
