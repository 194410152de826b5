"""The work of a run that Dagster has launched, from the UI, a schedule or a team's own job."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg

from risk_pipeline.assets.describing import alert_of_failed_start, workspace_today
from risk_pipeline.assets.history import fail_killed_commands
from risk_pipeline.assets.jobs import JOBS, RETRAINS, Options, named_months
from risk_pipeline.assets.ledger import Ledger
from risk_pipeline.assets.nodes import step_name
from risk_pipeline.assets.outline import Outcome, Outline
from risk_pipeline.assets.steps import Steps, trains
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.accepting import Accepted
from risk_pipeline.pipeline.run import running
from risk_pipeline.progress import log


class _Worker:
    """The run opens with its first step, which can then fail with a plain message if the workflow file is broken."""

    def __init__(self, project: Path, ledger: Ledger, options: Options, stack: ExitStack) -> None:
        self.project, self.ledger, self.options, self.stack = project, ledger, options, stack
        self.steps: Steps | None = None
        self.error = ""  # why it could not be opened

    def outcome(self, step: str, context: dg.AssetExecutionContext) -> Outcome:
        with _logging_to(context):
            if not self.steps and not self.error:
                try:
                    self.steps = self._opened(context)
                except (UserError, OSError) as error:
                    self.error = str(error)
                    alert_of_failed_start(self.project, self.ledger.outline.workflow, error)
            if not self.steps:
                return Outcome(step, error=self.error)
            return self.steps.take(step, *self._gained(step, context))

    def _gained(self, step: str, context: dg.AssetExecutionContext) -> list[str]:
        """The nightly assets that the file has gained since the job was loaded, if this is the job's last step."""
        run, outline = context.run, self.ledger.outline
        is_whole = run.job_name in [f"{outline.group}_{job}" for job in JOBS] and not (
            run.asset_selection or run.op_selection or run.parent_run_id
        )
        assert self.steps
        planned = [name for name in self.steps.nodes if step_name(outline, name) in (run.step_keys_to_execute or ())]
        gained = [name for name, node in self.steps.nodes.items() if node.runs == "nightly" and name not in planned]
        return gained if is_whole and [step] == planned[-1:] else []

    def _opened(self, context: dg.AssetExecutionContext) -> Steps:
        outline, options, tags = self.ledger.outline, self.options, context.run.tags
        workspace = workspace_today(self.project, outline.workflow)
        run = self.stack.enter_context(running(workspace, retraining=options.retrain or RETRAINS in tags))
        run.accepted, run.decide_again = Accepted(options.accept, tuple(options.accept_changes)), options.decide_again
        fail_killed_commands(context.instance, outline)
        nodes = set(context.job_def.graph.node_names())
        assets = [asset.name for asset in outline.assets if step_name(outline, asset.name) in nodes]
        named = named_months(tags, run.workspace.months)
        again = options.decide_again or (bool(named) and not trains(assets))
        return Steps(run, assets, named or run.workspace.months, again)


@contextmanager
def worker(outline: Outline, project: Path, context: dg.InitResourceContext) -> Iterator[_Worker]:
    assert context.instance
    with ExitStack() as stack:
        yield _Worker(project, Ledger(context.instance, outline), Options(**context.resource_config), stack)


class _Relay(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__(logging.INFO)
        self.context = context

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "finished"):  # the materialization says that
            return
        # An accepted change may quote a row, which must not stay in the history of a run that succeeds.
        self.context.log.log(record.levelno, getattr(record, "without_rows", None) or record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    log.addHandler(relay := _Relay(context))
    try:
        yield
    finally:
        log.removeHandler(relay)
