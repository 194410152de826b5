"""Each node of a workflow's graph as a Dagster asset."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dagster as dg

from risk_pipeline.assets.metadata import metadata, values
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.pipeline.night import note_finished
from risk_pipeline.pipeline.node import Check, Node, Request, Result
from risk_pipeline.pipeline.run import Run
from risk_pipeline.pipeline.training_steps import write_study
from risk_pipeline.pipeline.webhook import notify
from risk_pipeline.progress import log
from risk_pipeline.training.report import look_ahead

ONLY_STALE = "risk_pipeline/only_stale"  # without this tag, a run makes its months again
ACCEPT = "risk_pipeline/accept"


def dagster_name(name: str) -> str:
    """Dagster allows only ASCII letters, digits and _."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return plain if name.isascii() else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def run_key(workflow: str) -> str:
    return f"risk_pipeline_{dagster_name(workflow)}"


def asset(
    workflow: str, node: Node, partitions: dg.PartitionsDefinition | None, upstream: Sequence[Any] = ()
) -> dg.AssetsDefinition:
    group = dagster_name(workflow)
    key = dg.AssetKey([group, node.name])
    spec = dg.AssetSpec(
        key,
        deps=[*(dg.AssetKey([group, name]) for name in node.after), *upstream],
        description=node.description + " It runs only when asked for." * (node.runs == "on request"),
        group_name=group,
        partitions_def=partitions if node.monthly else None,
    )

    @dg.multi_asset(
        name=f"{group}__{node.name}",
        specs=[spec],
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=key, description=c.description, blocking=c.blocking) for c in node.checks
        ],
        # One run for any range of months, and so one training for one click.
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={run_key(workflow)},
    )
    def materialize(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        run: Run = getattr(context.resources, run_key(workflow))
        months = list(context.partition_keys) if node.monthly else run.workspace.months
        only_stale, accept = (context.run.tags.get(tag) == "true" for tag in (ONLY_STALE, ACCEPT))
        run.accepted = replace(run.accepted, shown=run.accepted.shown or accept)
        request = Request(run, months, only_stale, context.job_name == f"{group}_rescore")
        try:
            with _logging_to(context):
                result = _made(node, request)
        except UserError as error:
            check = error.check if isinstance(error, CheckFailed) else None
            yield from (_verdict(each, str(error)) for each in node.checks if each.name == check)
            raise dg.Failure(str(error), allow_retries=False) from None
        for month, figures in result.months.items():
            context.add_asset_metadata(values(figures), asset_key=key, partition_key=month if node.monthly else None)
        verdicts = [_verdict(check, result.problems.get(check.name)) for check in node.checks]
        yield dg.MaterializeResult(metadata=metadata(result, look_ahead(run.workspace)), check_results=verdicts)

    return materialize


def _made(node: Node, request: Request) -> Result:
    workspace, start = request.run.workspace, time.monotonic()
    log.debug("%s", node.name, extra={"started": node.name})
    try:
        try:
            result = node.make(request)
            if node.runs == "on request" and not result.path:
                write_study(workspace, node, result)
            note_finished(workspace, node.name)
        except OSError as error:
            raise UserError(
                f"The store {workspace.store.root} could not be used: {error}. Mend that and run again."
            ) from error
    except Exception as error:
        request.run.failure = error
        told = str(error) if isinstance(error, UserError) else f"an unexpected {type(error).__name__}"
        notify(workspace, node.name, error.check if isinstance(error, CheckFailed) else None, told)
        raise
    log.info(
        "%s",
        result.summary,
        extra={"finished": node.name, "result": result, "seconds": time.monotonic() - start},
    )
    for check, problem in result.problems.items():
        notify(workspace, node.name, check, problem)
    return result


def _verdict(check: Check, problem: str | None) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(check_name=check.name, passed=problem is None, severity=severity, description=problem)


class _Relay(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__(logging.INFO)
        self.context = context

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "finished"):  # the materialization says that
            self.context.log.log(record.levelno, record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    log.addHandler(relay := _Relay(context))
    try:
        yield
    finally:
        log.removeHandler(relay)
