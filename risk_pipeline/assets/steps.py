"""The steps of one run, whoever launched it: each makes an asset, and says what the store then holds."""

import time
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from risk_pipeline.assets.describing import seen_inputs, seen_versions
from risk_pipeline.assets.metadata import metadata, values
from risk_pipeline.assets.outline import MONTHLY, Outcome, Record, Verdict
from risk_pipeline.core.compiled import one_blas_thread
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.pipeline.code_versions import code_versions
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.night import note_finished, note_unfinished
from risk_pipeline.pipeline.nightly_steps import month_figures
from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.pipeline.polling import listings_in
from risk_pipeline.pipeline.run import Run
from risk_pipeline.pipeline.training_steps import write_study
from risk_pipeline.pipeline.webhook import notify
from risk_pipeline.progress import log
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import WHOLE
from risk_pipeline.training.report import look_ahead

# The message may quote a row. An erasure can delete a failed run, but not a check's history.
SEE_THE_RUN = "It stopped the run, whose error says why and what to do."


def trains(assets: Collection[str]) -> bool:
    return "evaluation" in assets or "refit" in assets


class Steps:
    def __init__(self, run: Run, assets: Collection[str], months: list[str], again: bool = False) -> None:
        """`assets` are all that the run was asked for. With `again`, the months are made whatever their stamps say.

        A run that makes no version has a night's guards, whatever its job is called.
        """
        self.run, self.assets, self.workspace = run, assets, run.workspace
        is_night = not trains(assets) and any(version.may_score for version in versions.versions(run.workspace))
        self.request = Request(run, months, not again, is_night)
        self.nodes = {node.name: node for node in graph(run.workspace.workflow)}
        self.code_versions = code_versions(run.workflow_as_written)
        self._files = _month_files(run.workspace)
        self._versions: list[Record] = []

    def take(self, name: str, *further: str) -> Outcome:
        """It never raises an error, but leaves it in the outcome and in `run.failure`."""
        outcome, node = Outcome(name), None
        try:
            for node, request in chain.from_iterable(map(self._work, [name, *further])):
                self._note(outcome, node, *_made(node, request))
        except Exception as error:  # noqa: BLE001
            failure = _in_words(error, self.workspace)
            self.run.failure = self.run.failure or failure
            is_expected = isinstance(failure, UserError)
            check = failure.check if isinstance(failure, CheckFailed) else None
            outcome.error = str(failure) if is_expected else traceback.format_exc()
            outcome.records += self._made_on_the_way()
            if node and check in [each.name for each in node.checks]:
                outcome.verdicts.append(Verdict(node.name, str(check), SEE_THE_RUN))
            note_unfinished(self.workspace)
            told = str(failure) if is_expected else f"an unexpected {type(failure).__name__}"
            notify(self.workspace, node.name if node else name, check, told)
        return outcome

    def _work(self, name: str) -> Iterator[tuple[Node, Request]]:
        """Only the store knows which months' history a change reaches, and Dagster could not show those as stale.

        So inputs, rows and features move together, whichever of the first two is asked for.
        """
        if name not in self.nodes:
            raise UserError(f"{self.workspace.name} no longer has the asset {name}. Reload Dagster's definitions.")
        node, stored_only = self.nodes[name], replace(self.request, asked=[], only_stale=True)
        if name == "rows" and "sources" not in self.assets:
            yield self.nodes["sources"], self.request
        yield node, self.request if node.monthly else replace(self.request, asked=self.workspace.months)
        for later in {"sources": ("rows", "features"), "rows": ("features",)}.get(name, ()):
            if later in self.assets:
                return
            if any(table == later for table, _ in self._files):
                yield self.nodes[later], stored_only

    def _note(self, outcome: Outcome, node: Node, result: Result, seconds: float) -> None:
        if node.name == "sources":
            outcome.records += seen_inputs(self.workspace, listings_in(self.run.snapshot.manifest))
        if (in_use := seen_versions(self.workspace)) != self._versions:
            outcome.records += in_use
            self._versions = in_use
        made = self._made_on_the_way()
        outcome.records += [record for record in made if record.asset != node.name]
        shown = metadata(result, look_ahead(self.workspace), _row_keys(self.workspace)) | {"seconds": round(seconds, 2)}
        if node.name in MONTHLY:
            new = {record.month for record in made if record.asset == node.name}
            records = [self._month(node.name, month, values(figures)) for month, figures in result.months.items()]
            records = [replace(each, is_new=each.month in new or not node.monthly) for each in records]
            # An asset's page opens with its latest record, so that one sums up the step.
            records.sort(key=lambda record: record.is_new)
            records[-1:] = [replace(last, metadata=shown | last.metadata) for last in records[-1:]]
            outcome.records += records
        else:
            outcome.records.append(Record(node.name, None, result.version, self.code_versions[node.name], shown))
        problems = result.quiet_problems | result.problems
        outcome.verdicts += [Verdict(node.name, each.name, problems.get(each.name)) for each in node.checks]

    def _made_on_the_way(self) -> list[Record]:
        """The months whose files have been replaced since this was last asked, by whichever asset."""
        before, self._files = self._files, _month_files(self.workspace)
        return [
            self._month(*key) for key, file in self._files.items() if before.get(key) != file and key[0] in self.nodes
        ]

    def _month(self, table: str, month: str, figures: dict[str, Any] | None = None) -> Record:
        stamp = self.workspace.store.stamp(table, month)
        figures = figures or values(month_figures(stamp | {"rewritten": True}, month))
        return Record(table, None if month == WHOLE else month, stamp["inputs"], self.code_versions[table], figures)


def _month_files(workspace: Workspace) -> dict[tuple[str, str], tuple[int, int]]:
    paths = (path for table in MONTHLY for path in sorted((workspace.store / table).glob("*.parquet")))
    return {(path.parent.name, path.stem): ((status := path.stat()).st_ino, status.st_mtime_ns) for path in paths}


def _row_keys(workspace: Workspace) -> set[str]:
    workflow = workspace.workflow
    return {*workflow.id, *(column for key in workflow.entities.values() for column in key)}


def _made(node: Node, request: Request) -> tuple[Result, float]:
    workspace, start = request.run.workspace, time.monotonic()
    log.debug("%s", node.name, extra={"started": node.name})
    if node.name == "sources":
        note_unfinished(workspace)
    with one_blas_thread():
        result = node.make(request)
    if node.runs == "on request" and not result.path:
        write_study(workspace, node, result)
    if node.runs == "training" and not result.path:
        result.path = workspace.store / "fit"
    note_finished(workspace, node.name)
    request.run.results[node.name], seconds = result, time.monotonic() - start
    log.info("%s", result.summary, extra={"finished": node.name, "result": result, "seconds": seconds})
    for check, problem in result.problems.items():
        notify(workspace, node.name, check, problem)
    return result, seconds


def _in_words(error: Exception, workspace: Workspace) -> Exception:
    if isinstance(error, OSError):
        return UserError(f"The store {workspace.store.root} could not be used: {error}. Mend that and run again.")
    return error
