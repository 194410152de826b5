"""A PMML card's fields: its inputs, the derived columns that PMML can compute, and the values that bins test."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import sqlglot
from sqlglot import exp

from risk_pipeline.inputs.cells import GAPS_AMONG_NUMBERS
from risk_pipeline.names import fold
from risk_pipeline.scorecard.deployment import Deployment, names_in
from risk_pipeline.scorecard.expressions import Node
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scorecard.raw_values import missing_words

__all__ = ["Element", "Fields", "apply", "constant", "element", "field", "if_stated"]
FUNCTIONS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Abs: "abs", exp.Floor: "floor", exp.Ceil: "ceil"}
COMPARISONS = {
    exp.EQ: "equal",
    exp.NEQ: "notEqual",
    exp.GT: "greaterThan",
    exp.GTE: "greaterOrEqual",
    exp.LT: "lessThan",
    exp.LTE: "lessOrEqual",
}
TARGET = "sum_of_points"
TRIMMED = r"^[\s\u00a0\u3000]*([\s\S]*?)[\s\u00a0\u3000]*$"
NUMBER, TEXT = {"optype": "continuous", "dataType": "double"}, {"optype": "categorical", "dataType": "string"}


def element(tag: str, *children: Element, **attributes: Any) -> Element:
    made = Element(tag, {name: str(value) for name, value in attributes.items()})
    made.extend(children)
    return made


def apply(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)


def field(name: str) -> Element:
    return element("FieldRef", field=name)


def constant(value: float | str) -> Element:
    made = element("Constant", dataType="string" if isinstance(value, str) else "double")
    made.text = str(value)
    return made


class Fields:
    """`ready` names, for each of the card's columns, the field that its bins test."""

    def __init__(self, model: PointsModel, deployment: Deployment) -> None:
        self._cuts, self._missing = model.cuts_by_column(), deployment.missing
        texts = {fold(name) for name, cuts in self._cuts.items() if cuts.groups is not None}
        texts |= {fold(name) for name, kind in deployment.known.items() if kind not in ("integer", "number")}
        needed = deployment.derived_for(model.columns)
        possible = {
            name: sql
            for name, sql in needed.items()
            if not texts & set(map(fold, [name, *names_in(sql)])) and _Translator("", field).translated(sql)
        }
        deployment = replace(deployment, derive=possible)
        self._inputs, computed = deployment.inputs_for(model.columns), deployment.derived_for(model.columns)
        spelled = {fold(name): name for name in [*self._inputs, *computed]}
        self.description = "A scorecard."
        if supplied := [name for name in needed if fold(name) in map(fold, self._inputs)]:
            self.description += (
                f" These derived columns are inputs, as PMML cannot compute them: {', '.join(supplied)}."
            )

        self.derived: list[Element] = []
        for name, sql in computed.items():
            self.derived += _Translator(name, lambda used: field(spelled[fold(used)])).translated(sql)
        self.ready = {name: self.unused(f"{name} (as binned)") for name in model.columns}
        for name, ready in self.ready.items():
            value = field(spelled[fold(name)])
            if self._cuts[name].groups is None:
                value = if_stated([value], _where(apply("lessThan", apply("abs", value), constant(1e308)), value))
                value = _coalesce(value, constant(deployment.fills[name])) if name in deployment.fills else value
            else:
                key = apply("lowercase", apply("replace", value, constant(TRIMMED), constant("$1")))
                value = if_stated([value], _where(apply("greaterThan", apply("stringLength", key), constant(0)), key))
            self.derived.append(element("DerivedField", value, name=ready, **self._kind(name)))

    def unused(self, name: str) -> str:
        """PMML has one set of names for inputs and outputs."""
        return f"card_{name}" if name in self._inputs or name in self._cuts else name

    def dictionary(self) -> Element:
        fields = []
        for name in self._inputs:
            levels = [level for group in getattr(self._cuts.get(name), "groups", None) or [] for level in group]
            words = missing_words(name, levels, self._missing) | (
                GAPS_AMONG_NUMBERS if self._kind(name) is NUMBER else set()
            )
            gaps = (element("Value", value=word, property="missing") for word in sorted(words))
            fields.append(element("DataField", *gaps, name=name, **self._kind(name)))
        return element("DataDictionary", *fields, element("DataField", name=TARGET, **NUMBER))

    def schema(self) -> Element:
        target = element("MiningField", name=TARGET, usageType="target")
        return element("MiningSchema", target, *(element("MiningField", name=name) for name in self._inputs))

    def _kind(self, name: str) -> dict[str, str]:
        return TEXT if name in self._cuts and self._cuts[name].groups is not None else NUMBER


