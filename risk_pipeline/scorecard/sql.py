"""The card as one query."""

import functools
import re
from collections.abc import Iterable, Mapping

import sqlglot
from sqlglot import exp

from risk_pipeline.core.types import level_key
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.names import fold
from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.expressions import (
    Node,
    as_double,
    as_text,
    built,
    call,
    exact_text,
    number,
    translated,
)
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.raw_values import read_number, read_text, trimmed

DIALECTS = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgres",
    "mysql": "mysql",
    "hive": "hive",
}
SOURCE = "input_rows"
LONGEST_NAME = 63  # bytes, in PostgreSQL


def card_query(
    card: Card,
    dialect: str,
    derive: dict[str, str] | None = None,
    id_columns: Iterable[str] = (),
    bands: dict[str, float] | None = None,
    fills: dict[str, float] | None = None,
    known: Mapping[str, Kind] | None = None,
    missing: list[str] | None = None,
    table: str = SOURCE,
) -> str:
    """A query that gives the id, score, probability, band and each column's points for the rows of `table`.

    Without `id_columns` it gives the columns that it read. `fills` replace missing numbers. `known` holds
    the kinds of the table's columns, under its own spelling of their names, and `missing` its setting.
    """
    dialect, derive = DIALECTS[dialect], _needed(derive or {}, card.columns)
    cuts, known = {name: card.bins.by_column[name].cuts for name in card.columns}, known or {}
    read = dict.fromkeys([*id_columns, *_inputs(derive, card.columns, known)])
    keys = list(id_columns) or list(read)
    steps = _Steps(exp.to_table(table), list(read))
    inputs = [name for name in read if name not in id_columns]
    steps.add(
        "read",
        list(id_columns),
        {name: _read(steps.column(name), cuts.get(name), known.get(name), missing, dialect) for name in inputs},
    )
    whole, untested = [name for name in inputs if known.get(name) == "integer"], set[str]()
    for name, expression in derive.items():
        value, functions = translated(expression, dialect, steps.column, whole)
        steps.add("derived", steps.names, {name: value})
        untested.update(functions)

    values = {
        f"_value_{at}": _number(steps.column(name), each, (fills or {}).get(name), dialect)
        if each.groups is None
        else _key(steps.column(name), each.groups, dialect)
        for at, (name, each) in enumerate(cuts.items(), 1)
    }
    steps.add("prepared", keys, values)
    points = {
        _points_name(name, at): _points(steps.column(f"_value_{at}"), each, card.bin_points[name].tolist())
        for at, (name, each) in enumerate(cuts.items(), 1)
    }
    steps.add("binned", keys, points)
    steps.add("summed", steps.names, {"_score": _sum([number(card.base_points), *map(steps.column, points)])})

    score = steps.column("_score")
    results = {"score": score, "probability": _probability(score, card)}
    if bands:
        results["band"] = _band(score, bands)
    query = steps.finished([key for key in keys if key not in results], results | {n: steps.column(n) for n in points})
    header = ["A scorecard: it scores each row of the table or view in its first FROM."]
    if untested:
        names = ", ".join(sorted(name if name.isidentifier() else "an operator" for name in untested))
        header.append(f"CHECK before use: {names} may not give exactly DuckDB's value here.")
    return "".join(f"-- {line}\n" for line in header) + query.sql(dialect, pretty=True) + "\n"


class _Steps:
    """A chain of common table expressions, each reading the one before."""

    def __init__(self, source: Node, names: list[str]) -> None:
        self.source, self.names = source, names
        self.done: list[Node] = []

    def column(self, name: str) -> Node:
        # Qualified, since SQLite takes an unknown name in double quotes for text.
        spelled = name if name in self.names else next(each for each in self.names if fold(each) == fold(name))
        return exp.column(exp.to_identifier(spelled, quoted=True), table="t")

    def add(self, title: str, kept: list[str], new: dict[str, Node]) -> None:
        name = f"{title}_{len(self.done) + 1}"
        self.done.append(exp.CTE(this=self._select(kept, new), alias=exp.TableAlias(this=exp.to_identifier(name))))
        self.source, self.names = exp.to_table(name), [*kept, *new]

    def finished(self, kept: list[str], new: dict[str, Node]) -> Node:
        query = self._select(kept, new)
        for step in self.done:
            query = query.with_(step.alias, as_=step.this, copy=False)
        return query

    def _select(self, kept: list[str], new: dict[str, Node]) -> Node:
        named = (exp.alias_(value, exp.to_identifier(name, quoted=True)) for name, value in new.items())
        return exp.select(*map(self.column, kept), *named).from_(exp.alias_(self.source, "t", table=True))


def _names_in(expression: str) -> list[str]:
    return [column.name for column in sqlglot.parse_one(expression, "duckdb").find_all(exp.Column)]


