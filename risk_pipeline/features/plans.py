"""What the history engine is asked for: features, with their names and meanings."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from risk_pipeline.core.sample import Origin
from risk_pipeline.workflow.values import format_duration

OF_ROWS = {
    "count": "rows of the {entity}",
    "since": "days since the previous row of the {entity}",
    "age": "days since the first row of the {entity}",
    "frequency": "share of rows with this {entity}",
}
OF_LABELS = {
    "known": "rows of the {entity} with a known label",
    "bad": "known bad rows of the {entity}",
    "bad_rate": "known bad rate of the {entity}",
    "since_bad": "days since the last known bad row of the {entity}",
    "since_good": "days since the last known good row of the {entity}",
}
OF_VALUES = {
    "count": "rows of the {entity} that have {of}",
    "sum": "total {of} of the {entity}",
    "mean": "mean {of} of the {entity}",
    "deviation": "spread in {of} of the {entity}",
    "min": "lowest {of} of the {entity}",
    "max": "highest {of} of the {entity}",
    "distinct": "different values of {of} for the {entity}",
    "last": "previous {of} of the {entity}",
    "change": "change in {of} since the previous row of the {entity}",
    "excess": "{of} less its usual value for the {entity}",
    "ratio": "{of} as a multiple of its usual value for the {entity}",
    "trend": "daily trend in {of} of the {entity}",
}
OF_PARTNERS = {"bad_rate": "known bad rate of", "age": "mean age in days of", "count": "mean number of rows of"}
TIMELESS = ("since", "age", "since_bad", "since_good", "last", "change")  # without a window, "so far" adds nothing
UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second"}


@dataclass(frozen=True)
class Entity:
    name: str
    key: tuple[str, ...]
    words: str = field(default="", compare=False)  # where its name alone would not read well

    @classmethod
    def of(cls, *columns: str) -> "Entity":
        return cls("_".join(columns), columns)

    def __str__(self) -> str:
        return self.words or self.name.replace("_", " ")


@dataclass(frozen=True)
class Condition:
    """Which rows count. Stored rows hold its truth in `column`."""

    name: str
    sql: str

    @property
    def column(self) -> str:
        return f"_where_{self.name}"


@dataclass(frozen=True)
class Feature:
    entity: Entity
    statistic: str
    window: timedelta | None  # None for no limit
    of: "str | Entity | Feature | None" = None  # a column, another entity's key, or another entity's feature
    looks_ahead: bool = False
    usual_in: timedelta | None = None  # a longer window, whose mean divides the statistic
    role: Entity | None = None  # it looks at the rows whose key for this entity is the row's key for `entity`
    where: Condition | None = None

    @property
    def reads_labels(self) -> bool:
        return self.statistic in OF_LABELS

    @property
    def past_key(self) -> tuple[str, ...]:
        """The columns in which earlier rows must hold the row's key."""
        return (self.role or self.entity).key

    @property
    def scope(self) -> tuple[tuple[str, ...], tuple[str, ...], Condition | None]:
        """Equal for features that look at the same rows."""
        return self.entity.key, self.past_key, self.where

    @property
    def _is_reversed(self) -> bool:
        return self.role is not None and set(self.role.key) == set(self.entity.key)

    @cached_property
    def name(self) -> str:
        of = self.of.name if isinstance(self.of, Entity | Feature) else self.of
        span = "table" if self.looks_ahead else format_duration(self.window) if self.window else "all"
        usual = self.usual_in and f"per_mean_{format_duration(self.usual_in)}"
        role, where = (
            "reversed" if self._is_reversed else self.role and f"as_{self.role.name}",
            self.where and self.where.name,
        )
        return "_".join(part for part in (self.entity.name, role, where, of, self.statistic, span, usual) if part)

    @property
    def inputs(self) -> tuple[str, ...]:
        further = self.of.inputs if isinstance(self.of, Feature) else getattr(self.of, "key", [self.of])
        columns = (*self.entity.key, *self.past_key, *further, self.where.column if self.where else None)
        return tuple(dict.fromkeys(filter(None, columns)))

    @property
    def origin(self) -> Origin:
        inner = self.of if isinstance(self.of, Feature) else self
        entity = f"{self.entity} (in the role of {self.role})" if self.role else str(self.entity)
        entity = "same pair in the other direction" if self._is_reversed else entity
        of = self.of.name if isinstance(self.of, Entity) else self.of if isinstance(self.of, str) else ""
        if inner is self:
            words = (OF_VALUES if of else OF_ROWS | OF_LABELS)[self.statistic].format(entity=entity, of=of)
        else:
            of, partner = inner.entity.name, "partner" if self.role else inner.entity
            words = f"{OF_PARTNERS[inner.statistic]} each {partner} that the {entity} met"
        if self.window or self.statistic not in TIMELESS:
            words += f" {'in the whole table' if self.looks_ahead else in_window(self.window)}"
        words += ", against the usual" * bool(self.usual_in) + (f", where {self.where.sql}" if self.where else "")
        return Origin(
            "label_history" if inner.reads_labels else "history",
            self.inputs,
            self.entity.name,
            words,
            raises_risk=inner.statistic in ("bad", "bad_rate"),
            statistic=self._phrase,
            of=of,
            window=format_duration(self.window) if self.window else "",
        )

    @property
    def _phrase(self) -> str:
        """The key of the sentence that words a reason, or nothing where `words` must serve."""
        if self.role or self.where or self.looks_ahead or self.statistic == "trend":
            return ""
        if isinstance(self.of, Feature):
            return "linked_bad_rate" * (self.of.statistic == "bad_rate")
        if self.usual_in:
            return f"{self.statistic}_per_mean"
        return "count_of" if self.statistic == "count" and self.of else self.statistic


