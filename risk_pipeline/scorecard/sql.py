"""The card as one query."""

import functools

from sqlglot import exp

from risk_pipeline.core.scale import Scale
from risk_pipeline.core.types import level_key
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.names import fold
from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.card_file import CROSS
from risk_pipeline.scorecard.deployment import Deployment, spellings
from risk_pipeline.scorecard.expressions import (
    Node,
    as_double,
    as_text,
    built,
    call,
    case,
    exact_text,
    number,
    translated,
)
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.raw_values import read_number, read_text, trimmed
from risk_pipeline.scorecard.segmented_card import SegmentedCard
from risk_pipeline.scorecard.sql_decisions import decided
from risk_pipeline.scorecard.sql_reasons import SqlReasons, by_attribute
from risk_pipeline.scorecard.sql_steps import Step, lookup

DIALECTS = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgres",
    "mysql": "mysql",
    "hive": "hive",
}
SOURCE = "input_rows"
LONGEST_NAME = 63  # bytes, in PostgreSQL


def card_query(model: PointsModel, dialect: str, deployment: Deployment, table: str = SOURCE) -> str:
    """A query that gives the id, score, probability, band, points, decision and reasons of each row of `table`.

    Without an id it gives the columns that it read.
    """
    dialect, policy, ids, known = DIALECTS[dialect], deployment.policy, list(deployment.id_columns), deployment.known
    cuts, for_policy = model.cuts_by_column(), policy.reads if policy else []
    needed = [*model.columns, *for_policy]
    inputs = [name for name in deployment.inputs_for(needed) if name not in ids]
    whole, untested = [name for name in inputs if known.get(name) == "integer"], set[str]()

    def value(expression: str) -> Node:
        tree, functions = translated(expression, dialect, step.column, whole)
        untested.update(functions)
        return tree

    step = Step(exp.to_table(table), [*ids, *inputs], dialect, {})
    read = {
        name: _read(step.column(name), cuts.get(name), known.get(name), deployment.missing, dialect) for name in inputs
    }
    step = step.then("read", ids, read, once=True)
    for name, expression in deployment.derived_for(needed).items():
        step = step.then("derived", step.names, {name: value(expression)})
    keys = ids or inputs
    kept = list(dict.fromkeys([*keys, *(step.column(name).name for name in for_policy)]))
    step, scored = _scored(step, kept, model, deployment)

    results = {"score": step.column("_score"), "probability": _probability(step.column("_score"), model.scale)}
    results |= {"band": _band(step.column("_score"), deployment.bands)} if deployment.bands else {}
    results |= {name: step.column(f"_{name}") for name in scored if name != "score"}
    if policy:
        others = [name for name in step.names if fold(name) not in ("score", "probability") or name[0] == "_"]
        step = step.then("rated", others, {name: results[name].copy() for name in ("score", "probability")})
        results |= decided(policy, lambda when: built(":a <> 0", a=value(when)), step.column("_score"), model.scale)
    if deployment.version is not None:
        results["model_version"] = exp.convert(deployment.version)
    header = ["A scorecard: it scores each row of the table or view in its first FROM."]
    if untested:
        names = ", ".join(sorted(name if name.isidentifier() else "an operator" for name in untested))
        header.append(f"CHECK before use: {names} may not give exactly DuckDB's value here.")
    query = step.finished([key for key in keys if key.lower() not in results], results)
    return "".join(f"-- {line}\n" for line in header) + query + "\n"


def _scored(step: Step, kept: list[str], model: PointsModel, deployment: Deployment) -> tuple[Step, list[str]]:
    """A step that holds the cards' results, each under its name with a `_` before it; and those names."""
    everywhere = dict.fromkeys(name for card in model.cards.values() for name in _characteristics(card, deployment))
    points = {name: _points_name(name, at) for at, name in enumerate(everywhere, 1)}
    if isinstance(model, SegmentedCard):
        own = _prepared(step, model.column, model.cuts, deployment)
        step = step.then("prepared", step.names, {"_value": own}, once=True)
        step = step.then("placed", step.names, {"_bin": _bin(step.column("_value"), model.cuts)})
        step = step.then("segmented", step.names, {"_card": lookup("t._bin", model.homes.tolist(), "0")}, once=True)
    branches = []
    for at, (segment, card) in enumerate(model.cards.items()):
        last, score, own, reasons = _card_steps(
            step, kept, card, deployment, exp.var(f"t._card = {at}") if segment else None
        )
        results = {"score": score} | ({"segment": exp.Literal.string(segment)} if segment else {})
        results |= {title: own.get(name, number(0)) for name, title in points.items()} | reasons
        branches.append(last.select(kept, {f"_{name}": each for name, each in results.items()}))
    union = functools.reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), branches)
    return step.named("scored", union, [*kept, *(f"_{name}" for name in results)]), list(results)