def _needed(derive: dict[str, str], columns: list[str]) -> dict[str, str]:
    wanted = set(map(fold, columns))
    for name, expression in reversed(derive.items()):
        if fold(name) in wanted:
            wanted.update(map(fold, _names_in(expression)))
    return {name: expression for name, expression in derive.items() if fold(name) in wanted}


def _inputs(derive: dict[str, str], columns: list[str], known: Iterable[str]) -> list[str]:
    own = {fold(name): name for name in known}
    spelled: dict[str, str] = {}
    for name in [*columns, *(name for expression in derive.values() for name in _names_in(expression))]:
        spelled.setdefault(fold(name), own.get(fold(name), name))
    return [name for key, name in spelled.items() if key not in set(map(fold, derive))]


def _points_name(column: str, position: int) -> str:
    name = f"points_{column}"
    return name if len(name.encode()) <= LONGEST_NAME else f"points_{position}"


def _read(column: Node, cuts: Cuts | None, kind: Kind | None, missing: list[str] | None, dialect: str) -> Node:
    if kind in ("integer", "number") or (cuts and cuts.groups is None and not kind):
        value = read_number(column, kind or "integer", missing, dialect)
    else:
        levels = [level for group in (cuts and cuts.groups) or [] for level in group]
        value = read_text(column, column.name, levels, missing, dialect)
    return exp.var(value.sql(dialect))  # on one line, or the lists of words would bury the card


def _number(column: Node, cuts: Cuts, fill: float | None, dialect: str) -> Node:
    """A double, with NaN and infinities as missing."""
    if dialect == "postgres" and cuts.edges == [1]:  # it may be a boolean, which has no cast to a double
        flag = "CASE :a WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE :a END"
        column = built(flag, a=as_text(column))
    finite = built("CASE WHEN ABS(:a) < 1e308 THEN :a END", a=as_double(column))
    return finite if fill is None else call("COALESCE", finite, number(fill))


def _key(column: Node, groups: list[list[str]], dialect: str) -> Node:
    """`level_key` in SQL."""
    text = as_text(column)
    if dialect in ("sqlite", "postgres"):  # their LOWER may know only ASCII
        letters = sorted({each for group in groups for level in group for each in level_key(level)})
        for letter in letters:
            if not letter.isascii() and letter.upper() != letter == letter.upper().lower():
                text = call("REPLACE", text, *map(exp.Literal.string, (letter.upper(), letter)))
    return exact_text(built("NULLIF(LOWER(:a), '')", a=trimmed(text, dialect)), dialect)


def _spellings(group: list[str]) -> Iterable[Node]:
    for key in map(level_key, group):
        yield exp.Literal.string(key)
        if re.fullmatch(r"0|-?[1-9][0-9]*", key):  # a code in a column of doubles
            yield exp.Literal.string(f"{key}.0")


def _points(value: Node, cuts: Cuts, points: list[int]) -> Node:
    cases = [(built(":a IS NULL", a=value), points[cuts.missing])]
    if cuts.groups is not None:
        cases += [(value.isin(*_spellings(group)), worth) for group, worth in zip(cuts.groups, points, strict=False)]
        return _case(cases, number(points[cuts.regular]))
    for forms, worth in zip(cuts.special_forms, points[cuts.regular : -1], strict=True):
        cases.append((value.isin(*map(number, forms)), worth))
    for edge, twin, worth in zip(cuts.edges, cuts.edge_twins, points, strict=False):
        under = ":a < :edge AND :a <> :twin" if twin < edge else ":a < :edge"
        cases.append((built(under, a=value, edge=number(edge), twin=number(twin)), worth))
    return _case(cases, number(points[cuts.regular - 1]))


def _case(cases: Iterable[tuple[Node, int | str]], otherwise: Node) -> Node:
    return exp.Case(ifs=[exp.If(this=when, true=exp.convert(then)) for when, then in cases], default=otherwise)


def _sum(terms: list[Node]) -> Node:
    return functools.reduce(lambda a, b: exp.Add(this=a, expression=b), terms)


def _probability(score: Node, card: Card) -> Node:
    scale = card.scale
    parts = {"base": scale.base, "slope": scale.slope, "odds": scale.odds}
    template = "1 / (1 + :odds * EXP((:base - :score) / :slope))"
    return built(template, score=as_double(score), **{name: number(value) for name, value in parts.items()})


def _band(score: Node, bands: dict[str, float]) -> Node:
    """A score under every band's lowest is in the lowest band."""
    *upper, lowest = sorted(bands, key=bands.__getitem__, reverse=True)
    cases = [(score >= number(bands[name]), name) for name in upper]
    return _case(cases, exp.Literal.string(lowest)) if cases else exp.Literal.string(lowest)
