"""Each asset of a workflow's outline, as a Dagster asset."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Protocol

import dagster as dg
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION as RECORDED_BY_ITSELF

from risk_pipeline.assets.ledger import Ledger, partitions
from risk_pipeline.assets.outline import Asset, Outcome, Outline, Verdict


class Worker(Protocol):
    """The resource from which a step gets its outcome."""

    ledger: Ledger

    def outcome(self, step: str, context: dg.AssetExecutionContext) -> Outcome: ...


def resource_key(outline: Outline) -> str:
    return f"risk_pipeline_{outline.group}"


def step_name(outline: Outline, asset: str) -> str:
    return f"{outline.group}__{asset}"


def spec(outline: Outline, asset: Asset) -> dg.AssetSpec:
    def dependency(name: str) -> dg.AssetDep:
        parent = outline.asset(name)
        # Dagster never calls an asset stale for a change in "all months". It does for months that are named.
        is_named = asset.reads_months and parent and parent.monthly
        mapping = dg.SpecificPartitionsPartitionMapping(asset.reads_months) if is_named else None
        return dg.AssetDep(dg.AssetKey(outline.key(name)), partition_mapping=mapping)

    on_request, seconds = asset.runs == "on request", outline.fresh_seconds if asset.name == "scores" else None
    return dg.AssetSpec(
        dg.AssetKey(outline.key(asset.name)),
        deps=[*map(dependency, asset.after), *map(dg.AssetKey, outline.upstream * (asset.name == "sources"))],
        description=asset.description + " It runs only when asked for." * on_request,
        # In a group of their own, "Materialize all" does not start the slow studies, or a refit.
        group_name=outline.group + "_on_request" * on_request,
        partitions_def=partitions(outline) if asset.monthly else None,
        code_version=asset.code_version or None,
        freshness_policy=dg.FreshnessPolicy.time_window(timedelta(seconds=seconds)) if seconds else None,
    )


def step(outline: Outline, asset: Asset) -> dg.AssetsDefinition:
    key = dg.AssetKey(outline.key(asset.name))

    @dg.multi_asset(
        name=step_name(outline, asset.name),
        specs=[spec(outline, asset)],
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=description, blocking=blocking)
            for name, description, blocking in asset.checks
        ],
        # One run for any range of months, and so one training for one click.
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={resource_key(outline)},
        op_tags={"dagster/priority": -outline.assets.index(asset)},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        worker: Worker = getattr(context.resources, resource_key(outline))
        outcome = worker.outcome(asset.name, context)
        yield from worker.ledger.events(outcome.records)
        if not outcome.error:
            yield dg.MaterializeResult(metadata={RECORDED_BY_ITSELF: True})
        for verdict in outcome.verdicts:
            if (found := evaluation(outline, verdict)) and verdict.asset == asset.name:
                yield dg.AssetCheckResult(
                    passed=found.passed, check_name=verdict.check, severity=found.severity, description=verdict.problem
                )
            elif found:
                yield found
        if outcome.error:
            raise dg.Failure(outcome.error, allow_retries=False)

    return materialize


def evaluation(outline: Outline, verdict: Verdict) -> dg.AssetCheckEvaluation | None:
    """None for a check that the loaded definitions do not have yet."""
    asset = outline.asset(verdict.asset)
    for name, _, blocking in asset.checks if asset else ():
        if name == verdict.check:
            return dg.AssetCheckEvaluation(
                dg.AssetKey(outline.key(verdict.asset)),
                name,
                passed=verdict.problem is None,
                severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
                description=verdict.problem,
            )
    return None
