"""Each kind of `Chart`, drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.reports.canvas import FAINT, INK, Canvas, tick_labels
from risk_pipeline.reports.text import cells, is_number

COLOURS = ["#2456d6", "#e8710a", "#12a081", "#a445c9", "#d6336c", "#0e9fd1", "#b59a00", "#667085"]
MOST_SERIES, MOST_POINTS = 16, 1000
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
    return np.concatenate([_floats(chart, name) for name in (*chart.y, chart.low, chart.high) if name])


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
    axes, values = canvas.axes, _all_values(chart)
    if is_number(chart.frame[chart.x]):
        x = _floats(chart, chart.x)
        canvas.numbers(
            axes.yaxis,
            np.append(values, x) if chart.diagonal else values,
            chart.y[0] in chart.percent,
            _title(chart),
        )
        ticks = canvas.numbers(axes.xaxis, x, chart.x in chart.percent, chart.x)
        if chart.diagonal:
            axes.plot(ticks[[0, -1]], ticks[[0, -1]], color=FAINT, linewidth=1, linestyle=(0, (4, 4)))
    else:
        x, names = _names(chart)
        canvas.numbers(axes.yaxis, values, chart.y[0] in chart.percent, _title(chart))
        canvas.names(axes.xaxis, names)
    for at, (rows, y, colour, bounded) in enumerate(_series(canvas, chart)):
        if chart.kind == "scatter":
            some = slice(None, None, len(rows) // MOST_POINTS + 1)
            axes.plot(x[rows][some], y[some], "o", color=colour, markersize=4.5, markeredgewidth=0, alpha=0.7)
        else:
            marker, dashes = "o" if len(rows) <= 24 else "", "-" if at < len(COLOURS) else "--"
            axes.plot(
                x[rows],
                y,
                dashes,
                color=colour,
                linewidth=1.8,
                marker=marker,
                markersize=3.5,
                zorder=3 - at / 100,
            )
        if bounded:
            low, high = _floats(chart, chart.low)[rows], _floats(chart, chart.high)[rows]
            axes.fill_between(x[rows], low, high, color=colour, alpha=0.14, linewidth=0)


def _by_name(canvas: Canvas, chart: Chart) -> None:
    """Upright bars, flat bars, or points with intervals."""
    axes, flat = canvas.axes, chart.kind != "bar"
    (places, names), series, values = _names(chart), _series(canvas, chart), _all_values(chart)
    if chart.kind != "intervals":
        values = np.append(values, 0)
    ticks = canvas.numbers(axes.xaxis if flat else axes.yaxis, values, chart.y[0] in chart.percent, _title(chart))
    canvas.names(
        axes.yaxis if flat else axes.xaxis,
        names,
        "" if flat or not is_number(chart.frame[chart.x]) else chart.x,
    )
    abreast = len(series) if len(places) > len(names) or len(chart.y) > 1 else 1
    if flat:
        canvas.height = max(len(names) * (9 + 8 * abreast), min(len(names) * 80, 200))
        if ticks[0] <= 0 <= ticks[-1]:
            axes.axvline(0, color=FAINT, linewidth=1)
    for at, (rows, sizes, colour, bounded) in enumerate(series):
        where = places[rows] + 0.74 * ((at % abreast + 0.5) / abreast - 0.5)
        if chart.kind == "intervals":
            axes.plot(sizes, where, "o", color=colour, markersize=6.5, zorder=3)
        else:
            canvas.bars(where, sizes, 0.7 / abreast, colour, flat)
        if bounded:
            ends = _floats(chart, chart.low)[rows], _floats(chart, chart.high)[rows]
            whiskers = axes.hlines if flat else axes.vlines
            whiskers(where, *ends, color=colour if chart.kind == "intervals" else "#101828", linewidth=1.6)


def _bins(canvas: Canvas, chart: Chart) -> None:
    axes, (places, names) = canvas.axes, _names(chart)
    sizes = _floats(chart, chart.y[0])
    left = canvas.numbers(axes.yaxis, np.append(sizes, 0), chart.y[0] in chart.percent)
    canvas.bars(places, sizes, 0.72, "#c3d2f7")
    canvas.height, canvas.right = 165, 48
    canvas.names(axes.xaxis, names)
    for name in chart.y[1:2]:
        canvas.keys = {chart.y[0]: "#c3d2f7", name: COLOURS[1]}
        line = _floats(chart, name)
        right = _as_many_ticks(line, len(left))
        heights = np.interp(line, right, left)
        trend = np.where([names[at].startswith(SIDE_BINS) for at in places], np.nan, heights)
        axes.plot(places, trend, color=COLOURS[1], linewidth=1.8)
        axes.plot(places, heights, "o", color=COLOURS[1], markersize=4.5, clip_on=False)
        beside = axes.get_yaxis_transform()
        for height, label in zip(left, tick_labels(right, name in chart.percent), strict=True):
            axes.text(1.015, height, label, color=COLOURS[1], va="center", transform=beside)


def _as_many_ticks(values: np.ndarray, count: int) -> np.ndarray:
    """Round ticks that cover the values and zero, for a second axis on the first one's grid."""
    low, high = np.nanmin(np.append(values, 0)), np.nanmax(np.append(values, 0))
    least = (high - low or 1) / max(count - 1 - (low < 0), 1)
    steps = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10]) * 10 ** np.floor(np.log10(least))
    step = steps[np.searchsorted(steps, least * (1 - 1e-9))]
    return (np.floor(low / step) + np.arange(count)) * step


def _heat(canvas: Canvas, chart: Chart) -> None:
    axes, percent = canvas.axes, chart.y[0] in chart.percent
    values = np.column_stack([_floats(chart, name) for name in chart.y])
    top = np.abs(np.nan_to_num(values)).max() or 1
    ends = np.array([-top, 0, top] if (values < 0).any() else [0, top / 2, top])
    shades = mpl.colormaps["RdBu_r" if ends[0] else "Blues"]
    axes.imshow(values, cmap=shades, vmin=ends[0], vmax=top, aspect="auto", interpolation="none")
    canvas.names(axes.yaxis, _names(chart)[1])
    canvas.names(axes.xaxis, chart.y)
    canvas.height = max(13 * len(values), 200)
    if values.shape[1] > 6 or len(values) > 12:
        canvas.keys = dict(zip(cells(pd.Series(ends), percent), shades([0.0, 0.5, 1.0]), strict=True))
        return
    labels = cells(pd.Series(values.ravel()), percent)
    for (row, column), label in zip(np.ndindex(values.shape), labels, strict=True):
        colour = "white" if abs(values[row, column]) > top * 0.55 else INK
        axes.text(column, row, label, ha="center", va="center", color=colour, fontsize=10)


DRAW: dict[str, Callable[[Canvas, Chart], Any]] = {
    "line": _curves,
    "scatter": _curves,
    "bar": _by_name,
    "ranking": _by_name,
    "intervals": _by_name,
    "bins": _bins,
    "heat": _heat,
}
