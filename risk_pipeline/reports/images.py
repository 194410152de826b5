"""Charts as images that a page or Markdown can hold, each drawn once in a process."""

import base64
import functools
import threading
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from risk_pipeline.core.report_blocks import Chart

if TYPE_CHECKING:
    from risk_pipeline.reports.canvas import Canvas

MOST_ROWS = {"ranking": 30, "intervals": 40, "heat": 40}
_DRAWING = threading.Lock()


def legible(chart: Chart) -> Chart:
    """The chart, cut to as many rows as can be read, with a note that says so."""
    names, most = chart.frame[chart.x], MOST_ROWS.get(chart.kind)
    if not most or (count := names.nunique()) <= most:
        return chart
    which = "first"
    if chart.kind == "ranking":
        which, names = (
            "largest",
            names.iloc[(-chart.frame[chart.y[0]].abs().fillna(0)).argsort(kind="stable")],
        )
    frame = chart.frame[chart.frame[chart.x].isin(names.unique()[:most])]
    note = f"{chart.note} The {which} {most} of {count} are shown.".strip()
    return replace(chart, frame=frame, y=chart.y[:most], note=note)


@dataclass(frozen=True)
class _Drawing:
    """Equal when the content is, since a chart may have been stored and loaded between two uses."""

    content: str
    chart: Chart = field(compare=False)


def image(chart: Chart) -> str | None:
    """A `data:` address of the chart as SVG, or None if it has no values."""
    if not chart.frame[chart.y].notna().to_numpy().any():
        return None
    columns = {name: column.tolist() for name, column in chart.frame.items()}
    return _drawn(_Drawing(repr(vars(chart) | {"frame": columns}), chart))


@functools.cache
def _canvas() -> "Canvas":
    from risk_pipeline.reports.canvas import Canvas

    return Canvas()


@functools.lru_cache(512)
def _drawn(drawing: _Drawing) -> str:
    from risk_pipeline.reports.charts import DRAW, Canvas  # here, so that only a chart pays for Matplotlib

    with _DRAWING, Canvas.style():
        canvas = _canvas()
        canvas.wipe()
        DRAW[drawing.chart.kind](canvas, drawing.chart)
        return "data:image/svg+xml;base64," + base64.b64encode(canvas.svg().encode()).decode()