def _characteristics(card: Card, deployment: Deployment) -> list[str]:
    return [each.name for each in card.reason_codes(deployment.reasons).characteristics]


def _card_steps(
    step: Step, kept: list[str], card: Card, deployment: Deployment, where: Node
) -> tuple[Step, Node, dict[str, Node], dict[str, Node]]:
    """One card's last step, and from it the score, each characteristic's points and the reasons."""
    codes, cuts = card.reason_codes(deployment.reasons), card.cuts_by_column()
    places = {name: at for at, name in enumerate(card.columns, 1)}
    values = {f"_value_{at}": _prepared(step, name, cuts[name], deployment) for name, at in places.items()}
    step = step.then("prepared", kept, values | {"_base": number(card.base_points)}, where, once=True)
    bins = {f"_bin_{at}": _bin(step.column(f"_value_{at}"), cuts[name]) for name, at in places.items()}
    step = step.then("binned", [*kept, "_base"], bins, once=True)
    reasons, bin_of = (
        SqlReasons(codes, deployment.reasons.count, step.dialect),
        {n: f"t._bin_{at}" for n, at in places.items()},
    )
    earned = {
        f"_points_{at}": by_attribute(each, bin_of, lambda line: line.points)
        for at, each in enumerate(codes.characteristics, 1)
    }
    step, texts = reasons.ranked(step.then("pointed", [*kept, "_base"], earned | reasons.candidates(bin_of), once=True))
    terms: dict[str, list[str]] = {}
    for characteristic, name in zip(codes.characteristics, earned, strict=True):
        terms.setdefault(characteristic.name, []).append(name)
    return step, _sum(["_base", *earned]), {name: _sum(each) for name, each in terms.items()}, texts


def _sum(names: list[str]) -> Node:
    return exp.var(" + ".join(f"t.{name}" for name in names))


def _points_name(characteristic: str, position: int) -> str:
    name = f"points_{characteristic.replace(CROSS, '_by_')}"
    return name if len(name.encode()) < LONGEST_NAME else f"points_{position}"


def _prepared(step: Step, name: str, cuts: Cuts, deployment: Deployment) -> Node:
    if cuts.groups is None:
        return _number(step.column(name), cuts, deployment.fills.get(name), step.dialect)
    return _key(step.column(name), cuts.groups, step.dialect)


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


def _bin(value: Node, cuts: Cuts) -> Node:
    """`Cuts.index` in SQL. Bins are numbered from 0, in the order of the printed card."""
    if cuts.groups is not None:
        cases = [(value.isin(*spellings(group)), at) for at, group in enumerate(cuts.groups)]
        return case([(value.is_(exp.null()), cuts.missing), *cases], cuts.regular)
    name = f"t.{value.name}"
    cases = [(exp.var(f"{name} IS NULL"), cuts.missing)]
    cases += [(value.isin(*map(number, forms)), at) for at, forms in enumerate(cuts.special_forms, cuts.regular)]
    for at, (edge, twin) in enumerate(zip(cuts.edges, cuts.edge_twins, strict=True)):
        under = f"{name} < {number(edge).name}" + f" AND {name} <> {number(twin).name}" * (twin < edge)
        cases.append((exp.var(under), at))
    return case(cases, cuts.regular - 1)


def _probability(score: Node, scale: Scale) -> Node:
    parts = {"base": scale.base, "slope": scale.slope, "odds": scale.odds}
    template = "1 / (1 + :odds * EXP((:base - :score) / :slope))"
    return built(template, score=as_double(score), **{name: number(value) for name, value in parts.items()})


def _band(score: Node, bands: dict[str, float]) -> Node:
    """A score under every band's lowest is in the lowest band."""
    *upper, lowest = sorted(bands, key=bands.__getitem__, reverse=True)
    cases = [(score >= number(bands[name]), name) for name in upper]
    return case(cases, lowest)
