"""The `split` stage: choosing the training and test rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, row_hashes
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation import periods as rules
from risk_pipeline.features.label_performance import OUTCOMES
from risk_pipeline.names import EARLIER, EXCLUDED, GRADE, KNOWN_AT, LABEL, TIME
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.workflow.registry import overridable

FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Split:
    train: RowSet
    test: RowSet
    periods: rules.Periods | None


@overridable("training_rows")
def labelled(snapshot: Snapshot) -> RowSet:
    """What the workflow learns from."""
    return labelled_rows(snapshot)


def labelled_rows(snapshot: Snapshot) -> RowSet:
    """The rows that may be trained or judged on: labelled, mature, not excluded and of some weight."""
    workflow, stored = snapshot.workflow, snapshot.layout.schema.names
    fields = {"time": TIME, "grade": GRADE}
    if workflow.label.reports or snapshot.manifest.labels.recorded:
        fields |= {"known_at": KNOWN_AT, "earlier": EARLIER}
    fields = {field: column for field, column in fields.items() if column in stored}
    columns = [LABEL, EXCLUDED, *fields.values(), *filter(None, [workflow.weight])]
    parts = [ROWS.read(snapshot, month, columns) for month in snapshot.months]
    rows, sizes = pa.concat_tables(parts), [len(part) for part in parts]
    label = rows[LABEL].to_numpy()
    weight = rows[workflow.weight].fill_null(0).to_numpy().astype(np.float64) if workflow.weight else np.ones(len(rows))
    usable = ~np.isnan(label) & ~rows[EXCLUDED].to_numpy() & (weight > 0)
    if workflow.time:
        usable &= rows[TIME].to_numpy() + np.timedelta64(workflow.label.known_after or 0, "us") <= snapshot.as_of
    chosen = RowSet(
        np.repeat(np.arange(len(sizes), dtype=np.int16), sizes),
        np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]),
        (label == 1).astype(np.int8),
        weight,
        **{field: rows[column].to_numpy() for field, column in fields.items()},
    ).take(usable)
    if chosen.time is not None and chosen.known_at is not None:
        chosen = replace(chosen, matures=chosen.time + np.timedelta64(workflow.label.longest_wait))
    if not 0 < chosen.y.sum() < len(chosen):
        raise UserError(_no_labels(snapshot, label, len(chosen)))
    return chosen if workflow.time else replace(chosen, group=_groups(snapshot, chosen))


def _no_labels(snapshot: Snapshot, label: np.ndarray, usable: int) -> str:
    column, main = snapshot.workflow.label.column, snapshot.manifest.main
    if not len(label):
        found = f"Its rows are in {main.months[0]}..{main.months[-1]}: set `months`." if main.months else ""
        return f"{main.name} has no row to use. {found or f'Set aside: {dict(main.set_aside)}. Check `id` and `time`.'}"
    if snapshot.workflow.label.performance:
        return _no_outcomes(snapshot)
    if ((label == 1).any() and (label == 0).any()) or not column:
        return (
            f"Only {usable:,} rows have a label that is known, and they are not both bad and good. "
            "Check `label.known_after`, `label.as_of`, `exclude` and `weight`."
        )
    values = pd.concat([ROWS.read(snapshot, month, [column])[column].to_pandas() for month in snapshot.months])
    commonest = ", ".join(f"'{value}'" for value in values.value_counts().index[:10]) or "no value"
    return (
        f"label: no row of column '{column}' is {'good' if (label == 1).any() else 'bad'}. It holds {commonest}. "
        "List the bad values under `label.bad`."
    )


def _no_outcomes(snapshot: Snapshot) -> str:
    book = labelling.performance(snapshot)
    counts = np.bincount(book.outcomes[book.account], minlength=len(OUTCOMES))
    found = "; ".join(f"{outcome}: {count:,}" for outcome, count in zip(OUTCOMES, counts, strict=True))
    remedy = "Check `window`, `key`, `label.as_of` and `exclude`"
    if book.states.any() and book.states.max() < book.state_of(book.settings.bad):
        days, column = book.settings.bad, book.settings.days_past_due
        remedy = f"No account reaches {days} days past due. If '{column}' holds codes, give their days as `buckets`"
    return f"label.performance leaves no bad rows to learn from, or no good ones ({found}). {remedy}."


def _groups(snapshot: Snapshot, chosen: RowSet) -> np.ndarray:
    """Without time, an entity's rows and identical rows must not be on both sides of a split."""
    keys, inputs = list(snapshot.workflow.entities.values()), list(snapshot.layout.origins)
    rows = chosen.read(snapshot, [], [*inputs, *(column for key in keys for column in key)])
    identical = pd.factorize(row_hashes(rows.select(inputs)))[0]
    groups, passed_over = rules.linked_groups([key_codes(rows.select(key)) for key in keys], identical)
    snapshot.remember("entities on both sides", lambda: [list(snapshot.workflow.entities)[at] for at in passed_over])
    return groups


def entities_on_both_sides(snapshot: Snapshot) -> list[str]:
    """Those that tie so many rows together that no split could keep each on one side."""
    split(snapshot)
    return snapshot.remember("entities on both sides", list)


def split(snapshot: Snapshot) -> Split:
    def choose() -> Split:
        workflow, rows = snapshot.workflow, labelled(snapshot)
        share, periods = rules.test_share(workflow.split, rows.y), None
        if rows.time is not None:
            periods = rules.periods(workflow.split, workflow.gap, rows.time, share, snapshot.clock)
            train, test = rows.within(periods.train), rows.within(periods.test)
            train = after_warm_up(snapshot, train).as_known_at(periods.test[0])
        else:
            assert rows.group is not None
            in_test = rules.stratified_test(
                rows.y if rows.grade is None else rows.grade, rows.group, share, workflow.seed
            )
            train, test = rows.take(~in_test), rows.take(in_test)
        for name, side, fewest in (("training", train, FEWEST_OF_A_CLASS), ("test", test, 1)):
            if min(side.y.sum(), len(side) - side.y.sum()) < fewest:
                remedy = (
                    "Check `split`, `months`, `label.known_after` and `label.as_of`" if periods else "Give more rows"
                )
                raise UserError(
                    f"The {name} rows with a known label are {side.y.sum():,} bad and "
                    f"{len(side) - side.y.sum():,} good, and each class needs at least {fewest}. {remedy}."
                )
        limit = workflow.split.max_rows
        return Split(train.at_most(limit, workflow.seed), test.at_most(limit, workflow.seed), periods)

    return snapshot.remember("split", choose)


def first_instant(snapshot: Snapshot) -> np.datetime64:
    month = next(month for month in snapshot.months if ROWS.ensure(snapshot, month)["rows"])
    return ROWS.read(snapshot, month, [TIME])[TIME].to_numpy()[0]


def after_warm_up(snapshot: Snapshot, rows: RowSet) -> RowSet:
    if not snapshot.workflow.split.warm_up or rows.time is None:
        return rows
    return rows.take(rows.time >= first_instant(snapshot) + np.timedelta64(snapshot.workflow.split.warm_up))
