"""Report blocks as Markdown, for Dagster's UI."""

import re
from collections.abc import Iterable

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table, heading
from risk_pipeline.reports.images import image, legible
from risk_pipeline.reports.text import is_number, rows

MOST_ROWS, MOST_CHARTS = 40, 12


def markdown(blocks: Iterable[ReportBlock], look_ahead: str | None = None) -> str:
    paragraphs, charts = [f"> **Look-ahead.** {_plain(look_ahead)}"] if look_ahead else [], 0
    for block in blocks:
        if isinstance(block, Note):
            paragraphs.append("> **Warning.** " * block.warning + _plain(block.text))
        elif isinstance(block, Table):
            paragraphs += [f"#### {_plain(block.title)}", _table(block), _plain(block.note)]
        elif (charts := charts + 1) <= MOST_CHARTS:
            paragraphs += _chart(legible(block))
    if charts > MOST_CHARTS:
        paragraphs.append(f"The report has {charts - MOST_CHARTS} more charts.")
    return "\n\n".join(filter(None, paragraphs))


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
    most = MOST_ROWS if table.may_fold else len(frame)
    lines = [(_plain(heading(str(name))) for name in frame), rule, *(map(_plain, row) for row in rows(table, most))]
    cut = f"\n\nThe first {MOST_ROWS} of {len(frame):,} rows." if len(frame) > most else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + cut
