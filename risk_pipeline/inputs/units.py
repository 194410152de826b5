"""Currencies, and percentages, which a file writes as 14.47%, a data frame as 14.47 and a spreadsheet as 0.1447."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import map_distinct
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import numbers
from risk_pipeline.inputs.cells import Ambiguous, Cells
from risk_pipeline.inputs.contract import FRACTION, PERCENT
from risk_pipeline.inputs.kinds import Column, sample

SCALE = "scale of "  # begins the names of conventions that hold for one file only
ENOUGH = 20  # values, whose median then tells their scale
Sizes = tuple[float, float, float]


def magnitudes(column: Column) -> np.ndarray:
    """The sizes of up to about a thousand values, without zeros, which are the same in any unit."""
    sizes = np.abs(sample(column, 1000).to_numpy(zero_copy_only=False).astype(np.float64))
    return sizes[(sizes > 0) & np.isfinite(sizes)]


def sizes_of(values: np.ndarray) -> Sizes | None:
    """A small, a usual and a large value, rounded so that none is any row's own."""
    if not len(values):
        return None
    ordered = np.sort(values)
    low, usual, high = (float(f"{ordered[round(at * (len(values) - 1))]:.2g}") for at in (0.01, 0.5, 0.99))
    return low, usual, high


def is_within(size: float, sizes: Sizes) -> bool:
    return sizes[0] / 5 <= size <= sizes[2] * 2


def fitting_factors(values: np.ndarray, sizes: Sizes, other: float) -> list[float]:
    """Which of 1 and `other` bring these magnitudes within the sizes, the nearer first. If neither does, the nearer."""
    median, large = np.quantile(values, [0.5, 0.9])
    factors = sorted((1, other), key=lambda factor: abs(math.log(median * factor / sizes[1])))
    return [each for each in factors if is_within(median * each, sizes) and large * each <= sizes[2] * 2] or factors[:1]


def scaled(column: Column, factor: float) -> Column:
    """With the decimal point moved, so that 0.1447 becomes 14.47 and not 14.469999999999999."""
    if factor == 1:
        return column
    return map_distinct(column.cast(pa.string()).cast(pa.float64()), lambda value: float(f"{value * factor:.15g}"))


def note_currency(name: str, values: Column, distinct: pa.Array, cells: Cells) -> None:
    rule, signs = cells.rule(name), numbers.currencies(distinct)
    found = pc.unique(signs).drop_null().to_pylist()
    first = (rule and rule.unit) or next(iter(found), "")
    for sign in found:
        if not all(numbers.is_same_currency(sign, other) for other in (first, found[0])):
            position = pc.index(values, distinct[pc.index(signs, sign).as_py()]).as_py()
            raise UserError(
                f"{cells.place(name, position)}: '{values[position]}' is in {sign}, where other values are in "
                f"{found[0] if numbers.is_same_currency(sign, first) else first}. Convert them all to one unit."
            )
    if found:
        cells.notes[name]["unit"] = found[0]


def in_unit(name: str, column: Column, cells: Cells, is_percent: Column | None = None) -> Column:
    """Numbers in the column's unit. `is_percent` marks those that were written with %.

    Where the sign has come or gone since the contract was settled, the sizes seen then tell 14.47 from 0.1447.
    """
    rule = cells.rule(name)
    unit, sizes = (rule.unit, rule.sizes) if rule else (None, None)
    if is_percent is None:
        return _bare(name, column, unit, sizes, cells)
    is_percent = is_percent.fill_null(False)
    marked = pc.if_else(is_percent, column, None)
    if unit not in (PERCENT, FRACTION) and sizes:
        marked = scaled(marked, _factor(name, marked, sizes, 0.01, "earlier numbers", cells))
        return pc.coalesce(marked.cast(pa.float64()), column.cast(pa.float64()))
    unit = unit if unit in (PERCENT, FRACTION) else FRACTION if cells.source.percent == "fraction" else PERCENT
    cells.notes[name]["unit"] = unit
    marked = scaled(marked, 0.01 if unit == FRACTION else 1)
    if marked.null_count == column.null_count:
        return marked
    bare = _bare(name, pc.if_else(is_percent, None, column), unit, sizes or sizes_of(magnitudes(marked)), cells)
    return pc.coalesce(marked.cast(pa.float64()), bare.cast(pa.float64()))


def _bare(name: str, column: Column, unit: str | None, sizes: Sizes | None, cells: Cells) -> Column:
    if unit not in (PERCENT, FRACTION) or not sizes:
        return column
    return scaled(column, _factor(name, column, sizes, 100 if unit == PERCENT else 0.01, unit, cells))


def _factor(name: str, column: Column, sizes: Sizes, other: float, topic: str, cells: Cells) -> float:
    """1 or `other`. Where both fit, the file's other columns decide, or else the median of enough values."""
    if not len(values := magnitudes(column)):
        return 1
    fitting, convention = fitting_factors(values, sizes, other), f"{SCALE}{topic}"
    if len(fitting) == 1:
        cells.shown[convention].add(fitting[0])
        return fitting[0]
    is_bare = topic in (PERCENT, FRACTION)
    usual = fitting[0] if len(values) >= ENOUGH else 1 if is_bare and cells.hints.bare_as_stored else None
    if cells.last_try and (factor := cells.convention(convention, fitting) or usual):
        return factor
    position = pc.index(pc.not_equal(column, 0), True).as_py()
    value = column[position].as_py()
    remedy = "Write it with its sign, as in 14.47%." if is_bare else "Write it without %, as the earlier rows do."
    raise Ambiguous(
        f"{cells.place(name, position)}: this could be {value:g} or {value * other:g}, since a percentage is written "
        f"here in another way than before, and earlier values lie between {sizes[0]:g} and {sizes[2]:g}. {remedy}"
    )
