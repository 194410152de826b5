"""Report blocks as one self-contained HTML page, which needs no script and no network."""

import functools
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import jinja2

from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.reports.images import image, legible
from risk_pipeline.reports.text import is_number, rows

MOST_ROWS = 2000
FOLD_PAST, FOLD_TO = 18, 10


def render(
    title: str,
    subtitle: str,
    headline: Sequence[tuple[str, str, str]],
    sections: dict[str, list[ReportBlock]],
    warnings: list[str],
    look_ahead: str | None = None,
) -> str:
    """`headline` holds a label, a value and a remark for each tile. `look_ahead` marks every figure."""
    below = [block for blocks in sections.values() for block in blocks][1:]  # the first is at the top
    noted = [block.text for block in below if isinstance(block, Note) and block.warning]
    unsaid = [text for text in noted if not any(text in warning for warning in warnings)]
    return _template().render(
        title=title,
        subtitle=subtitle,
        headline=headline,
        sections={name: _runs(blocks) for name, blocks in sections.items() if blocks},
        warnings=list(dict.fromkeys(warnings + unsaid)),
        look_ahead=look_ahead,
    )


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__)
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")


def _runs(blocks: list[ReportBlock]) -> list[tuple[str, list[Any]]]:
    """Neighbours of one type together, so that charts share a grid."""
    runs = groupby(blocks, lambda block: type(block).__name__)
    return [(kind, [_shown(block) for block in run]) for kind, run in runs]


def _header(table: Table) -> list[tuple[str, str]]:
    """Each column's name and style. "AUC interval" after "AUC" is set as an aside to it."""
    header = [("", "")]
    for name, column in table.frame.items():
        aside = name == f"{header[-1][0]} interval"
        header.append((name, "n" if is_number(column) else "interval" if aside else ""))
    return header[1:]


def _shown(block: ReportBlock) -> Any:
    if isinstance(block, Note):
        return block
    if isinstance(block, Table):
        body = rows(block, MOST_ROWS)
        return vars(block) | {
            "header": _header(block),
            "rows": body,
            "total": len(block.frame),
            "fold": FOLD_TO if len(body) > FOLD_PAST else None,
        }
    chart = legible(block)
    return vars(chart) | {"image": image(chart)}
