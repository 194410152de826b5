"""Report blocks as one self-contained HTML page, which needs no script and no network."""

import functools
import html
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import jinja2
from markupsafe import Markup, escape

from risk_pipeline.core.report_blocks import Note, ReportBlock, Table, heading
from risk_pipeline.reports.images import image, legible
from risk_pipeline.reports.text import is_number, rows

MOST_ROWS = 2000
FOLD_PAST, FOLD_TO = 16, 8
Sections = dict[str, list[ReportBlock]]


@dataclass(frozen=True)
class Verdict:
    """What a page opens with: how things stand, and the answers to a manager's questions."""

    state: Literal["good", "warning", "bad"]
    headline: str
    answers: dict[str, list[str]]  # sentences by question; one without any is left out

    def notes(self) -> list[ReportBlock]:
        answered = (f"{question} {' '.join(sentences)}" for question, sentences in self.answers.items() if sentences)
        return [Note(text) for text in (self.headline, *answered)]


def warnings_in(sections: Sections) -> list[str]:
    blocks = (block for section in sections.values() for block in section)
    return list(dict.fromkeys(each.text for each in blocks if isinstance(each, Note) and each.warning))


def render(
    title: str,
    subtitle: str,
    headline: Sequence[tuple[str, str, str]],
    sections: Sections,
    warnings: list[str],
    look_ahead: str | None = None,
    verdict: Verdict | None = None,
    folded: Collection[str] = (),
) -> str:
    """`headline` holds a label, a value and a remark for each tile. `look_ahead` marks every figure.

    Warnings are listed at the top, unless a `verdict` stands there. The `folded` sections open with a click.
    """
    below = [block for blocks in sections.values() for block in blocks][1:]  # the first is at the top
    noted = [block.text for block in below if isinstance(block, Note) and block.warning]
    unsaid = [text for text in noted if not any(text in warning for warning in warnings)]
    return (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            subtitle=subtitle,
            verdict=verdict and _parts().verdict(verdict),
            headline=headline,
            sections={
                name: _parts().blocks(name, _runs(blocks), look_ahead) for name, blocks in sections.items() if blocks
            },
            folded=folded,
            warnings=[] if verdict else list(dict.fromkeys(warnings + unsaid)),
            look_ahead=look_ahead,
        )
    )


def amended(page: str, verdict: Verdict, sections: Sections | None = None, look_ahead: str | None = None) -> str:
    """The page with another verdict, and other contents for some of its sections. The rest is not drawn again."""
    if "<!--part verdict-->" not in page:  # it is from before pages had verdicts
        page = page.replace("</header>", "</header>\n<!--part verdict--><!--end-->", 1)
    parts = {
        f"section {name}": _parts().blocks(name, _runs(blocks), look_ahead) for name, blocks in (sections or {}).items()
    }
    parts = {str(escape(name)): part for name, part in parts.items()} | {"verdict": _parts().verdict(verdict)}
    return re.sub(
        r"(?s)<!--part (.*?)-->(.*?)<!--end-->", lambda m: f"<!--part {m[1]}-->{parts.get(m[1], m[2])}<!--end-->", page
    )


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True)


def _parts() -> Any:
    return _templates().get_template("parts.html").module


def _runs(blocks: list[ReportBlock]) -> list[tuple[str, list[Any]]]:
    """Neighbours of one type together, so that charts share a grid."""
    runs = groupby(blocks, lambda block: type(block).__name__)
    return [(kind, [_shown(block) for block in run]) for kind, run in runs]


def _header(table: Table) -> list[tuple[str, str]]:
    """Each column's name and style. "AUC interval" after "AUC" is set as an aside to it."""
    header = [("", "")]
    for name, column in table.frame.items():
        aside = name == f"{header[-1][0]} interval"
        header.append((heading(str(name)), "n" if is_number(column) else "interval" if aside else ""))
    return header[1:]


def _body(table: Table, styles: list[str]) -> list[Markup]:
    """Each row's cells as HTML. A template's loop would take most of a page's time over a long table."""

    def cell(text: str, style: str) -> str:
        style = style or "long" * (len(text) > 26 and " " in text)
        return f"<td{f' class={style}' * bool(style)}>{html.escape(text)}</td>"

    return [Markup("".join(map(cell, row, styles))) for row in rows(table, MOST_ROWS)]


def _shown(block: ReportBlock) -> Any:
    if isinstance(block, Note):
        return block
    if isinstance(block, Table):
        header = _header(block)
        body = _body(block, [style for _, style in header])
        is_long = block.may_fold and not block.fold and len(body) > FOLD_PAST
        return vars(block) | {"header": header, "rows": body, "total": len(block.frame), "cut": is_long and FOLD_TO}
    chart = legible(block)
    return vars(chart) | {"image": image(chart)}
