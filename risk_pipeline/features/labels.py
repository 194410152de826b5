"""From the label's values, or a table of reports, to bad, good and the time that each is known."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_codes
from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.features.joins import comparable
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.names import GOOD_FROM, GRADE, KNOWN_AT, LABEL, TIME
from risk_pipeline.workflow.sections.label import Label

NEVER = np.datetime64("NaT", "us")


def meanings(column: pa.ChunkedArray, label: Label) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label and grade."""
    coded = pc.dictionary_encode(column).combine_chunks()
    values = [label_key(value) for value in as_text(coded.dictionary).to_pylist()]
    grades = [label_key(grade) for grade in label.grades]
    bad = {label_key(value) for value in label.bad or label.grades[-1:] or ["1"]}
    good = {label_key(value) for value in label.good or label.grades or (values if label.bad else ["0"])}
    if label.good and not label.bad:
        bad -= good
    outcomes = [1 if value in bad else 0 if value in good else np.nan for value in values]
    positions = [grades.index(value) if value in grades else -1 for value in values]
    codes = coded.indices.fill_null(-1).to_numpy()
    return np.array([*outcomes, np.nan], np.float32)[codes], np.array([*positions, -1], np.int16)[codes]


def reported_at(rows: pa.Table, id: list[str], reports: pa.Table, key: list[str], clock: Clock) -> np.ndarray:
    """When each row was first reported, or NaT."""
    codes = key_codes(pa.concat_tables(comparable(rows.select(id), reports.select(key))))
    first = pd.Series(reports[TIME].to_numpy()).groupby(codes[len(rows) :]).min()
    reported = first.reindex(codes[: len(rows)]).to_numpy("datetime64[us]")
    time = rows[TIME].to_numpy()
    if clock.are_dates(reports[TIME].to_numpy()):  # beside a time of day, a bare date is known once it is over
        return reported + (time != clock.midnights(time)) * np.timedelta64(1, "D")
    return reported


def never_seen(column: pa.ChunkedArray, label: Label) -> list[str]:
    """The listed values that no row has, which may be misspelt."""
    seen = {label_key(value) for value in as_text(pc.unique(column).drop_null()).to_pylist()}
    return [value for value in (*(label.bad or ()), *(label.good or ()), *label.grades) if label_key(value) not in seen]


def label_columns(
    rows: pa.Table, label: Label, clock: Clock, reported: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    columns = {LABEL: np.full(len(rows), np.nan, np.float32)}
    if label.column:
        columns[LABEL], grade = meanings(rows[label.column], label)
        if label.grades:
            columns[GRADE] = grade
    if TIME not in rows.column_names:
        return columns
    time = rows[TIME].to_numpy()
    matures = time + np.timedelta64(label.delay)
    columns[KNOWN_AT] = matures
    taken = clock.instant(label.as_of) if label.as_of else None
    if label.reports and reported is not None:
        is_reported = ~np.isnat(reported) if taken is None else reported <= taken
        unreported = np.nan_to_num(columns[LABEL]) if label.reports.absent == "good" else columns[LABEL]
        earliest = time + np.timedelta64(label.history_delay or 0, "us")
        columns[LABEL] = np.where(is_reported, np.float32(1), unreported)
        columns[KNOWN_AT] = np.where(is_reported, np.maximum(reported, earliest), matures)
        columns[GOOD_FROM] = np.where((unreported == 0) & (columns[KNOWN_AT] > matures), matures, NEVER)
        matures = np.where(is_reported, reported, matures)
    if taken is not None:
        is_final = np.minimum(matures, time + np.timedelta64(label.known_after or 0, "us")) <= taken
        columns[LABEL] = np.where(is_final, columns[LABEL], np.float32("nan"))
    return columns


def with_columns(rows: pa.Table, columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """The rows with these columns in place of those of the same name, or after the rest."""
    for name, values in columns.items():
        column = pa.array(values) if isinstance(values, np.ndarray) else values
        if name in rows.column_names:
            rows = rows.set_column(rows.column_names.index(name), name, column)
        else:
            rows = rows.append_column(name, column)
    return rows
