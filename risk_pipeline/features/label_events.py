"""Timed reports of bad, good and reversed, and the verdict that they give a row at each instant.

Among reports of one priority the latest stands, and `reversed` leaves none standing. The highest priority that has a
standing report decides. Where none has, a row has the label that it would have had without reports.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_changes import BAD, GOOD, NO_LABEL, Changes, as_labels, as_verdicts, written
from risk_pipeline.features.label_keys import Keys
from risk_pipeline.features.labels import is_final, with_columns
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME
from risk_pipeline.workflow.sections.label import Label, Reports

REVERSED, SAYS_NOTHING = 2, 3
VERDICTS = {"good": GOOD, "bad": BAD, "reversed": REVERSED, "ignored": SAYS_NOTHING}
LOWEST = -np.inf  # the priority of the label that a row has without reports
EVENT = np.dtype([("row", "i8"), ("at", "M8[us]"), ("verdict", "i1"), ("priority", "f8"), ("is_recorded", "?")])


@dataclass(frozen=True)
class Events:
    """The reports of one source."""

    keys: pa.Table
    verdict: np.ndarray
    at: np.ndarray  # as reported, or NaT
    seen_from: np.ndarray  # later than `at` where that is only a date
    priority: int
    is_recorded: bool = False

    def fates(self, row: np.ndarray, time: np.ndarray, label: Label, clock: Clock) -> dict[str, np.ndarray]:
        """Masks of the reports that do not count, by the first reason. `row` is each one's place in `time`, or -1."""
        never = np.zeros(len(row), bool)
        late = never
        if label.window and len(time):
            late = (self.verdict == BAD) & (self.at > time[row] + np.timedelta64(label.window))
        reasons = {
            "has no time": np.isnat(self.at),
            "has no verdict": self.verdict == SAYS_NOTHING,
            "meets no row": row < 0,
            "after `as_of`": self.seen_from > clock.instant(label.as_of) if label.as_of else never,
            "after the outcome window": late,
        }
        taken = never
        for reason, mask in reasons.items():
            reasons[reason], taken = mask & ~taken, mask | taken
        return {"used": ~taken} | reasons


def events_of(table: pa.Table, reports: Reports, side: Input, rows_have_times: bool) -> Events:
    """To rows that have times of day, a report that has only a date is known when that day ends."""
    verdict = np.full(len(table), VERDICTS[reports.says], np.int8)
    if reports.column:
        verdict = _verdicts(table[reports.column], reports, side.name)
    at = table[TIME].to_numpy()
    seen_from = np.where(side.date_only(at), side.clock.day_ends(at), at) if rows_have_times else at
    return Events(table.select(side.key), verdict, at, seen_from, reports.priority)


def _verdicts(column: pa.ChunkedArray, reports: Reports, name: str) -> np.ndarray:
    defaults_first = sorted(VERDICTS, key=lambda word: getattr(reports, word) != Reports.model_fields[word].default)
    meaning = {label_key(value): VERDICTS[word] for word in defaults_first for value in getattr(reports, word)}
    coded = pc.dictionary_encode(column).combine_chunks()
    values = as_text(coded.dictionary).to_pylist()
    if unlisted := [value for value in values if label_key(value) not in meaning]:
        raise UserError(
            f"label.reports: column '{reports.column}' of {name} holds {', '.join(map(repr, unlisted[:5]))}. "
            "List each value under `bad`, `good`, `reversed` or `ignored`."
        )
    by_code = np.array([*(meaning[label_key(value)] for value in values), SAYS_NOTHING], np.int8)
    return by_code[coded.indices.fill_null(-1).to_numpy()]


