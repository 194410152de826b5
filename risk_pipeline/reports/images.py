"""Charts as images that a page, Markdown or a document can hold."""

import base64
from dataclasses import replace

from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.reports.charts import drawn

MOST_ROWS = {"ranking": 30, "intervals": 40, "heat": 40}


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


def has_values(chart: Chart) -> bool:
    return any(chart.frame[name].notna().any() for name in chart.y)


def image(chart: Chart) -> str | None:
    """A `data:` address of the chart as SVG, or None if it has no values."""
    if not has_values(chart):
        return None
    return "data:image/svg+xml;base64," + base64.b64encode(drawn(chart).svg().encode()).decode()


def png(chart: Chart) -> bytes:
    """The chart for a document that cannot hold SVG. It must have values."""
    return drawn(legible(chart)).png()
