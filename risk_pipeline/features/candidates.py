"""The features that a search may try. They follow from the workflow and the columns' kinds; no value is looked at."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from itertools import permutations, product

from risk_pipeline.features.child_summaries import is_level
from risk_pipeline.features.planning import pair_of, role_pairs
from risk_pipeline.features.plans import Entity, Feature, Formula, Plan, in_window
from risk_pipeline.workflow.schema import Workflow

Candidate = Feature | Formula


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def ratio(top: Feature | str, bottom: Feature | str, name: str = "", words: str = "") -> Formula:
    names = [each if isinstance(each, str) else each.name for each in (top, bottom)]
    features = tuple(each for each in (top, bottom) if isinstance(each, Feature))
    columns = tuple(each for each in (top, bottom) if isinstance(each, str))
    return Formula(name or "_per_".join(names), " / ".join(map(quoted, names)), features, columns, words)


class Candidates:
    """`kinds` has the columns that models may see, and `taken` the names that are in use."""

    def __init__(
        self,
        workflow: Workflow,
        plan: Plan,
        kinds: Mapping[str, str],
        barred: set[str],
        taken: set[str],
        words: dict[str, str],
    ) -> None:
        search = workflow.history.search
        self.workflow, self.plan, self.kinds, self.taken, self.words = (
            workflow,
            plan,
            kinds if search else {},
            taken,
            words,
        )
        self.windows = sorted(search.over, key=lambda window: window or timedelta.max) if search else []
        self.has_history = bool(search and workflow.time)
        named = (Entity(name, tuple(key)) for name, key in workflow.entities.items() if self.has_history)
        self.entities = [entity for entity in named if barred.isdisjoint(entity.key)]
        self.amount = workflow.amount if workflow.amount in kinds else None
        self.with_labels = bool(workflow.history.label_windows)

    @property
    def reads(self) -> list[str]:
        """The columns that they may read of earlier rows."""
        keys = [column for entity in self.entities for column in entity.key]
        return [*keys, *(name for name in self.kinds if name not in self.words)] if self.has_history else []

    @property
    def reach(self) -> timedelta | None:
        if not self.has_history:
            return timedelta(0)
        return self.windows[-1] and 2 * self.windows[-1] + self.plan.delay  # twice, for the history of partners

    @cached_property
    def by_name(self) -> dict[str, Candidate]:
        found: dict[str, Candidate] = {}
        for column in [None, *self.kinds]:
            for each in (*self._of_values(column), *self._of_levels(column)) if column else self._of_entities():
                if each.name not in self.taken and each.name not in self.kinds:
                    found.setdefault(each.name, each)
        return found

    def names(self, measures: Iterable[str], codes: Iterable[str]) -> list[str]:
        """Those of the entities, and those that use these columns as measures or as codes."""
        asked = [self._of_entities(), *map(self._of_values, measures), *map(self._of_levels, codes)]
        found = {each.name: 0 for some in asked for each in some if self.by_name.get(each.name) == each}
        return [name for name in found if name not in self.workflow.ignore]

    def _of_entities(self) -> Iterator[Candidate]:
        for entity in self.entities:
            yield from self._activity(entity)
        for entity, other in permutations(self.entities, 2):
            if not set(other.key) <= set(entity.key):
                yield from (Feature(entity, "distinct", window, other) for window in self.windows)
            if set(other.key).isdisjoint(entity.key):
                yield from self._of_partners(entity, other)
                yield from self._of_pair(entity, other, first=self.entities.index(entity) < self.entities.index(other))
        for entity, other in role_pairs(self.workflow):
            if entity in self.entities and other in self.entities:
                yield from self._in_role(entity, other)
        for entity, other in role_pairs(self.workflow)[::2]:
            if entity in self.entities and other in self.entities:
                yield from self._activity(pair_of(entity, other), pair_of(other, entity), self.windows[-1:])

    def _activity(
        self, entity: Entity, role: Entity | None = None, windows: list[timedelta | None] | None = None
    ) -> Iterator[Feature]:
        """How often, how lately, for how much and how badly."""
        windows, longest = windows or self.windows, self.windows[-1]
        yield from (Feature(entity, "count", window, role=role) for window in windows)
        yield from (Feature(entity, statistic, longest, role=role) for statistic in ("since", "age"))
        if self.amount:
            for statistic, window in product(("sum", "mean", "max", "ratio"), windows):
                yield Feature(entity, statistic, window, self.amount, role=role)
            for statistic in ("deviation", "min", "last", "change"):
                yield Feature(entity, statistic, longest, self.amount, role=role)
        if self.with_labels:
            for window in (window for window in windows if not window or window >= timedelta(days=1)):
                yield Feature(entity, "bad_rate", window, role=role)
            for statistic in ("known", "bad", "since_bad", "since_good"):
                yield Feature(entity, statistic, longest, role=role)

    def _of_partners(self, entity: Entity, other: Entity, role: Entity | None = None) -> Iterator[Feature]:
        """What the entity's partners were like when it met them: new, busy or known to be bad."""
        for statistic in ("age", "count", *["bad_rate"] * self.with_labels):
            for window in self.windows[-3::2] or self.windows[-1:]:
                yield Feature(entity, "mean", window, Feature(other, statistic, self.windows[-1]), role=role)

    def _of_pair(self, entity: Entity, other: Entity, first: bool = True) -> Iterator[Candidate]:
        """A count of 1 is a first meeting."""
        pair, longest = pair_of(entity, other), self.windows[-1]
        count = Feature(pair if first else pair_of(other, entity), "count", longest)
        words = f"share of the rows of the {entity} that have this {other} {in_window(longest)}"
        share = count.name.replace(count.entity.name + "_count", f"{pair.name}_share")
        yield ratio(count, Feature(entity, "count", longest), share, words)
        if first:
            yield from (count, Feature(pair, "since", longest))
            yield from (Feature(pair, "count", window) for window in self.windows[1:2])
            yield from [Feature(pair, "ratio", longest, self.amount)] if self.amount else ()
            yield from [Feature(pair, "bad_rate", longest)] if self.with_labels else ()

    def _in_role(self, entity: Entity, other: Entity) -> Iterator[Candidate]:
        yield from self._activity(entity, other)
        yield from self._of_partners(entity, entity, other)
        yield from (Feature(entity, "distinct", window, entity, role=other) for window in self.windows[-2:])
        for window in self.windows[-3:]:  # what flows through
            for statistic, of in [("count", None), *([("sum", self.amount)] if self.amount else [])]:
                own = Feature(entity, statistic, window, of)
                words = f"{own.origin.words}, divided by the same in the role of {other}"
                yield ratio(
                    own, Feature(entity, statistic, window, of, role=other), f"{own.name}_per_{other.name}", words
                )

    def _of_values(self, column: str) -> Iterator[Candidate]:
        """Each entity's running mean of a measure, and how far the row is from it."""
        if self.kinds[column] not in ("integer", "number"):
            return
        if self.amount and column != self.amount and column not in self.words:
            yield ratio(self.amount, column, words=f"{self.amount} as a multiple of {column}")
        for summary, words in self.words.items() if column not in self.words else ():
            if self.kinds.get(summary) in ("integer", "number") and is_level(words):
                yield ratio(summary, column, words=f"{words}, as a multiple of {column}")
        for entity in self.entities if column not in self.words else ():
            if column not in entity.key:
                for statistic in ("mean", "deviation", "excess", "change"):
                    yield Feature(entity, statistic, self.windows[-1], column)
                yield from (Feature(entity, "mean", window, column) for window in self.windows[1:2])

    def _of_levels(self, column: str) -> Iterator[Candidate]:
        """A code's own history, and its history with each entity."""
        if not self.has_history or self.kinds[column] == "time" or column in self.words:
            return
        code, longest = Entity.of(column), self.windows[-1]
        if all(entity.key != code.key for entity in self.entities):
            yield from [Feature(code, "ratio", longest, self.amount)] if self.amount else ()
            yield from (Feature(code, "bad_rate", window) for window in self.windows[-2:] if self.with_labels)
            yield from (Feature(code, "count", window) for window in self.windows[:2])
            for entity in (entity for entity in self.entities if column not in entity.key):
                yield from (Feature(entity, "distinct", window, column) for window in [*self.windows[1:2], longest])
                yield from self._of_pair(entity, code)