def with_reports(rows: pa.Table, id: list[str], sources: list[Events], label: Label, clock: Clock) -> pa.Table:
    """The rows with LABEL, KNOWN_AT and EARLIER as the reports leave them. They come with their unreported labels."""
    time, matures = rows[TIME].to_numpy(), rows[KNOWN_AT].to_numpy()
    own = as_verdicts(rows[LABEL].to_numpy())
    fallback = np.where(own == BAD, GOOD, own)  # what is left of a bad label once it is reversed
    if not label.performance and any(each.absent == "good" for each in label.report_tables.values()):
        fallback = np.where(is_final(time, label, clock), GOOD, fallback)
    verdicts, known_at = np.where(own == BAD, BAD, fallback), matures.copy()
    reported = np.concatenate(
        [np.empty(0, EVENT), *(_that_count(each, rows.select(id), time, label, clock) for each in sources)]
    )
    events = np.concatenate([_unreported(reported, own, fallback, matures), reported])
    row, at, verdict = _changes(events, time + np.timedelta64(label.history_delay or 0, "us"))
    is_last = np.diff(row, append=-1) != 0
    verdicts[reported["row"]] = NO_LABEL
    verdicts[row[is_last]], known_at[row[is_last]] = verdict[is_last], at[is_last].view("datetime64[us]")
    earlier = written((row[~is_last], at[~is_last], verdict[~is_last]), len(rows))
    return with_columns(rows, {LABEL: as_labels(verdicts), KNOWN_AT: known_at, EARLIER: earlier})


def _events(row: np.ndarray, *fields: np.ndarray | float) -> np.ndarray:
    events = np.zeros(len(row), EVENT)
    for name, values in zip(EVENT.names or (), (row, *fields), strict=False):
        events[name] = values
    return events


def _that_count(source: Events, ids: pa.Table, time: np.ndarray, label: Label, clock: Clock) -> np.ndarray:
    row = Keys.of(ids, source.keys).our_rows()
    events = _events(row, source.seen_from, source.verdict, source.priority, source.is_recorded)
    return events[source.fates(row, time, label, clock)["used"]]


def _unreported(reported: np.ndarray, own: np.ndarray, fallback: np.ndarray, matures: np.ndarray) -> np.ndarray:
    """The own labels of the reported rows, as events at the time when each matures.

    A row's own `bad` counts as a report of priority 0, unless a table reports it too and so says when it was known.
    """
    rows = np.unique(reported["row"])
    in_tables = reported[(reported["verdict"] == BAD) & ~reported["is_recorded"]]
    first_bad = np.full(len(own), "NaT", "datetime64[us]")
    np.fmin.at(first_bad, in_tables["row"], in_tables["at"])
    reversals = reported[(reported["verdict"] == REVERSED) & (reported["priority"] == 0)]
    withdrawn = reversals["row"][reversals["at"] < matures[reversals["row"]]]
    bad = np.setdiff1d(rows[(own[rows] == BAD) & np.isnat(first_bad[rows])], withdrawn)
    falls_back_from = np.where(own == BAD, np.fmax(matures, first_bad), matures)
    return np.concatenate(
        [_events(rows, falls_back_from[rows], fallback[rows], LOWEST), _events(bad, matures[bad], BAD, 0)]
    )


def _changes(events: np.ndarray, earliest: np.ndarray) -> Changes:
    """Where the verdict that stands changes, sorted by row and time. No row's is seen before its `earliest`."""
    # At one instant bad outweighs good and a reversal comes last, whatever the order of the files. Records keep theirs.
    rank = np.where(events["is_recorded"], REVERSED + 1, events["verdict"])
    events = events[np.lexsort((rank, events["at"], events["row"]))]
    row, places = events["row"], np.arange(len(events))
    standing = np.full(len(events), NO_LABEL, np.int8)
    for priority in np.unique(events["priority"]):
        latest = np.maximum.accumulate(np.where(events["priority"] == priority, places, -1))
        verdict = events["verdict"][latest]
        standing = np.where((latest >= 0) & (row[latest] == row) & (verdict != REVERSED), verdict, standing)
    at = np.maximum(events["at"], earliest[row]).view(np.int64)
    settled = (np.diff(row, append=-1) != 0) | (np.diff(at, append=0) != 0)  # the last event of its instant
    row, at, standing = row[settled], at[settled], standing[settled]
    before = np.where(np.diff(row, prepend=-1) != 0, NO_LABEL, np.roll(standing, 1))
    return row[standing != before], at[standing != before], standing[standing != before]