def in_window(window: timedelta | None) -> str:
    if not window:
        return "so far"
    span = format_duration(window)
    return f"in {span[:-1]} {UNITS[span[-1]]}{'s' * (span[:-1] != '1')}"


@dataclass(frozen=True)
class Formula:
    """A SQL expression over history features and the row's columns."""

    name: str
    sql: str
    features: tuple[Feature, ...]
    columns: tuple[str, ...] = ()
    words: str = ""

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(name for each in self.features for name in each.inputs), *self.columns]))

    @property
    def origin(self) -> Origin:
        if not self.features:
            return Origin("derived", self.inputs, words=self.words)
        of_labels = any(each.origin.kind == "label_history" for each in self.features)
        return Origin(
            "label_history" if of_labels else "history", self.inputs, self.features[0].entity.name, self.words
        )


@dataclass(frozen=True)
class Plan:
    features: list[Feature] = field(default_factory=list)
    delay: timedelta = timedelta(0)  # label windows begin this much earlier
    prior: float = 0.0
    smoothing: float = 1.0
    formulas: list[Formula] = field(default_factory=list)  # their features are among `features`

    def of(self, wanted: Iterable[Feature | Formula]) -> "Plan":
        """A plan for just these."""
        wanted = list(wanted)
        features = (f for each in wanted for f in (each.features if isinstance(each, Formula) else [each]))
        formulas = [each for each in wanted if isinstance(each, Formula)]
        return replace(self, features=list(dict.fromkeys(features)), formulas=formulas)

    @cached_property
    def by_name(self) -> dict[str, Feature | Formula]:
        return {each.name: each for each in self.features} | {each.name: each for each in self.formulas}

    @cached_property
    def origins(self) -> dict[str, Origin]:
        return {name: each.origin for name, each in self.by_name.items()}

    @property
    def reads(self) -> list[str]:
        """The columns that are read of earlier rows."""
        return list(dict.fromkeys(column for feature in self.features for column in feature.inputs))

    @property
    def reads_labels(self) -> bool:
        return any((each.of if isinstance(each.of, Feature) else each).reads_labels for each in self.features)

    @property
    def looks_ahead(self) -> bool:
        return any(feature.looks_ahead for feature in self.features)

    @property
    def reach(self) -> timedelta | None:
        """How far back any feature looks, or None if one has no limit."""
        reaches = [self.reach_of(feature) for feature in self.features]
        return None if None in reaches else max(filter(None, reaches), default=timedelta(0))

    def reach_of(self, feature: Feature) -> timedelta | None:
        further = self.reach_of(feature.of) if isinstance(feature.of, Feature) else timedelta(0)
        if feature.window is None or further is None:
            return None
        return (feature.usual_in or feature.window) + further + self.delay * feature.reads_labels
