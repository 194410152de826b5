"""What a broken export does to a column, told from its fresh values and its usual ones."""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text
from risk_pipeline.features.labels import meanings
from risk_pipeline.inputs.kinds import sample
from risk_pipeline.inputs.settling import EMPTY_IN_PANDAS
from risk_pipeline.names import TIME
from risk_pipeline.workflow.sections.label import Label

FEWEST_ROWS = 30  # fewer new rows say too little about a column
SAMPLE = 2000  # values
CHANCE = 1e-9
CLEARLY_APART = 0.25  # as a distance between distributions
UNIT_FACTOR = 7  # under the 10 of the nearest metric unit, and far over ordinary drift
RECODED = 0.05  # of the usual share of known values
NEARLY_ALL, FEW = 0.9, 0.1  # shares of the rows


def column_faults(
    usual: pa.Table, fresh: Mapping[str, pa.ChunkedArray], usual_keys: Mapping[str, pa.ChunkedArray], are_newest: bool
) -> dict[str, str]:
    """What is wrong with each broken column, in words that follow its name.

    Late rows may rightly be all alike, as when one terminal sends its refunds. So only the newest are held to the
    usual mix of values. The keys reach further back than `usual`, since a client may take weeks to return.
    """
    fresh = {name: values for name, values in fresh.items() if min(len(usual), len(values)) >= FEWEST_ROWS}
    numbers = {name: (_some_numbers(usual[name]), _some_numbers(values)) for name, values in fresh.items()}
    faults = dict(_swapped(numbers)) if are_newest else {}
    for name, values in fresh.items():
        before, not_zero = usual[name], [each[each != 0] for each in numbers[name]]
        fault = faults.get(name) or _emptied(before, values) or _rescaled(*not_zero)
        if name in usual_keys or values.type == pa.string():
            fault = fault or _recoded(usual_keys.get(name, before), values)
        fault = fault or _word_lost(before, values)
        if are_newest:
            fault = fault or _sign_turned(*not_zero) or _taken_over(usual, name, values)
        if fault:
            faults[name] = fault
    return faults


def label_fault(before: pa.ChunkedArray, newest: pa.ChunkedArray, label: Label) -> str | None:
    """Good and bad have changed places. Rows without a label count as not bad, since bad labels often come first."""
    if min(len(before) - before.null_count, len(newest)) < FEWEST_ROWS:
        return None
    earlier, bad_share = meanings(before, label)[0], np.mean(meanings(newest, label)[0] == 1)
    bad, good = (earlier == 1).sum(), (earlier == 0).sum()
    if bad_share > 0.75 and good > 2 * bad:
        return f"calls {bad_share:.0%} of them bad, where {bad / (bad + good):.0%} were"
    return None


def _some_numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A sample of its values, in order. Text and times have none."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return np.empty(0)
    values = np.sort(sample(column, SAMPLE))
    return values[~np.isnan(values)]


