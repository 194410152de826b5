"""A query as a chain of common table expressions."""

from dataclasses import dataclass, replace

from sqlglot import exp

from risk_pipeline.names import fold
from risk_pipeline.scorecard.expressions import Node

# These engines copy a step's expressions into each later use, which multiplies the work. A limit stops that.
COPYING = ("sqlite", "postgres", "mysql")
NO_LIMIT = 2**63 - 1


@dataclass(frozen=True)
class Step:
    """The latest step of a chain. Chains may branch, and all their steps are gathered in `done`."""

    source: Node
    names: list[str]
    dialect: str
    done: dict[str, Node]

    def column(self, name: str) -> Node:
        # Qualified, since SQLite takes an unknown name in double quotes for text.
        spelled = name if name in self.names else next(each for each in self.names if fold(each) == fold(name))
        return exp.column(exp.to_identifier(spelled, quoted=True), table="t")

    def select(self, kept: list[str], new: dict[str, Node], where: Node = None) -> Node:
        named = (exp.Alias(this=value, alias=exp.to_identifier(name, quoted=True)) for name, value in new.items())
        query = exp.Select(expressions=[*map(self.column, kept), *named])
        return query.from_(exp.alias_(self.source, "t", table=True), copy=False).where(where, copy=False)

    def then(self, title: str, kept: list[str], new: dict[str, Node], where: Node = None, once: bool = False) -> "Step":
        """The next step. With `once`, its values are computed once, however often later steps use them."""
        query = self.select(kept, new, where)
        if once and self.dialect in COPYING:
            query = query.limit(NO_LIMIT, copy=False).offset(0, copy=False)
        return self.named(title, query, [*kept, *new])

    def named(self, title: str, query: Node, names: list[str]) -> "Step":
        name = f"{title}_{len(self.done) + 1}"
        self.done[name] = query
        return replace(self, source=exp.to_table(name), names=names)

    def finished(self, kept: list[str], new: dict[str, Node]) -> str:
        query = self.select(kept, new)
        for name, step in self.done.items():
            query = query.with_(name, as_=step, copy=False)
        return query.sql(self.dialect, pretty=True, copy=False)


def lookup(key: str, values: list[int] | list[str], otherwise: str = "") -> Node:
    """The value at the position `key`, on one line. Arguments are SQL already. Empty and zero values are left out."""
    cases = " ".join(f"WHEN {at} THEN {value}" for at, value in enumerate(values) if value)
    return exp.var(f"CASE {key} {cases}{otherwise and ' ELSE '}{otherwise} END" if cases else otherwise)
