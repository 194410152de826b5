"""From a workflow's `entities` and `history` sections to the list of features."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import combinations, product

from risk_pipeline.errors import UserError
from risk_pipeline.features.plans import Condition, Entity, Feature, Formula, Plan
from risk_pipeline.names import fold, suggestion
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.features import Aggregate

OF_WHOLE_TABLE = {"count", "sum", "mean", "deviation", "min", "max", "distinct", "excess", "ratio"}


def plan(workflow: Workflow, columns: Mapping[str, str]) -> Plan:
    """`columns` gives the kind of each column that automatic features may see. No value is looked at."""
    if not workflow.time:
        return Plan()
    history = workflow.history
    automatic = (*_automatic(workflow, columns), *_roles(workflow, columns)) if history.automatic else ()
    by_name: dict[str, Feature] = {}
    for feature in (*automatic, *_aggregates(workflow), *_links(workflow), *_frequencies(workflow)):
        if feature.name in columns or by_name.setdefault(feature.name, feature) != feature:
            raise UserError(f"Two columns would be named '{feature.name}'. Rename '{feature.entity.name}'.")
    return Plan(list(by_name.values()), workflow.label.delay, history.prior, history.smoothing)


def with_formulas(plan: Plan, workflow: Workflow, columns: list[str]) -> Plan:
    """The plan with `history.derive`. `columns` are those of the rows."""
    formulas = []
    for name, sql in workflow.history.derive.items():
        from risk_pipeline.features.derive import columns_read  # DuckDB is imported only where there are expressions

        key, features = f"history.derive.{name}", {feature.name: feature for feature in plan.features}
        if fold(name) in map(fold, [*columns, *features]):
            raise UserError(f"{key}: there is already a column or feature of this name. Choose another.")
        read = columns_read(sql, key, [*columns, *features]).values()
        own = tuple(each for each in read if each not in features)
        formulas.append(Formula(name, sql, tuple(features[each] for each in read if each in features), own))
    return replace(plan, formulas=formulas)


def conditions(workflow: Workflow) -> list[Condition]:
    found = dict.fromkeys(filter(None, map(_condition, workflow.history.aggregates)))
    for one, other in combinations(found, 2):
        if one.name == other.name:
            raise UserError(f"history.aggregates: two conditions are called '{one.name}'. Give each its own `name`.")
    return list(found)


def _condition(aggregate: Aggregate) -> Condition | None:
    return Condition(aggregate.condition_name, aggregate.where) if aggregate.where else None


def role_pairs(workflow: Workflow) -> list[tuple[Entity, Entity]]:
    """Each pair of roles, followed by its reverse."""
    pairs = [(_entity(workflow, one), _entity(workflow, other)) for one, other in workflow.history.roles]
    return [each for one, other in pairs for each in ((one, other), (other, one))]


def pair_of(entity: Entity, other: Entity) -> Entity:
    return Entity(f"{entity.name}_and_{other.name}", (*entity.key, *other.key), f"{entity} with this {other}")


def _roles(workflow: Workflow, columns: Mapping[str, str]) -> Iterator[Feature]:
    windows, pairs = sorted(workflow.history.windows), role_pairs(workflow)
    for entity, other in pairs:
        yield from (Feature(entity, "count", window, role=other) for window in windows)
        yield Feature(entity, "since", windows[-1], role=other)
        if workflow.amount in columns:
            yield from (Feature(entity, each, windows[-1], workflow.amount, role=other) for each in ("sum", "ratio"))
        for window in sorted(workflow.history.label_windows)[-1:]:
            yield Feature(entity, "bad_rate", window, role=other)
    for entity, other in pairs[::2]:
        for role in (None, pair_of(other, entity)):
            yield Feature(pair_of(entity, other), "count", windows[-1], role=role)


def _entity(workflow: Workflow, name: str) -> Entity:
    if name not in workflow.entities:
        raise UserError(f"history: there is no entity '{name}'. {suggestion(name, workflow.entities)}")
    return Entity(name, tuple(workflow.entities[name]))


def _automatic(workflow: Workflow, columns: Mapping[str, str]) -> Iterator[Feature]:
    ahead, label_windows = workflow.history.whole_table, sorted(workflow.history.label_windows)
    windows: list[timedelta | None] = [None] if ahead else [*sorted(workflow.history.windows)]
    for name in workflow.entities:
        entity = _entity(workflow, name)
        yield from (Feature(entity, "count", window, None, ahead) for window in windows)
        if not ahead:
            yield Feature(entity, "since", windows[-1])
        if workflow.amount in columns:
            for statistic in ("mean", "deviation", "ratio"):
                yield Feature(entity, statistic, windows[-1], workflow.amount, ahead)
            # A thief's earlier large payments show here before any of them is reported.
            for window, statistic in product(windows[-2:-1], ("mean", "max")):
                yield Feature(entity, statistic, window, workflow.amount, usual_in=windows[-1])
        yield from (Feature(entity, "bad_rate", window) for window in label_windows)
        for window, statistic in product(label_windows[-1:], ("known", "bad", "since_bad", "since_good")):
            yield Feature(entity, statistic, window)


def _aggregates(workflow: Workflow) -> Iterator[Feature]:
    history = workflow.history
    for each in history.aggregates:
        if workflow.label.column in each.of:
            raise UserError(
                f"history.aggregates: '{workflow.label.column}' is the label, so a row would see its own "
                "outcome. Remove it; `history.label_windows` gives the labels that are known."
            )
        ahead = history.whole_table and not each.over
        if ahead and (ordered := set(each.statistics) - OF_WHOLE_TABLE):
            raise UserError(f"history.aggregates: the whole table has no '{min(ordered)}'. Give it an `over`.")
        windows: list[timedelta | None] = [None] if ahead or each.over == "all" else each.over or [max(history.windows)]
        columns: list[str | None] = [*each.of] or [None]
        for name, column, statistic, window in product(each.by, columns, each.statistics, windows):
            role = _entity(workflow, each.role) if each.role else None
            yield Feature(_entity(workflow, name), statistic, window, column, ahead, None, role, _condition(each))


def _links(workflow: Workflow) -> Iterator[Feature]:
    for link in workflow.history.links:
        pair = [_entity(workflow, name) for name in link.between]
        for entity, other in (pair, pair[::-1]):
            yield Feature(entity, "distinct", link.over, other)
            for window in sorted(workflow.history.label_windows)[-1:]:
                yield Feature(entity, "mean", link.over, Feature(other, "bad_rate", window))


def _frequencies(workflow: Workflow) -> Iterator[Feature]:
    if workflow.history.whole_table and workflow.entities:
        for columns in workflow.encode.frequency:
            yield Feature(Entity.of(*columns), "frequency", None, looks_ahead=True)