def _apart(one: np.ndarray, other: np.ndarray) -> float:
    """Kolmogorov and Smirnov's distance between two ordered samples, at some of their quantiles."""
    points = np.concatenate([each[:: 1 + len(each) // 20] for each in (one, other)])
    return np.abs(one.searchsorted(points, "right") / len(one) - other.searchsorted(points, "right") / len(other)).max()


def _swapped(numbers: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[str, str]]:
    """Two columns have moved beyond chance, and each to where the other was."""
    moved = {}
    for name, (old, new) in numbers.items():
        if min(len(old), len(new)) >= FEWEST_ROWS:
            # Both columns must pass this, so each is given the root of the chance.
            by_chance = np.sqrt(-np.log(CHANCE) / 4 * (1 / len(old) + 1 / len(new)))
            if (distance := _apart(old, new)) > max(CLEARLY_APART, by_chance):
                moved[name] = distance
    for one, other in permutations(moved, 2):
        crosswise = max(_apart(numbers[one][1], numbers[other][0]), _apart(numbers[other][1], numbers[one][0]))
        if crosswise < min(moved[one], moved[other]) / 3:
            yield one, f"seems to have changed places with '{other}'"


def _word_lost(before: pa.ChunkedArray, fresh: pa.ChunkedArray) -> str | None:
    """A file that has been through pandas has lost values such as Namibia's NA."""
    if fresh.type != pa.string() or before.null_count or not fresh.null_count:
        return None
    for word in EMPTY_IN_PANDAS:
        if pc.index(before, word).as_py() >= 0 and pc.index(fresh, word).as_py() < 0:
            return f"has empty cells for the first time, and no '{word}', which pandas reads as empty"
    return None


def _sign_turned(before: np.ndarray, fresh: np.ndarray) -> str | None:
    old, new = before < 0, fresh < 0
    if min(len(old), len(new)) >= FEWEST_ROWS and abs(new.mean() - old.mean()) > NEARLY_ALL - FEW:
        return f"seems to have changed sign: {new.mean():.0%} of its values are negative, where {old.mean():.0%} were"
    return None


def _taken_over(usual: pa.Table, name: str, fresh: pa.ChunkedArray) -> str | None:
    """Empty cells, or a filler such as 0, have taken the place of nearly all values."""
    before = usual[name]
    if fresh.null_count >= NEARLY_ALL * len(fresh):
        was_filled = 1 - before.null_count / len(before)
        return f"is nearly empty, where {was_filled:.0%} of rows had a value" if was_filled > NEARLY_ALL else None
    some = fresh[:: max(1, len(fresh) // 300)]
    counts = pc.value_counts(some)
    top = counts[int(np.argmax(counts.field("counts")))]
    value = top["values"]
    if top["counts"].as_py() < NEARLY_ALL * len(some) or not value.is_valid:
        return None
    if (
        pc.mean(pc.equal(before, value).fill_null(False)).as_py() > FEW
        or pc.count_distinct(before).as_py() < FEWEST_ROWS
    ):
        return None
    # A rate of exchange has many values too, but one at a time.
    in_order = (usual.sort_by(TIME)[name] if TIME in usual.column_names else before).drop_null()
    if pc.mean(pc.equal(in_order[1:], in_order[:-1])).as_py() > 0.5:
        return None
    return f"is nearly always '{as_text(pa.array([value]))[0]}', where it had many values"


def _emptied(before: pa.ChunkedArray, fresh: pa.ChunkedArray) -> str | None:
    empty_share = before.null_count / len(before)
    if fresh.null_count == len(fresh):
        is_chance = empty_share > 0.95 or empty_share ** len(fresh) > CHANCE
        return None if is_chance else f"is empty, where {1 - empty_share:.0%} of rows had a value"
    return None


def _rescaled(before: np.ndarray, fresh: np.ndarray) -> str | None:
    if min(len(before), len(fresh)) < FEWEST_ROWS:
        return None
    # A new unit moves every quantile by one factor; a new mix of rows seldom does.
    old, new = (np.sort(np.abs(each))[len(each) * np.array([1, 5, 9]) // 10] for each in (before, fresh))
    if (new / old).min() > UNIT_FACTOR or (old / new).min() > UNIT_FACTOR:
        return f"seems to have changed unit: its median size is {new[1]:.4g}, where it was {old[1]:.4g}"
    return None


def _recoded(before: pa.ChunkedArray, fresh: pa.ChunkedArray) -> str | None:
    """Whether a key or code whose values usually come again now has only new ones, as if renamed at its source."""

    def known_share(values: pa.ChunkedArray, earlier: pa.ChunkedArray) -> float:
        distinct = pc.unique(values).drop_null()
        if distinct.type == pa.string():  # a model ignores letter case
            distinct, earlier = pc.utf8_lower(distinct), pc.utf8_lower(pc.unique(earlier))
        return pc.mean(pc.is_in(distinct, earlier)).as_py() if len(distinct) > 1 else np.nan

    if not (known := known_share(fresh, before)) < RECODED:
        return None
    cut = max(len(before) // 2, len(before) - len(fresh))
    usual = known_share(before[cut:], before[:cut])
    # A few codes, such as those of a campaign, can all be replaced by chance. Many cannot.
    is_telling = usual == 1 or (usual >= 0.1 and usual * pc.count_distinct(fresh).as_py() >= FEWEST_ROWS / 2)
    if is_telling and known < usual * RECODED:
        new, old = fresh.drop_null()[0], before.drop_null()[0]
        return f"has only values that were never seen, such as '{new}' where it had '{old}'"
    return None
