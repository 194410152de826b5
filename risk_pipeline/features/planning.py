"""From a workflow's `entities` and `history` sections to the list of features."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import product

from risk_pipeline.errors import UserError
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.schema import Workflow


def plan(workflow: Workflow, columns: Mapping[str, str]) -> Plan:
    """`columns` gives the kind of each column that automatic features may see. No value is looked at."""
    if not workflow.time or not workflow.entities:
        return Plan()
    history = workflow.history
    automatic = _automatic(workflow, columns) if history.automatic else ()
    by_name: dict[str, Feature] = {}
    for feature in (*automatic, *_aggregates(workflow), *_links(workflow), *_frequencies(workflow)):
        if feature.name in columns or by_name.setdefault(feature.name, feature) != feature:
            raise UserError(f"Two columns would be named '{feature.name}'. Rename '{feature.entity.name}'.")
    return Plan(list(by_name.values()), workflow.label.delay, history.prior, history.smoothing)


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
        if ahead and (ordered := {"last", "change"} & set(each.statistics)):
            raise UserError(f"history.aggregates: the whole table has no '{min(ordered)}'. Give it an `over`.")
        windows = [None] if ahead or each.over == "all" else each.over or [max(history.windows)]
        columns: list[str | None] = [*each.of] or [None]
        for name, column, statistic, window in product(each.by, columns, each.statistics, windows):
            yield Feature(_entity(workflow, name), statistic, window, column, ahead)


def _links(workflow: Workflow) -> Iterator[Feature]:
    for link in workflow.history.links:
        pair = [_entity(workflow, name) for name in link.between]
        for entity, other in (pair, pair[::-1]):
            yield Feature(entity, "distinct", link.over, other)
            for window in sorted(workflow.history.label_windows)[-1:]:
                yield Feature(entity, "mean", link.over, Feature(other, "bad_rate", window))


def _frequencies(workflow: Workflow) -> Iterator[Feature]:
    if workflow.history.whole_table:
        for columns in workflow.encode.frequency:
            yield Feature(Entity.of(*columns), "frequency", None, looks_ahead=True)
