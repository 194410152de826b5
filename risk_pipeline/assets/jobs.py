"""A workflow's assets and jobs, and the options that their runs take."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, cast

import dagster as dg
from pydantic import Field

from risk_pipeline.assets.nodes import Worker, resource_key, spec, step
from risk_pipeline.assets.outline import Asset, Outline

JOBS = {
    "train_and_score": "Trains on the days that `split` names, tests, and scores every month.",
    "rescore": "Takes up changed inputs, and scores them with the version in use. It never trains.",
    "retrain": "Trains on the latest rows whose labels are known. The new version scores if it passes the gate.",
}
RETRAINS, NAMES_NO_MONTHS = "risk_pipeline/retrains", "risk_pipeline/names_no_months"
RANGE = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


class Options(dg.Config):
    accept: bool = Field(default=False, description="Accept the changes that stopped the last run.")
    accept_changes: list[str] = Field(default=[], description="Accept changes by the names that the error gave them.")
    decide_again: bool = Field(default=False, description="Apply today's policy to rows that already have a decision.")
    retrain: bool = Field(default=False, description="Learn from the latest rows, whatever days `split` names.")


def run_config(outline: Outline, options: dict[str, Any]) -> dict[str, Any]:
    return {"resources": {resource_key(outline): {"config": options}}}


def job_definitions(
    outline: Outline,
    worker: Callable[[dg.InitResourceContext], AbstractContextManager[Worker]],
    observed: Callable[[Asset], Any] | None = None,
) -> dg.Definitions:
    """`worker` makes the resource that gives the steps their outcomes, and `observed` an asset that no run makes."""
    steps = {asset.name: step(outline, asset) for asset in outline.assets if asset.runs != "observed"}
    others = [observed(each) if observed else spec(outline, each) for each in outline.assets if each.name not in steps]
    jobs = [
        dg.define_asset_job(
            f"{outline.group}_{job}",
            [steps[name] for name in outline.of_job(job)],
            description=description,
            executor_def=dg.in_process_executor,  # so that the steps share their imports and their training rows
            run_tags={RETRAINS: "true"} if job == "retrain" else {},
        )
        for job, description in JOBS.items()
    ]

    @dg.resource(Options.to_config_schema(), description="The workflow's store, locked so that runs take turns.")
    def store(context: dg.InitResourceContext) -> Iterator[Worker]:
        assert context.run
        if outline.months and not context.run.is_partitioned:
            # A failed run turns the months that it was launched for red, though the store still has them whole. So a
            # night names none. A step cannot start without some, and gets them in this process's copy of the tags.
            tags = cast(dict[str, str], context.run.tags)
            tags |= dict.fromkeys(RANGE, outline.months[0]) | {NAMES_NO_MONTHS: "true"}
        with worker(context) as opened:
            yield opened

    return dg.Definitions([*others, *steps.values()], jobs=jobs, resources={resource_key(outline): store})


def named_months(tags: Mapping[str, str], months: list[str]) -> list[str]:
    """Those of these months that a run was launched for."""
    first, last = (tags.get(tag, tags.get("dagster/partition", "")) for tag in RANGE)
    return [] if NAMES_NO_MONTHS in tags else [month for month in months if first <= month <= last]
