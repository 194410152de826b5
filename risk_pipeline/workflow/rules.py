"""Keys that are each valid but do not go together."""

import graphlib
from collections.abc import Iterator
from datetime import timedelta

from risk_pipeline.names import suggestion
from risk_pipeline.workflow.schema import Conflict, Workflow
from risk_pipeline.workflow.sections import features
from risk_pipeline.workflow.values import format_duration

SCORE_COLUMNS = (
    "decision",
    "rule",
    "probability",
    "score",
    "band",
    "flagged",
    "grade",
    "model_version",
    "trained_on",
    "issued_at",
)


def conflicts(workflow: Workflow) -> Iterator[Conflict]:
    yield from _with_time(workflow) if workflow.time else _without_time(workflow)
    yield from _among_models(workflow)
    if (workflow.keep_latest or workflow.label.reports or workflow.retention) and not workflow.id:
        yield ("id",), "this key is needed with `keep_latest`, `label.reports` and `retention`. Name the unique key"
    if workflow.journal and not workflow.journal.startswith(("postgres", "${")):
        yield ("journal",), "write a PostgreSQL URL, or leave this out for SQLite files in the store"
    if "://" in workflow.store or "${" in workflow.store:
        yield ("store",), "write the path of a folder on this machine. To put results in a bucket, use `publish`"
    if workflow.client_mean and not workflow.entities:
        yield ("client_mean",), "this needs a client. Name one under `entities`"
    if (costs := workflow.evaluation.costs) and costs.needs_amount and not workflow.amount:
        yield ("evaluation", "costs"), "costs by share need `amount`. Name the money column"
    for name, each in workflow.decisions.lists.items():
        if workflow.time and not (each.as_of or each.static):
            yield ("decisions", "lists", name), "name the column of dates as `as_of`, or write `static: true`"
        if not workflow.time and (each.as_of or each.until):
            yield ("decisions", "lists", name), "`as_of` and `until` need `time`. Remove them"
    for name in set(workflow.id) & set(SCORE_COLUMNS):
        yield ("id",), f"scores have a column '{name}' of their own. Rename the id's column in the table"
    yield from features.conflicts(workflow)
    for name, key in workflow.entities.items():
        if not key or workflow.label.column in key:
            yield ("entities", name), "list the entity's key columns, of which the label cannot be one"


def _with_time(workflow: Workflow) -> Iterator[Conflict]:
    split, known_after = workflow.split, workflow.label.known_after
    if not workflow.months:
        yield ("months",), "this key is needed with `time`. Write 2024-01..2024-06, or 2024-01.. up to today"
    if known_after is None:
        yield ("label", "known_after"), "this key is needed with `time`. Say when a label is known, as in 30d"
    elif split.train and split.test and split.train.last:
        gap = workflow.gap
        if split.train.first + gap >= split.test.first or split.train.last >= split.test.first:
            wait = f" by more than the gap of {format_duration(gap)}" if gap > timedelta(0) else ""
            yield ("split", "train"), f"training must come before the test{wait}. Move one of them"


def _without_time(workflow: Workflow) -> Iterator[Conflict]:
    needs_time: dict[tuple[str | int, ...], object] = {
        ("months",): workflow.months,
        ("client_mean",): workflow.client_mean,
        ("retention",): workflow.retention,
        **{("history", key): getattr(workflow.history, key) for key in ("aggregates", "links", "whole_table")},
        ("validation", "schemes"): set(workflow.validation.schemes) - {"folds"},
        ("label", "reports"): workflow.label.reports,
        **{("split", key): getattr(workflow.split, key) for key in ("train", "test", "gap", "warm_up")},
        **{("join", position, "as_of"): join.as_of for position, join in enumerate(workflow.join)},
    }
    for key, value in needs_time.items():
        if value:
            yield key, "this needs `time`. Name the column that says when each row happened"


def _among_models(workflow: Workflow) -> Iterator[Conflict]:
    models = workflow.models
    if workflow.model not in models:
        yield ("model",), f"there is no model '{workflow.model}'. {suggestion(workflow.model, models)}"
    for name, settings in models.items():
        if (step := settings.columns_from) and step not in workflow.selection:
            yield ("models", name, "columns_from"), f"no such step. {suggestion(step, workflow.selection)}"
        for other in settings.builds_on():
            if other not in models:
                yield ("models", name), f"there is no model '{other}'. {suggestion(other, models)}"
    try:
        graphlib.TopologicalSorter({name: each.builds_on() for name, each in models.items()}).prepare()
    except graphlib.CycleError as error:
        yield ("models",), f"{' → '.join(error.args[1])} build on each other. Break the circle"
