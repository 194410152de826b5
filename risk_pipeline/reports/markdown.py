"""Exhibits as Markdown, for Dagster's UI."""

import re
from collections.abc import Iterable

from risk_pipeline.core.exhibits import Chart, Exhibit, Note, Table
from risk_pipeline.reports.images import image, legible
from risk_pipeline.reports.text import is_number, rows

MOST_ROWS, MOST_CHARTS = 40, 12


def markdown(exhibits: Iterable[Exhibit], look_ahead: str | None = None) -> str:
    blocks, charts = [f"> **Look-ahead.** {_plain(look_ahead)}"] if look_ahead else [], 0
    for exhibit in exhibits:
        if isinstance(exhibit, Note):
            blocks.append("> **Warning.** " * exhibit.warning + _plain(exhibit.text))
        elif isinstance(exhibit, Table):
            blocks += [f"#### {_plain(exhibit.title)}", _table(exhibit), _plain(exhibit.note)]
        elif (charts := charts + 1) <= MOST_CHARTS:
            blocks += _chart(legible(exhibit))
    if charts > MOST_CHARTS:
        blocks.append(f"The report has {charts - MOST_CHARTS} more charts.")
    return "\n\n".join(filter(None, blocks))


def _plain(text: object) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|#!~&$]|^[-+]", r"\\\g<0>", " ".join(str(text).split()))


def _chart(chart: Chart) -> list[str]:
    title, address = _plain(chart.title), image(chart)
    return [f"#### {title}", f"![{title}]({address})" if address else "Nothing to draw.", _plain(chart.note)]


def _table(table: Table) -> str:
    frame = table.frame
    if frame.empty:
        return "No rows."
    rule = ["--:" if is_number(column) else "---" for _, column in frame.items()]
    lines = [map(_plain, frame.columns), rule, *(map(_plain, row) for row in rows(table, MOST_ROWS))]
    cut = f"\n\nThe first {MOST_ROWS} of {len(frame):,} rows." if len(frame) > MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + cut