def _where(condition: Element, value: Element) -> Element:
    """The value, and elsewhere a missing one."""
    return apply("if", condition, value)


def _coalesce(value: Element, otherwise: Element) -> Element:
    return apply("if", apply("isMissing", value), otherwise, value)


def if_stated(arguments: list[Element], value: Element) -> Element:
    """The value, if no argument is missing. Evaluators may otherwise fail."""
    for each in arguments:
        value = value if each.tag == "Constant" else _where(apply("isNotMissing", each), value)
    return value


class _Translator:
    """Arithmetic, comparisons and CASE over numbers, with DuckDB's missing values. A condition is 1, 0 or missing."""

    def __init__(self, name: str, column: Callable[[str], Element]) -> None:
        self.name, self.column, self.fields = name, column, list[Element]()

    def translated(self, sql: str) -> list[Element]:
        """A derived field for each step, the last under `name`. There are none if PMML cannot compute it."""
        try:
            last = self._value(sqlglot.parse_one(sql, "duckdb"))
        except NotImplementedError:
            return []
        return [*self.fields, element("DerivedField", last, name=self.name, **NUMBER)]

    def _argument(self, node: Node) -> Element:
        """A step gets a name, since it is used both in a test for a missing value and in the result."""
        if (value := self._value(node)).tag != "Apply":
            return value
        self.fields.append(element("DerivedField", value, name=f"{self.name} (step {len(self.fields) + 1})", **NUMBER))
        return field(self.fields[-1].attrib["name"])

    def _value(self, node: Node) -> Element:
        zero, one = constant(0), constant(1)
        match node := node.unnest():
            case exp.Column():
                return self.column(node.name)
            case exp.Literal() if node.is_number:
                return constant(float(node.name))
            case exp.Is() if isinstance(node.expression, exp.Null):
                test = "isNotMissing" if node.args.get("negate") else "isMissing"
                return apply("if", apply(test, self._argument(node.this)), one, zero)
            case exp.Case() if not node.this:
                return self._chosen(node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._chosen([node], node.args.get("false"))
        arguments = [self._argument(each) for each in node.iter_expressions()]
        match node, arguments:
            case exp.Coalesce(), [first, *others]:
                return functools.reduce(_coalesce, others, first)
            case exp.Nullif(), [first, second]:
                differs = _where(apply("notEqual", first, second), first)
                return if_stated([first], apply("if", apply("isMissing", second), first, differs))
            case exp.Neg(), [only]:
                value = apply("-", zero, only)
            case exp.Not(), [only]:
                value = apply("if", apply("equal", only, zero), one, zero)
            case exp.Div(), [first, second]:
                value = _where(apply("notEqual", second, zero), apply("/", first, second))
            case exp.Ln() | exp.Sqrt(), [only]:
                value = _where(
                    apply("greaterThan" if node.key == "ln" else "greaterOrEqual", only, zero), apply(node.key, only)
                )
            case _ if type(node) in COMPARISONS:
                value = apply("if", apply(COMPARISONS[type(node)], *arguments), one, zero)
            case _ if type(node) in FUNCTIONS:
                value = apply(FUNCTIONS[type(node)], *arguments)
            case _:
                raise NotImplementedError
        return if_stated(arguments, value)

    def _chosen(self, branches: list[Node], otherwise: Node) -> Element:
        rest = (
            [self._chosen(branches[1:], otherwise)] if branches[1:] else [self._value(otherwise)] if otherwise else []
        )
        holds = apply("notEqual", _coalesce(self._argument(branches[0].this), constant(0)), constant(0))
        return apply("if", holds, self._value(branches[0].args["true"]), *rest)
