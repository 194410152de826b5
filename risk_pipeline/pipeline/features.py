"""The `features` stage: a month's own columns, its calendar and its history. Nothing here is fitted."""

from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from risk_pipeline.features import calendar, history
from risk_pipeline.names import TIME
from risk_pipeline.pipeline.monthly import Built, Monthly
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import signature
from risk_pipeline.tables.keys import to_frame

DAWN = np.datetime64("1900-01-01", "us")


def reach_start(session: Session, instant: np.datetime64) -> np.datetime64:
    """The earliest instant that the history of a row at `instant` can see."""
    reach = session.layout.history.reach
    return DAWN if reach is None else instant - np.timedelta64(reach)


def months_in_reach(session: Session, month: str) -> list[str]:
    """The other months that this one's history reads."""
    plan = session.layout.history
    if not plan.features:
        return []
    if plan.looks_ahead:
        return [other for other in session.months if other != month]
    first = session.clock.month_of(reach_start(session, session.clock.bounds(month)[0]))
    return [other for other in session.months if first <= other < month]


def _signature(session: Session, month: str) -> str:
    layout, days = session.layout, []
    if others := months_in_reach(session, month):
        first_day = str(reach_start(session, session.clock.bounds(month)[0]).astype("datetime64[D]"))
        days = [
            each for other in others for each in ROWS.ensure(session, other)["days"].items() if each[0] >= first_day
        ]
    return signature(ROWS.signature(session, month), layout.carried, list(layout.origins), days)


def with_features(session: Session, rows: pa.Table, context: pa.Table, wanted: slice | np.ndarray) -> pa.Table:
    """The features of `rows`, which are at `wanted` in `context`: all rows in reach, in time order."""
    layout = session.layout
    columns = {name: rows[name] for name in layout.carried}
    if session.workflow.time:
        made = calendar.calendar(session.clock.local(rows[TIME].to_numpy()))
        if len(rows):
            made |= history.compute(layout.history, to_frame(context), wanted)
        for name in layout.origins:
            if name not in columns:
                columns[name] = pa.array(made.get(name, ()), pa.float32())
    # Computed columns hold NaN and never null. Saying so makes them faster to write.
    return pa.table(columns, pa.schema(pa.field(n, c.type, n in layout.carried) for n, c in columns.items()))


def _build_adjacent(session: Session, months: list[str]) -> list[Built]:
    """Months in a row share most of their context, which is then read and sorted once."""
    own = {month: ROWS.read(session, month) for month in months}
    rows = pa.concat_tables(own.values())
    context, first = rows, 0
    if session.layout.history.features and len(rows):
        reads, in_reach = session.layout.history_reads, sorted({*months_in_reach(session, months[0]), *months})
        context = pa.concat_tables(
            own[each].select(reads) if each in own else ROWS.read(session, each, reads) for each in in_reach
        )
        start = rows[TIME].slice(0, 1).to_numpy()[0]
        skipped, first = np.searchsorted(context[TIME].to_numpy(), [reach_start(session, start), start]).tolist()
        context, first = context.slice(skipped), first - skipped
    features = with_features(session, rows, context, slice(first, first + len(rows)))
    return [(features[start:end], {}) for start, end in pairwise(accumulate(map(len, own.values()), initial=0))]


def _build(session: Session, month: str) -> Built:
    return _build_adjacent(session, [month])[0]


FEATURES = Monthly("features", _signature, _build, _build_adjacent)
