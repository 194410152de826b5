"""Reading a card from a CSV file of columns, bins and points, to freeze its bins or to score with it.

It runs while a workflow file is checked, so that the card's lines are part of the settings. It imports nothing heavy.
"""

import csv
import json
import math
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationInfo, model_validator

from risk_pipeline.workflow.values import ColumnName, Section

BASE, MISSING, OTHER, OTHERWISE, CROSS = "(base points)", "Missing", "Rare or unseen", "Otherwise", " × "
HEADINGS = {"column": ("column", "variable", "characteristic"), "bin": ("bin", "attribute"), "points": ("points",)}
MAX_BYTES = 1 << 24
INTERVAL = re.compile(r"([\[(])\s*([^,\s]+)\s*,\s*([^,\s]+)\s*([\])])")
QUOTED = r'"(?:[^"\\]|\\.)*"'
Line = tuple[str, int]  # a bin as it is written, and its points


class FileColumn(Section):
    """One column's bins, with the points of each in the order of `Cuts`. None stands for a line that is absent."""

    edges: list[float] = []
    specials: list[float] = []
    groups: list[list[str]] | None = None
    points: list[int | None]


class FileTable(Section):
    """A two-way table: each column's bins as they are written, how they combine, and the points then."""

    sides: dict[ColumnName, list[str]]
    when: Literal["AND", "OR"]
    points: int


class CardFile(Section):
    """A card's file. Users give the path, and the rest is read from it."""

    path: str
    base: int = 0
    columns: dict[ColumnName, FileColumn]
    tables: list[FileTable] = []

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str | Path):
            return value
        try:
            return {"path": str(value), **_parsed(_lines(Path((info.context or {}).get("root") or "") / value))}
        except (OSError, UnicodeError, csv.Error) as error:
            why = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise ValueError(f"cannot read '{value}' ({why}). Name a card saved as CSV UTF-8") from None
        except ValueError as error:
            raise ValueError(f"'{value}': {error}") from None


def interval(label: str) -> tuple[float, float] | None:
    """The first number inside a written interval, and the first after it. None if the label is no interval."""
    if not (found := INTERVAL.fullmatch(label)):
        return None
    try:
        low, high = float(found[2]), float(found[3])
    except ValueError:
        return None
    low = math.nextafter(low, math.inf) if found[1] == "(" and math.isfinite(low) else low
    return low, math.nextafter(high, math.inf) if found[4] == "]" else high


def levels(label: str) -> list[str]:
    """The categories in `{a, "b, c"}`. A label without braces is one category."""
    if label[:1] + label[-1:] != "{}":
        return [label]
    parts = (each.strip() for each in re.findall(rf"\s*{QUOTED}|[^,]+", label[1:-1]))
    return [json.loads(each) if each.startswith('"') else each for each in parts]


def _lines(path: Path) -> dict[str, list[Line]]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is over 16 MB, so it is no card")
    with path.open(encoding="utf-8-sig", newline="") as file:
        separator = max(",;\t", key=file.readline().count)
        file.seek(0)
        header, *rows = [[cell.strip() for cell in row] for row in csv.reader(file, delimiter=separator)] or [[]]
    header = [name.lower() for name in header]
    places = [next((header.index(name) for name in names if name in header), -1) for names in HEADINGS.values()]
    if -1 in places:
        raise ValueError("its first line must name the columns `column`, `bin` and `points`")
    if "segment" in header:
        raise ValueError("it holds a card for each segment. Keep the lines of one, without the column `segment`")
    lines, name = defaultdict(list), ""
    for number, row in enumerate(rows, 2):
        if any(row):
            column, label, points = (_as_typed(row[at]) if at < len(row) else "" for at in places)
            if not (whole := re.fullmatch(r"([+-]?[0-9]{1,6})([.,]0*)?", points.replace("\u2212", "-"))):
                raise ValueError(f"line {number} has '{points}' as its points. Write a whole number")
            name = column or name  # a spreadsheet often names a column on its first line only
            lines[name].append((label, int(whole[1])))
    return lines


def _as_typed(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", cell)


def _parsed(lines: dict[str, list[Line]]) -> dict[str, Any]:
    base, columns, tables = 0, {}, []
    for name, own in lines.items():
        if name.lower() in (BASE, "base points", "basepoints"):
            base += sum(points for _, points in own)
        elif CROSS in name and own[-1] == (OTHERWISE, 0):
            tables += [_table(name, *line) for line in own if line != (OTHERWISE, 0)]
        else:
            columns[name] = _column(name, own)
    if not columns:
        raise ValueError("it has no bins")
    if strangers := [name for table in tables for name in table.sides if name not in columns]:
        raise ValueError(f"a two-way table uses '{strangers[0]}', which has no bins. Add them")
    return {"base": base, "columns": columns, "tables": tables}


def _column(name: str, lines: list[Line]) -> FileColumn:
    if len(dict(lines)) < len(lines):
        raise ValueError(f"'{name}' has a bin twice. Keep one line for each")
    missing = next((points for label, points in lines if label.lower() == MISSING.lower()), None)
    lines = [line for line in lines if line[0].lower() != MISSING.lower()]
    spans = sorted((span, points) for label, points in lines if (span := interval(label)))
    if not spans:
        other = dict(lines).get(OTHER)
        lines = [line for line in lines if line[0] != OTHER]
        groups = [levels(label) for label, _ in lines]
        named = [level.lower() for group in groups for level in group]
        if len(set(named)) < len(named) or "" in named:
            raise ValueError(f"'{name}' has an empty bin, or a category in two bins. Name each category once")
        return FileColumn(groups=groups, points=[*(points for _, points in lines), other, missing])
    ends = [-math.inf, *(end for span, _ in spans for end in span), math.inf]
    if ends[::2] != ends[1::2] or any(low >= high for low, high in pairwise(ends[::2])):
        raise ValueError(f"the intervals of '{name}' must run from -inf to inf, each starting where the last one ends")
    specials = sorted((_special(name, label), points) for label, points in lines if not interval(label))
    return FileColumn(
        edges=ends[2:-2:2],
        specials=[value for value, _ in specials],
        points=[*(points for _, points in [*spans, *specials]), missing],
    )


def _special(name: str, label: str) -> float:
    try:
        return float(label.lower().removeprefix("special"))
    except ValueError:
        raise ValueError(f"'{name}' has the bin '{label}'. Write it as [10, 20), Special -9 or Missing") from None


def _table(name: str, label: str, points: int) -> FileTable:
    words = re.findall(rf"\{{(?:{QUOTED}|[^}}])*\}}|[\[(][^\])]*[\])]|Special [^ ;]+|{OTHER}|{MISSING}|AND|OR", label)
    joints = [at for at, word in enumerate(words) if word in ("AND", "OR")]
    if len(joints) != 1 or name.count(CROSS) != 1:
        raise ValueError(f"the two-way table '{name}' must be written as `BINS AND BINS` or `BINS OR BINS`")
    sides = dict(zip(name.split(CROSS), (words[: joints[0]], words[joints[0] + 1 :]), strict=True))
    return FileTable(sides=sides, when=words[joints[0]], points=points)
