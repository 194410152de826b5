"""The fraud method's own assets."""

from collections.abc import Iterator

from risk_pipeline.pipeline.node import Node
from risk_pipeline.recipes.fraud import method_steps as steps
from risk_pipeline.workflow.schema import Workflow


def preparation_nodes(workflow: Workflow) -> Iterator[Node]:
    key = next(iter(workflow.entities.values()), [])
    if len(key) > 1 or (key and workflow.published):
        description = "How well the client key tells clients apart: the share whose rows all have one label."
        yield Node("client_key", description, [], steps.client_key)
    if workflow.encode.frequency or workflow.encode.combine:
        yield Node("encodings", "Frequency and combined encodings of the training rows.", [], steps.encodings)


def recipe_nodes(workflow: Workflow) -> Iterator[Node]:
    if workflow.client_mean:
        description = "What the test gains when each row's probability is replaced by its client's mean."
        yield Node("client_means", description, ["scores"], steps.client_mean_gain)
    if workflow.submission and workflow.published and workflow.time:
        description = "The id and probability of each row without a label, from a model of all labelled months."
        yield Node("submission", description, ["evaluation"], steps.submission)
