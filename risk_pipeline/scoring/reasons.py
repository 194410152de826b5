"""Which reasons each row gets: those that push it furthest towards bad, each with a sentence and a code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import category_type, is_category
from risk_pipeline.scoring.reason_wording import Value, Wording
from risk_pipeline.workflow.sections.scores import Reasons

BLOCK_ROWS = 2048  # a block stays in the processor's cache while each rank is found
USUAL_ROWS = 5000  # enough to place a median


def usual_values(sample: Sample, columns: list[str]) -> dict[str, Value]:
    """What good training rows hold: a number's median, or the category of most rows. None where most are missing."""
    good = np.flatnonzero((sample.y == 0) & (sample.weight > 0))
    rows = good[:: len(good) // USUAL_ROWS + 1]
    weight, usual = sample.weight[rows], dict[str, Value]()
    for name in columns if len(rows) else ():
        column = sample.X[name]
        if is_category(column):
            sizes = np.bincount(column.array.codes[rows] + 1, weight)
            if sizes.max() > weight.sum() / 2:
                usual[name] = [None, *column.array.categories][sizes.argmax()]
            continue
        numbers = column.to_numpy()[rows]
        order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]  # missing values sort last
        below = weight[order].cumsum()
        # "Usually none" suits a time since some event, but would make a missing bad rate sound like a rate of zero.
        origin = sample.origins[name]
        is_figure = origin.is_history and not origin.statistic.startswith("since")
        is_absent = not len(order) or (weight[order].sum() < weight.sum() / 2 and not is_figure)
        usual[name] = None if is_absent else float(numbers[order[np.searchsorted(below, below[-1] / 2)]])
    return usual


def reason_columns(
    model: Model, typed: pd.DataFrame, X: pd.DataFrame, explained: np.ndarray, settings: Reasons, wording: Wording
) -> dict[str, Any]:
    """`reason_1`, `reason_2`... and `code_1`, `code_2`..., which are empty outside the mask `explained`.

    `X` is what the model reads. `typed` has the same rows before missing values were filled, and supplies the values.
    """
    rows = np.flatnonzero(explained)
    asked = X if len(rows) == len(X) else X.iloc[rows if len(rows) else [0]].reset_index(drop=True)
    own = model.own_reasons(asked, settings)
    if own is not None:
        losses, choices, labels = own
        top = _largest(losses[: len(rows)], settings.count)
        chosen = np.where(top < 0, -1, np.take_along_axis(choices[: len(rows)], top.T, axis=1).T if top.size else top)
        codes, texts = [code for code, _ in labels], [text for _, text in labels]
        return _as_text(chosen, texts, explained) | _as_codes(chosen, codes, explained)
    if (pushes := model.contributions(asked)) is None:
        return {}
    groups = wording.groups(model.columns)
    top, speakers = _ranked(pushes[: len(rows)], groups, settings.count)
    chosen, texts = _sentences(typed, rows, speakers, model.columns, wording)
    return _as_text(chosen, texts, explained) | _as_codes(top, list(groups), explained)


def reasons_of_row(
    columns: list[str], pushes: np.ndarray, values: Mapping[str, Value], count: int, wording: Wording
) -> dict[str, str | None]:
    """The same as `reason_columns` for one row, without pandas. `pushes` holds a contribution for each column."""
    groups = wording.groups(columns)
    speakers = _ranked(pushes[None], groups, count)[1][:, 0].tolist()
    names = {rank: columns[at] if at >= 0 else None for rank, at in enumerate(speakers, 1)}
    texts = {f"reason_{rank}": name and wording.sentence(name, values[name]) for rank, name in names.items()}
    return texts | {f"code_{rank}": name and wording.phrase(name).code for rank, name in names.items()}


def _largest(pushes: np.ndarray, count: int) -> np.ndarray:
    """Ranks by rows: the position of each row's largest push, its second largest and so on, or -1 if not positive."""
    top = np.full((count, len(pushes)), -1, np.int32)
    for start in range(0, len(pushes) if pushes.size else 0, BLOCK_ROWS):
        block = np.array(pushes[start : start + BLOCK_ROWS], order="C")
        every_row = np.arange(len(block))
        for rank in range(count):
            largest = block.argmax(axis=1)
            top[rank, start : start + BLOCK_ROWS] = np.where(block[every_row, largest] > 0, largest, -1)
            block[every_row, largest] = 0
    return top


def _ranked(pushes: np.ndarray, groups: dict[str, list[int]], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first groups of columns, and in each the column that pushes most, whose value the sentence gives."""
    if len(groups) == pushes.shape[1]:
        top = _largest(pushes, count)
        return top, top
    members = list(groups.values())
    firsts = np.array([each[0] for each in members])
    sums = pushes[:, firsts]
    shared = {at: each for at, each in enumerate(members) if len(each) > 1}
    for at, each in shared.items():
        sums[:, at] = pushes[:, each].sum(axis=1)
    top = _largest(sums, count)
    speakers = np.where(top < 0, -1, firsts[top])
    for at in shared.keys() & np.flatnonzero(np.bincount(top[top >= 0])).tolist():
        ranks, rows = np.nonzero(top == at)
        speakers[ranks, rows] = np.take(shared[at], pushes[rows[:, None], shared[at]].argmax(axis=1))
    return top, speakers


def _sentences(
    typed: pd.DataFrame, rows: np.ndarray, speakers: np.ndarray, columns: list[str], wording: Wording
) -> tuple[np.ndarray, list[str]]:
    """Each reason's position in a list of sentences. A sentence is made once, however many rows share it."""
    flat = speakers.ravel().astype(np.int16 if len(columns) < 2**15 else np.int32)  # short integers sort by radix
    chosen, texts = np.full(len(flat), -1, np.int32), list[str]()
    order, ends = np.argsort(flat, kind="stable"), np.bincount(flat + 1).cumsum()
    for position in np.flatnonzero(np.diff(ends)).tolist():
        cells, name = order[ends[position] : ends[position + 1]], columns[position]
        column, at = typed[name], rows[cells % len(rows)]
        if is_category(column):
            codes, distinct = pd.factorize(column.array.codes[at])
            values = column.array.categories.array.take(distinct, allow_fill=True).tolist()
        else:
            numbers = wording.phrase(name).shown(column.to_numpy()[at].astype(np.float64))
            codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
            values = distinct.tolist()
        chosen[cells] = codes + len(texts)
        texts += wording.sentences(name, values)
    return chosen.reshape(speakers.shape), texts


def _of_all_rows(chosen: np.ndarray, explained: np.ndarray) -> np.ndarray:
    spread = np.full((len(chosen), len(explained)), -1, np.int32)
    spread[:, explained] = chosen
    return spread


def _as_text(chosen: np.ndarray, texts: list[str], explained: np.ndarray) -> dict[str, Any]:
    """Plain text, as categories would differ from one batch to the next."""
    known = pa.array(texts, pa.large_string())
    return {
        f"reason_{rank}": pd.array(known.take(pa.array(each, mask=each < 0)), dtype="str")
        for rank, each in enumerate(_of_all_rows(chosen, explained), 1)
    }


def _as_codes(chosen: np.ndarray, codes: list[str], explained: np.ndarray) -> dict[str, Any]:
    place = {code: at for at, code in enumerate(dict.fromkeys(codes))}
    position, dtype = np.array([*map(place.__getitem__, codes), -1]), category_type(tuple(place))
    return {
        f"code_{rank}": pd.Categorical.from_codes(each, dtype=dtype, validate=False)
        for rank, each in enumerate(_of_all_rows(position[chosen], explained), 1)
    }
