"""Each kind of `Chart`, drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.reports.canvas import FAINT, INK, Canvas, tick_labels
from risk_pipeline.reports.shapes import Drawing
from risk_pipeline.reports.text import cells, is_number

COLOURS = ["#2456d6", "#e8710a", "#12a081", "#a445c9", "#d6336c", "#0e9fd1", "#b59a00", "#667085"]
MOST_SERIES, MOST_POINTS = 16, 1000
LIMIT, BARS = "#d92d20", "#c3d2f7"
SHADES = np.array([[33, 102, 172], [247, 250, 255], [178, 24, 43]])  # blue, white and red
SIDE_BINS = ("Missing", "Special ", "Rare or unseen")  # outside a column's order, so no line joins them


class Series(NamedTuple):
    rows: np.ndarray
    values: np.ndarray
    colour: str
    bounded: bool


def _floats(chart: Chart, name: str | None) -> np.ndarray:
    values = chart.frame[name].to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _all_values(chart: Chart) -> np.ndarray:
    return np.concatenate([_floats(chart, name) for name in (*chart.y, chart.low, chart.high) if name] + [chart.limits])


def _names(chart: Chart) -> tuple[np.ndarray, list[str]]:
    """Each row's place, and the places' names. Only rows of different series share a place."""
    column, places = chart.frame[chart.x], np.arange(len(chart.frame))
    if chart.series:
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        column = pd.Series(distinct)
    return places, cells(column, chart.x in chart.percent)


def _series(canvas: Canvas, chart: Chart) -> list[Series]:
    codes, groups = np.zeros(len(chart.frame)), [""]
    if chart.series:
        codes, distinct = pd.factorize(chart.frame[chart.series], use_na_sentinel=False)
        groups = cells(pd.Series(distinct))
    found: list[Series] = []
    for code, group in enumerate(groups[:MOST_SERIES]):
        for name in chart.y:
            rows, colour = np.flatnonzero(codes == code), COLOURS[len(found) % len(COLOURS)]
            canvas.keys[f"{group} {name if len(chart.y) > 1 else ''}".strip()] = colour
            bounded = name == chart.y[0] and bool(chart.low and chart.high)
            found.append(Series(rows, _floats(chart, name)[rows], colour, bounded))
    return found


def _title(chart: Chart) -> str:
    return chart.y[0] if len(chart.y) == 1 else ""


def _curves(canvas: Canvas, chart: Chart) -> None:
    values, percent = _all_values(chart), chart.y[0] in chart.percent
    if is_number(chart.frame[chart.x]):
        x = _floats(chart, chart.x)
        up = canvas.numbers("y", np.append(values, x) if chart.diagonal else values, percent, _title(chart))
        along = canvas.numbers("x", x, chart.x in chart.percent, chart.x)
        if chart.diagonal:
            ends = [max(up[0], along[0]), min(up[-1], along[-1])]
            canvas.add("line", ends, ends, FAINT, dashed=True)
    else:
        x, names = _names(chart)
        canvas.numbers("y", values, percent, _title(chart))
        canvas.names("x", names)
    canvas.rules("y", chart.limits, LIMIT if any(chart.limits) else FAINT, dashed=True)
    for at, (rows, y, colour, bounded) in reversed(list(enumerate(_series(canvas, chart)))):  # the first lies on top
        if bounded:
            _band(canvas, x[rows], _floats(chart, chart.low)[rows], _floats(chart, chart.high)[rows], colour)
        if chart.kind == "scatter":
            some = slice(None, None, len(rows) // MOST_POINTS + 1)
            canvas.add("dots", x[rows][some], y[some], colour, size=4.5, opacity=0.7)
            continue
        canvas.add("line", x[rows], y, colour, size=1.8, dashed=at >= len(COLOURS))
        if len(rows) <= 24:
            canvas.add("dots", x[rows], y, colour, size=4.5)
    if any(chart.limits):  # a line at zero is only a guide
        canvas.keys["limit"] = LIMIT


def _band(canvas: Canvas, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    known = np.flatnonzero(np.isfinite(low + high))
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        around = np.append(x[run], x[run][::-1]), np.append(low[run], high[run][::-1])
        canvas.add("area" if len(run) > 1 else "line", *around, colour, size=8, opacity=0.14)


def _by_name(canvas: Canvas, chart: Chart) -> None:
    """Upright bars, flat bars, or points with intervals."""
    flat = chart.kind != "bar"
    (places, names), series, values = _names(chart), _series(canvas, chart), _all_values(chart)
    if chart.kind != "intervals":
        values = np.append(values, 0)
    if flat:  # the upright axis comes first, since its labels take room from the other
        canvas.names("y", names)
    ticks = canvas.numbers("x" if flat else "y", values, chart.y[0] in chart.percent, _title(chart))
    if not flat:
        canvas.names("x", names, chart.x if is_number(chart.frame[chart.x]) else "")
    abreast = len(series) if len(places) > len(names) or len(chart.y) > 1 else 1
    if flat:
        canvas.height = max(len(names) * (9 + 8 * abreast), min(len(names) * 60, 190))
        if ticks[0] <= 0 <= ticks[-1]:
            canvas.rules("x", [0], FAINT)
    for at, (rows, sizes, colour, bounded) in enumerate(series):
        where = places[rows] + 0.74 * ((at % abreast + 0.5) / abreast - 0.5)
        if chart.kind == "intervals":
            canvas.add("dots", sizes, where, colour, size=7)
        else:
            canvas.bars(where, sizes, 0.7 / abreast, colour, flat)
        if bounded:
            ends = np.column_stack([_floats(chart, chart.low)[rows], _floats(chart, chart.high)[rows]])
            x, y = (ends, where[:, None]) if flat else (where[:, None], ends)
            canvas.add("line", x, y, colour if chart.kind == "intervals" else "#101828", size=1.6)
    canvas.rules("x" if flat else "y", chart.limits, LIMIT, dashed=True)


def _bins(canvas: Canvas, chart: Chart) -> None:
    (places, names), sizes = _names(chart), _floats(chart, chart.y[0])
    left = canvas.numbers("y", np.append(sizes, 0), chart.y[0] in chart.percent)
    canvas.bars(places, sizes, 0.72, BARS)
    canvas.height, canvas.right = 165, 48
    canvas.names("x", names)
    for name in chart.y[1:2]:
        canvas.keys = {chart.y[0]: BARS, name: COLOURS[1]}
        line = _floats(chart, name)
        right = _as_many_ticks(line, len(left))
        heights = np.interp(line, right, left)
        trend = np.where([names[at].startswith(SIDE_BINS) for at in places], np.nan, heights)
        canvas.add("line", places, trend, COLOURS[1], size=1.8)
        canvas.add("dots", places, heights, COLOURS[1], size=5)
        for height, label in zip(left, tick_labels(right, name in chart.percent), strict=True):
            canvas.beside(height, label, COLOURS[1])


def _as_many_ticks(values: np.ndarray, count: int) -> np.ndarray:
    """Round ticks that cover the values and zero, for a second axis on the first one's grid."""
    low, high = np.nanmin(np.append(values, 0)), np.nanmax(np.append(values, 0))
    least = (high - low or 1) / max(count - 1 - (low < 0), 1)
    steps = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10]) * 10 ** np.floor(np.log10(least))
    step = steps[np.searchsorted(steps, least * (1 - 1e-9))]
    return (np.floor(low / step) + np.arange(count)) * step


