"""A workflow's assets, in an order in which they can run."""

import graphlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from risk_pipeline.pipeline import monitoring_steps, queue_steps, report_steps, search_step
from risk_pipeline.pipeline import nightly_steps as nightly
from risk_pipeline.pipeline import training_steps as training
from risk_pipeline.pipeline.card_steps import card_nodes, review_nodes
from risk_pipeline.pipeline.lending_steps import with_lending
from risk_pipeline.pipeline.live_steps import with_live_check
from risk_pipeline.pipeline.node import Check, Node, under_champion
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.step import StepSettings

UNIQUE_IDS = Check("unique_ids", "No two different rows share an id.")
ROW_COUNT = Check("no_row_vanishes", "Rows read equal rows kept plus rows set aside.")


def graph(workflow: Workflow) -> list[Node]:
    return with_lending(workflow, [*_inputs(workflow), *_training(workflow), *map(under_champion, _results(workflow))])


@overridable("graph_steps")
def recipe_nodes(workflow: Workflow) -> Iterable[Node]:
    """A recipe's own assets, which come after the scores."""
    return ()


@overridable("graph_steps")
def preparation_nodes(workflow: Workflow) -> Iterable[Node]:
    """A recipe's own assets between the split and the first selection step."""
    return ()


def _described(settings: StepSettings) -> str:
    return " ".join((type(settings).__doc__ or settings.kind).split())


def _inputs(workflow: Workflow) -> Iterator[Node]:
    monthly = partial(Node, runs="nightly", monthly=bool(workflow.time))
    whole = Check("inputs_look_whole", "What the inputs change is an ordinary correction, or has been accepted.")
    fresh = Check("inputs_are_fresh", "New rows keep coming at the feed's usual pace.", blocking=False)
    yield Node(
        "sources",
        "Typed copies of the input tables. Only what changed is read.",
        [],
        nightly.sources,
        "nightly",
        checks=(whole, UNIQUE_IDS, *[fresh] * bool(workflow.months and not workflow.months.last)),
    )
    yield monthly(
        "rows",
        "One row for each id: joined, labelled and with its derived columns.",
        ["sources"],
        nightly.rows,
        checks=(UNIQUE_IDS, ROW_COUNT),
    )
    yield monthly(
        "features",
        "Each row's own columns and its entities' history. Nothing here is fitted.",
        ["rows"],
        nightly.features,
    )


def _training(workflow: Workflow) -> Iterator[Node]:
    months = Check("no_missing_months", "Every month that training and the test need has up-to-date features.")
    yield Node(
        "split",
        "The training and test rows, with a gap between them for labels to arrive.",
        ["features"],
        training.split,
        checks=(months,),
    )
    last = "split"
    for node in (*preparation_nodes(workflow), *search_step.nodes(workflow, "split")):
        yield replace(node, after=[last])
        last = node.name
    for name, step in workflow.selection.items():
        checks = {
            "usable": (Check("safe_to_go_on", "Some column is left to learn from."),),
            "leaks": (
                Check("safe_to_go_on", "No column gives the label away."),
                Check(
                    "no_likely_leak",
                    "No column alone predicts suspiciously far above the rest.",
                    blocking=False,
                ),
            ),
        }
        yield Node(
            f"columns_{name}",
            _described(step),
            [last],
            partial(training.selection, name),
            checks=checks.get(step.kind, ()),
            settings=(f"selection.{name}",),
        )
        last = f"columns_{name}"
    order = graphlib.TopologicalSorter({name: each.builds_on() for name, each in workflow.models.items()})
    for name in order.static_order():
        model = workflow.models[name]
        after = [
            f"columns_{model.columns_from}" if model.columns_from else last,
            *(f"model_{other}" for other in model.builds_on()),
        ]
        own = (f"models.{name}", "rejects")
        for part, description in model.parts().items():
            yield Node(f"{name}_{part}", description, after, partial(training.part, name, part), settings=own)
            after = [f"{name}_{part}"]
        blind = "" if model.history else " It sees no history, to show what history buys."
        yield Node(f"model_{name}", _described(model) + blind, after, partial(training.model, name), settings=own)
        for study, description in model.studies().items():
            yield Node(
                f"{name}_{study}",
                description,
                [f"model_{name}"],
                partial(training.part, name, study),
                "on request",
            )
    judged = [f"model_{name}" for name in workflow.models]
    if all(model.columns_from for model in workflow.models.values()):
        judged.append(last)  # no model waits for it, and the report does
    for node in review_nodes(workflow):
        yield node
        judged.append(node.name)
    for scheme in workflow.validation.schemes:
        description = f"The validation scheme {scheme}. Each fold refits all that is fitted."
        yield Node(
            f"validation_{scheme}",
            description,
            [f"model_{workflow.model}"],
            partial(training.validation, scheme),
            settings=("validation",),
        )
        judged.append(f"validation_{scheme}")
    if workflow.history.whole_table:
        yield Node(
            "look_ahead_cost",
            "The same model on the same rows, with features that see only the past.",
            [f"model_{workflow.model}"],
            training.look_ahead_cost,
        )
        judged.append("look_ahead_cost")
    not_worse = Check("not_worse", "The new version passed the gate, and so may score.", blocking=False)
    yield Node(
        "evaluation",
        "Every model on the test rows, the report, and the scoring model as a version.",
        judged,
        training.evaluation,
        checks=(not_worse,),
    )
    yield from (replace(node, runs="nightly") for node in card_nodes(workflow))  # a rollback changes the card
    description = "The tested model fitted again on all rows whose labels are known, as a version of its own."
    yield Node("refit", description, ["evaluation"], training.refit, "on request")
    if workflow.is_monitored:
        description = "A replay of what retraining every month would have been worth."
        yield Node("retraining_value", description, ["evaluation"], training.retraining_value, "on request")
    if workflow.is_monitored and workflow.entities and not workflow.history.whole_table:
        yield Node(
            "label_delay_cost",
            "What the model loses when history sees labels 7, 30, 60 or 120 days late.",
            ["evaluation"],
            training.label_delay_cost,
            "on request",
        )


def _results(workflow: Workflow) -> Iterator[Node]:
    monthly = partial(Node, runs="nightly", monthly=bool(workflow.time))
    fits = Check("model_fits_features", "The features mean what they meant when the model was trained.")
    scores = monthly(
        "scores",
        "Each row's probability, points, band and reasons.",
        ["features", "evaluation"],
        nightly.scores,
        checks=(fits, ROW_COUNT),
    )
    yield with_live_check(workflow, scores)
    yield from monitoring_steps.nodes(workflow)
    yield from queue_steps.nodes(workflow)
    yield from report_steps.nodes(workflow)
    added = list(recipe_nodes(workflow))
    if workflow.submission and "submission" not in [node.name for node in added]:
        yield Node(
            "submission",
            "The id and probability of each row without a label.",
            ["scores"],
            nightly.submission,
            "nightly",
        )
    yield from added
    if workflow.publish:
        yield Node(
            "published",
            "The results as SQL tables, replaced all or nothing.",
            ["scores", *(node.name for node in added)],
            nightly.published,
            "nightly",
        )
