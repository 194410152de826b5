"""What the history engine is asked for: features, with their names and meanings."""

from dataclasses import dataclass, field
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
}
UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second"}


@dataclass(frozen=True)
class Entity:
    name: str
    key: tuple[str, ...]

    @classmethod
    def of(cls, *columns: str) -> "Entity":
        return cls("_".join(columns), columns)


@dataclass(frozen=True)
class Feature:
    entity: Entity
    statistic: str
    window: timedelta | None  # None for no limit
    of: "str | Entity | Feature | None" = None  # a column, another entity's key, or another entity's feature
    looks_ahead: bool = False
    usual_in: timedelta | None = None  # a longer window, whose mean divides the statistic

    @property
    def reads_labels(self) -> bool:
        return self.statistic in OF_LABELS

    @property
    def name(self) -> str:
        of = self.of.name if isinstance(self.of, Entity | Feature) else self.of
        span = "table" if self.looks_ahead else format_duration(self.window) if self.window else "all"
        usual = self.usual_in and f"per_mean_{format_duration(self.usual_in)}"
        return "_".join(part for part in (self.entity.name, of, self.statistic, span, usual) if part)

    @property
    def inputs(self) -> tuple[str, ...]:
        match self.of:
            case Feature(inputs=further) | Entity(key=further):
                return tuple(dict.fromkeys(self.entity.key + further))
            case str(column):
                return tuple(dict.fromkeys((*self.entity.key, column)))
        return self.entity.key

    @property
    def origin(self) -> Origin:
        of_labels = self.reads_labels or (isinstance(self.of, Feature) and self.of.reads_labels)
        entity = self.entity.name.replace("_", " ")
        if isinstance(self.of, Feature):
            words = f"known bad rate of each {self.of.entity.name.replace('_', ' ')} that the {entity} met"
        else:
            of = self.of.name if isinstance(self.of, Entity) else self.of
            words = (OF_VALUES if of else OF_ROWS | OF_LABELS)[self.statistic].format(entity=entity, of=of)
        words = f"{words} {self._when}{', against the usual' * bool(self.usual_in)}"
        counts_bad = self.statistic in ("bad", "bad_rate") or isinstance(self.of, Feature)
        return Origin("label_history" if of_labels else "history", self.inputs, self.entity.name, words, counts_bad)

    @property
    def _when(self) -> str:
        if not self.window:
            return "in the whole table" if self.looks_ahead else "so far"
        span = format_duration(self.window)
        return f"in {span[:-1]} {UNITS[span[-1]]}{'s' * (span[:-1] != '1')}"


@dataclass(frozen=True)
class Plan:
    features: list[Feature] = field(default_factory=list)
    delay: timedelta = timedelta(0)  # label windows begin this much earlier
    prior: float = 0.0
    smoothing: float = 1.0

    @cached_property
    def origins(self) -> dict[str, Origin]:
        return {feature.name: feature.origin for feature in self.features}

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(column for feature in self.features for column in feature.inputs))

    @property
    def links(self) -> set[tuple[tuple[str, ...], tuple[str, ...]]]:
        """Each key that summarises a feature of another key, with that other."""
        return {(f.entity.key, f.of.entity.key) for f in self.features if isinstance(f.of, Feature)}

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
