"""The assets that review the scoring model, and the card itself."""

from collections.abc import Iterator
from functools import partial

from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.scorecard.card import card_table
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring import versions
from risk_pipeline.training import card_review
from risk_pipeline.workflow.schema import Workflow

DESCRIPTIONS = {
    "stability": "Each bin's bad rate in training against the test, and over time.",
    "reasons": "The card's reason codes, bin by bin, and how often each comes first.",
    "proxies": "Columns of the scoring model that may stand in for a protected column.",
}


def review_nodes(workflow: Workflow) -> Iterator[Node]:
    """They come after the scoring model, and before the evaluation, whose report shows them."""
    for name in card_review.reviews(workflow):
        yield Node(f"review_{name}", DESCRIPTIONS[name], [f"model_{workflow.model}"], partial(_review, name))


def card_nodes(workflow: Workflow) -> Iterator[Node]:
    if card_review.scores_by_card(workflow):
        yield Node("card", "The whole card of the version that scores, and its files.", ["evaluation"], _card)


def _review(name: str, request: Request) -> Result:
    part = card_review.review(request.snapshot, name)
    return Result(part.summary, part.figures, part.blocks)


def _card(request: Request) -> Result:
    version = versions.scoring(request.snapshot)[""]
    model, transforms = version.bundle.model, version.bundle.transforms
    if not isinstance(model, PointsModel):
        return Result(f"none, as version {version.number} scores and is not a card")
    table = card_table(model, {name: value for each in reversed(transforms) for name, value in each.fills().items()})
    figures = {"model_version": version.number, "columns": len(model.columns), "lines": len(table.frame)}
    summary = "version {model_version}: {columns} columns in {lines} lines".format(**figures)
    return Result(summary, figures, [table], path=request.snapshot.store / "card")