def _shade(level: float, signed: bool) -> str:
    """From white at 0 to blue at 1. With both signs, 1 is red and -1 is blue."""
    full = SHADES[2 if signed and level > 0 else 0]
    return "#{:02x}{:02x}{:02x}".format(*(SHADES[1] + (full - SHADES[1]) * abs(level)).round().astype(int))


def _heat(canvas: Canvas, chart: Chart) -> None:
    percent, values = chart.y[0] in chart.percent, np.column_stack([_floats(chart, name) for name in chart.y])
    top, signed = np.abs(np.nan_to_num(values)).max() or 1, bool((values < 0).any())
    canvas.names("y", _names(chart)[1])
    canvas.names("x", chart.y)
    canvas.height = max(13 * len(values), 190)
    levels = (values / top * 20).round() / 20
    for level in np.unique(levels[~np.isnan(levels)]):
        rows, columns = (each[:, None] for each in np.nonzero(levels == level))
        corners = np.array([[-0.5, -0.5, 0.5, 0.5], [-0.5, 0.5, 0.5, -0.5]])
        canvas.add("area", columns + corners[0], rows + corners[1], _shade(level, signed))
    if values.shape[1] > 6 or len(values) > 12:
        ends = np.array([-1, -0.5, 0.5, 1] if signed else [0.2, 0.5, 1])
        canvas.keys = dict(zip(cells(pd.Series(ends * top), percent), [_shade(e, signed) for e in ends], strict=True))
        return
    labels = cells(pd.Series(values.ravel()), percent)
    for (row, column), label in zip(np.ndindex(values.shape), labels, strict=True):
        canvas.add("text", column, row, "white" if abs(levels[row, column]) > 0.55 else INK, text=label, size=10)


DRAW: dict[str, Callable[[Canvas, Chart], Any]] = {
    "line": _curves,
    "scatter": _curves,
    "bar": _by_name,
    "ranking": _by_name,
    "intervals": _by_name,
    "bins": _bins,
    "heat": _heat,
}


def drawn(chart: Chart) -> Drawing:
    canvas = Canvas()
    DRAW[chart.kind](canvas, chart)
    return canvas.drawing()
