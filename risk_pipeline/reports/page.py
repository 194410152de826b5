"""Exhibits as one self-contained HTML page, which needs no script and no network."""

import functools
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import jinja2

from risk_pipeline.core.exhibits import Exhibit, Note, Table
from risk_pipeline.reports.images import image, legible
from risk_pipeline.reports.text import is_number, rows

MOST_ROWS = 2000
FOLD_PAST, FOLD_TO = 18, 10


def render(
    title: str,
    subtitle: str,
    headline: Sequence[tuple[str, str, str]],
    sections: dict[str, list[Exhibit]],
    warnings: list[str],
    look_ahead: str | None = None,
) -> str:
    """`headline` holds a label, a value and a remark for each tile. `look_ahead` marks every figure."""
    below = [exhibit for exhibits in sections.values() for exhibit in exhibits][1:]  # the first is at the top
    noted = [exhibit.text for exhibit in below if isinstance(exhibit, Note) and exhibit.warning]
    unsaid = [text for text in noted if not any(text in warning for warning in warnings)]
    return _template().render(
        title=title,
        subtitle=subtitle,
        headline=headline,
        sections={name: _runs(exhibits) for name, exhibits in sections.items() if exhibits},
        warnings=list(dict.fromkeys(warnings + unsaid)),
        look_ahead=look_ahead,
    )


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__)
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")


def _runs(exhibits: list[Exhibit]) -> list[tuple[str, list[Any]]]:
    """Neighbours of one type together, so that charts share a grid."""
    runs = groupby(exhibits, lambda exhibit: type(exhibit).__name__)
    return [(kind, [_shown(exhibit) for exhibit in run]) for kind, run in runs]


def _header(table: Table) -> list[tuple[str, str]]:
    """Each column's name and style. "AUC interval" after "AUC" is set as an aside to it."""
    header = [("", "")]
    for name, column in table.frame.items():
        aside = name == f"{header[-1][0]} interval"
        header.append((name, "n" if is_number(column) else "interval" if aside else ""))
    return header[1:]


def _shown(exhibit: Exhibit) -> Any:
    if isinstance(exhibit, Note):
        return exhibit
    if isinstance(exhibit, Table):
        body = rows(exhibit, MOST_ROWS)
        return vars(exhibit) | {
            "header": _header(exhibit),
            "rows": body,
            "total": len(exhibit.frame),
            "fold": FOLD_TO if len(body) > FOLD_PAST else None,
        }
    chart = legible(exhibit)
    return vars(chart) | {"image": image(chart)}
