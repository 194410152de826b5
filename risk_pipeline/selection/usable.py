"""Empty, constant and id-like columns."""

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.shared.groups import matching
from risk_pipeline.selection.shared.histograms import mid_ranks, spaced
from risk_pipeline.selection.usable_settings import Usable

EVIDENCE = 30  # fewer values than this cannot show that a column is an id
TREND_ROWS = 2000


def select(sample: Sample, settings: Usable) -> Selection:
    accepted = matching(settings.accept, sample.columns)

    def judge(name: str) -> tuple[float, int, str | None]:
        column = sample.X[name]
        values = column.array.codes if is_category(column) else column.to_numpy()
        values = values[values >= 0 if is_category(column) else values == values]
        distinct, counts = np.unique(values, return_counts=True)
        if len(values) == 0:
            reason = "empty"
        elif len(distinct) == 1 and len(values) == len(column):  # one value among gaps is a flag
            reason = "constant"
        elif name in accepted or len(values) < EVIDENCE or sample.origins[name].is_history:
            reason = None
        elif is_category(column):
            reason = _text_id(counts)
        else:
            timed = sample.time is not None and sample.origins[name].kind != "calendar"
            reason = _number_id(values, distinct, timed)
        return 1 - len(values) / len(column), len(distinct), reason

    found = pd.DataFrame(in_threads(judge, sample.columns), sample.columns, ["missing", "distinct", "reason"])
    reasons = found.pop("reason").dropna().to_dict()
    stop = None
    if len(reasons) == len(sample.columns):
        stop = "No column is left to learn from: each is ignored, empty, constant or id-like. Add others."
    return Selection.dropping(sample.columns, reasons, found.to_dict("list"), stop=stop)


def _text_id(counts: np.ndarray) -> str | None:
    rare = counts[counts <= 2].sum() / counts.sum()
    return f"id-like: {rare:.0%} of its values occur only once or twice" if rare > 0.9 else None


def _number_id(values: np.ndarray, distinct: np.ndarray, timed: bool) -> str | None:
    if timed and _follows_rows(values):
        return "id-like: it moves in step with time, so later rows will hold values never trained on"
    repeats = len(values) - len(distinct)
    if repeats > 0.01 * len(values) or (distinct != np.floor(distinct)).any():
        return None
    # A measured amount repeats about half as often as it lands next to another value. A serial never does.
    neighbours = np.count_nonzero(np.diff(distinct) == 1)
    if neighbours >= EVIDENCE - 1 and repeats <= 0.02 * neighbours:
        return "id-like: serial numbers that do not repeat"
    if distinct[0] >= 1e7 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}"):
        return "id-like: long numbers of one length that do not repeat"
    steps = np.diff(values)
    if (steps == steps[0]).mean() > 0.9:
        return "id-like: it counts the rows"
    return None


def _follows_rows(values: np.ndarray) -> bool:
    some = values[spaced(len(values), TREND_ROWS)]
    ranks = mid_ranks(some, np.ones(len(some)))
    return bool(np.ptp(ranks) > 0 and abs(np.corrcoef(ranks, np.arange(len(some)))[0, 1]) > 0.98)
