"""The asset of the feature search."""

from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.training.fitting import training
from risk_pipeline.workflow.schema import Workflow


def nodes(workflow: Workflow, after: str) -> list[Node]:
    description = "Further features, tried on the training rows. Those that help on held-out ones go to the models."
    return [Node("feature_search", description, [after], _make)] if workflow.history.search else []


def _make(request: Request) -> Result:
    found = training(request.snapshot).searched()
    figures = {"features tried": len(found.verdicts), "features kept": len(found.kept)}
    return Result(f"{len(found.kept)} of {len(found.verdicts)} features kept", figures, found.blocks)
