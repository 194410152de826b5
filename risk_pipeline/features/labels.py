"""From the values of the label's column to bad, good and the time that each is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.names import EARLIER, GRADE, KNOWN_AT, LABEL, TIME
from risk_pipeline.workflow.sections.label import Label


def meanings(column: pa.ChunkedArray, label: Label) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label and grade."""
    if column.null_count == len(column):  # as for a row at checkout
        return np.full(len(column), np.nan, np.float32), np.full(len(column), -1, np.int16)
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


def never_seen(column: pa.ChunkedArray, label: Label) -> list[str]:
    """The listed values that no row has, which may be misspelt."""
    seen = {label_key(value) for value in as_text(pc.unique(column).drop_null()).to_pylist()}
    return [value for value in (*(label.bad or ()), *(label.good or ()), *label.grades) if label_key(value) not in seen]


def label_columns(rows: pa.Table, label: Label, clock: Clock) -> dict[str, Any]:
    """What the label's own column says. Tables of labels then change these columns, and add none."""
    columns: dict[str, Any] = {LABEL: np.full(len(rows), np.nan, np.float32)}
    if label.column:
        columns[LABEL], grade = meanings(rows[label.column], label)
        if label.grades:
            columns[GRADE] = grade
    if TIME not in rows.column_names:
        return columns
    time = rows[TIME].to_numpy()
    columns[LABEL] = np.where(is_final(time, label, clock), columns[LABEL], np.float32("nan"))
    return columns | {KNOWN_AT: time + np.timedelta64(label.delay), EARLIER: pa.nulls(len(rows), pa.string())}


def is_final(time: np.ndarray, label: Label, clock: Clock) -> np.ndarray | bool:
    """Which rows were old enough for their labels when those were taken, if `as_of` says when that was."""
    return time + np.timedelta64(label.known_after or 0, "us") <= clock.instant(label.as_of) if label.as_of else True


def with_columns(rows: pa.Table, columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """The rows with these columns in place of those of the same name, or after the rest."""
    for name, values in columns.items():
        column = pa.array(values) if isinstance(values, np.ndarray) else values
        if name in rows.column_names:
            rows = rows.set_column(rows.column_names.index(name), name, column)
        else:
            rows = rows.append_column(name, column)
    return rows
