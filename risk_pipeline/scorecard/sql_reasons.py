"""A card's points and reasons in SQL, from each value's bin.

A reason is one number, so that the greatest is the first. Its leading digits are the points lost, the middle ones
put earlier columns first in a tie, and the last ones tell its text.
"""

from collections.abc import Callable

from sqlglot import Dialect, exp

from risk_pipeline.scorecard.expressions import Node
from risk_pipeline.scorecard.reason_codes import Attribute, Characteristic, ReasonCodes
from risk_pipeline.scorecard.sql_steps import Step, lookup

MOST_ARGUMENTS = 100  # of a function, in SQLite


def by_attribute(characteristic: Characteristic, bins: dict[str, str], value: Callable[[Attribute], int]) -> Node:
    """The value of a row's attribute. `bins` holds the SQL for each column's bin."""
    if characteristic.name in bins:
        return lookup(bins[characteristic.name], [value(each) for each in characteristic.attributes], "0")
    cases = [
        "WHEN " + " AND ".join(f"{bins[name]} IN ({', '.join(map(str, at))})" for name, at in each.when.items())
        + f" THEN {value(each)}"
        for each in characteristic.attributes
        if each.when
    ]  # fmt: skip
    return exp.var(f"CASE {' '.join(cases)} ELSE 0 END")


class SqlReasons:
    def __init__(self, codes: ReasonCodes, count: int, dialect: str) -> None:
        self.codes, self.count, self.dialect = codes, count, dialect
        self.names = [f"_reason_{at}" for at in range(1, len(codes.characteristics) + 1) if count]
        self.place = 10 ** len(str(len(codes.labels)))
        write = Dialect.get_or_raise(dialect).generator().sql
        self.literals = {
            part: [write(exp.Literal.string(label[at])) for label in codes.labels]
            for at, part in enumerate(("code", "reason"))
        }
        self.point = self.place * 10 ** len(str(len(self.names)))

    def candidates(self, bins: dict[str, str]) -> dict[str, Node]:
        """Each characteristic's reason, or 0."""

        def numbered(rank: int) -> Callable[[Attribute], int]:
            return lambda each: each.loss and each.loss * self.point + rank * self.place + each.label + 1

        pairs = enumerate(zip(self.names, self.codes.characteristics, strict=False))
        return {name: by_attribute(each, bins, numbered(len(self.names) - at)) for at, (name, each) in pairs}

    def ranked(self, step: Step) -> tuple[Step, dict[str, Node]]:
        """The steps that rank the candidates, and then the columns `reason_1`, ... and `code_1`, ...."""
        others = [name for name in step.names if name not in self.names]
        if self.count and any(self.codes.alike):
            step = step.then(
                "grouped",
                others,
                dict(zip(self.names, map(self._summed, range(len(self.names))), strict=True)),
                once=True,
            )
        for rank in range(1, self.count + 1):
            left = [f"t.{name}" for name in self.names]
            left = (
                left if rank == 1 else [f"CASE WHEN {each} < t._top_{rank - 1} THEN {each} ELSE 0 END" for each in left]
            )
            step = step.then("ranked", step.names, {f"_top_{rank}": exp.var(self._greatest(left))}, once=True)
        ranks = range(1, self.count + 1)
        return step, {f"{part}_{rank}": self._text(rank, part) for part in ("reason", "code") for rank in ranks}

    def _summed(self, at: int) -> Node:
        """The first candidate with a text takes the points of all that have it."""
        own, alike = f"t.{self.names[at]}", {other: f"t.{self.names[other]}" for other in self.codes.alike[at]}
        same = {other: f"{name} % {self.place} = {own} % {self.place}" for other, name in alike.items()}
        later = (
            f"CASE WHEN {same[o]} THEN {name} - {name} % {self.point} ELSE 0 END" for o, name in alike.items() if o > at
        )
        total, earlier = " + ".join([own, *later]), " OR ".join(same[other] for other in alike if other < at)
        return exp.var(f"CASE WHEN {earlier} THEN 0 ELSE {total} END" if earlier else total)

    def _greatest(self, values: list[str]) -> str:
        rest = self._greatest(values[MOST_ARGUMENTS:]) if len(values) > MOST_ARGUMENTS else "0"
        function = "MAX" if self.dialect == "sqlite" else "GREATEST"
        return f"{function}({', '.join([*values[:MOST_ARGUMENTS], rest])})" if values else "0"

    def _text(self, rank: int, part: str) -> Node:
        nothing = "" if self.codes.labels else exp.cast(exp.null(), "text").sql(self.dialect)
        return lookup(f"t._top_{rank} % {self.place}", ["", *self.literals[part]], nothing)
