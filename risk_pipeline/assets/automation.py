"""A workflow's schedules and sensors. Each tick reads today's workflow file, and no input's rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from risk_pipeline.assets import history
from risk_pipeline.assets.describing import input_assets, seen_inputs, seen_versions
from risk_pipeline.assets.ledger import Ledger
from risk_pipeline.assets.nodes import evaluation, spec, step_name
from risk_pipeline.assets.outline import Asset, Outline, Record, Verdict
from risk_pipeline.dataset.freshness import staleness
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline import webhook
from risk_pipeline.pipeline.code_versions import code_versions
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.night import is_quiet
from risk_pipeline.pipeline.polling import Effort, listings
from risk_pipeline.pipeline.run import locked
from risk_pipeline.scoring import versions
from risk_pipeline.store.folder import signature

NO_MODEL, NO_CHANGE = "There is no model yet.", "No input has changed."
UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]
Tick = dg.ScheduleEvaluationContext | dg.SensorEvaluationContext


class Automation:
    def __init__(self, outline: Outline, today: Callable[[], Workspace]) -> None:
        self.outline, self.today = outline, today

    def definitions(self) -> dg.Definitions:
        outline, name = self.outline, self.outline.group
        sensors = [
            dg.SensorDefinition(
                f"{name}_status",
                evaluation_fn=self.status,
                minimum_interval_seconds=30,
                default_status=dg.DefaultSensorStatus.RUNNING,
                description="Keeps the UI true between runs. It launches nothing, and asks no database or bucket.",
            )
        ]
        if not outline.schedules:
            return dg.Definitions(sensors=sensors)
        sensors.append(
            dg.SensorDefinition(
                f"{name}_on_change",
                evaluation_fn=self.on_change,
                job_name=f"{name}_rescore",
                minimum_interval_seconds=outline.poll_seconds,
                description="Rescores when an input or the version in use has changed, or an upstream asset is made.",
            )
        )
        schedules = [
            dg.ScheduleDefinition(
                f"{name}_{suffix}",
                job_name=f"{name}_{job}",
                cron_schedule=outline.schedules[job],
                execution_timezone=outline.zone,
                execution_fn=tick,
                description=description,
            )
            for suffix, job, tick, description in [
                ("nightly", "rescore", self.nightly, "Rescores what has changed, and does nothing when nothing has."),
                ("retraining", "retrain", self.retraining, "Trains on the latest rows, behind the gate."),
            ]
        ]
        return dg.Definitions(schedules=schedules, sensors=sensors)

    def observed(self, asset: Asset) -> dg.AssetsDefinition:
        def observe() -> Iterator[dg.ObserveResult]:
            workspace = self.today()
            roles = [role for role, name in input_assets(workspace).items() if name == asset.name]
            seen = seen_inputs(workspace, listings(workspace, Effort.READING, roles)) + seen_versions(workspace)
            record = next((each for each in seen if each.asset == asset.name), Record(asset.name, None, "none"))
            yield dg.ObserveResult(metadata=record.metadata, data_version=dg.DataVersion(str(record.data_version)))

        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # which a user could not act on
            name = step_name(self.outline, asset.name)
            return dg.multi_observable_source_asset(specs=[spec(self.outline, asset)], name=name)(observe)

    def nightly(self, context: Tick) -> dg.RunRequest | dg.SkipReason:
        """The run names no months. It finds the stale ones itself, and so its failure colours no intact month."""
        with suppress(UserError):  # the run meets the same fault, and reports it where people look
            workspace = self.today()
            if not versions.versions(workspace):
                webhook.deliver(workspace)
                return dg.SkipReason(NO_MODEL)
            if is_quiet(workspace) and self._is_shown(workspace, context):
                return dg.SkipReason(NO_CHANGE)
        return self._request("rescore")

    def retraining(self, context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return self._request("retrain")

    def on_change(self, context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """A change must be the same on two ticks, so that a file is not read while it is being written.

        The cursor holds the state that was last seen, and the one that was last dealt with. So a delivery that stops
        the night is tried once, and again when it has changed.
        """
        instance = context.instance
        upstream = instance.get_latest_materialization_events(map(dg.AssetKey, self.outline.upstream)).values()
        try:
            workspace, made_at = self.today(), sorted(event.timestamp for event in upstream if event)
            state = signature(listings(workspace, Effort.QUERY), seen_versions(workspace), made_at)
        except UserError as error:  # a broken file gets its failed run too, and so its alert
            state = signature(str(error))
        seen, _, done = (context.cursor or "").partition(" ")
        context.update_cursor(f"{state} {done}")
        if state == done:
            return dg.SkipReason(NO_CHANGE)
        if state != seen:
            return dg.SkipReason("Something has changed. The next tick sees whether it is complete.")
        if instance.get_runs_count(dg.RunsFilter(job_name=f"{self.outline.group}_rescore", statuses=UNDER_WAY)):
            return dg.SkipReason("A run is under way.")
        context.update_cursor(f"{state} {state}")
        return self.nightly(context)

    def status(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """A mistake in the workflow file fails the tick, with file and line."""
        workspace, instance = self.today(), context.instance
        if history.open_commands(instance, self.outline):
            with suppress(UserError), locked(workspace, wait=False):
                history.fail_killed_commands(instance, self.outline)
        records = seen_inputs(workspace, listings(workspace, Effort.LOCAL)) + seen_versions(workspace)
        events: list[Any] = list(Ledger(instance, self.outline).events(records))
        for now in filter(None, (evaluation(self.outline, verdict) for verdict in _verdicts(workspace))):
            last = instance.event_log_storage.get_asset_check_execution_history(now.asset_check_key, limit=1)
            if last and last[0].status.value == ("FAILED" if now.passed else "SUCCEEDED"):
                events.append(now)
        return dg.SensorResult(asset_events=events, skip_reason=None if events else "Nothing has changed.")

    def _request(self, job: str) -> dg.RunRequest:
        """It leaves out assets that the file has lost since it was loaded, for which the run could not start."""
        loaded = left = self.outline.of_job(job)
        with suppress(UserError):
            today = [node.name for node in graph(self.today().workflow)]
            left = [name for name in loaded if name in today]
        keys = [dg.AssetKey(self.outline.key(name)) for name in left]
        return dg.RunRequest(asset_selection=None if left == loaded else keys)

    def _is_shown(self, workspace: Workspace, context: Tick) -> bool:
        """Whether the UI shows the nightly assets as the store holds them, which is up to date."""
        if not context.instance_ref:  # a tick in a team's unit test has no history
            return True
        ledger, code = Ledger(context.instance, self.outline), code_versions(workspace.workflow)
        nightly = [each for each in self.outline.assets if each.runs == "nightly" and each.name in code]
        months = (
            Record(asset.name, month, stamp["inputs"], code[asset.name])
            for asset in nightly
            for month in workspace.months * asset.monthly
            if (stamp := workspace.store.stamp(asset.name, month))
        )
        return not ledger.have_failed(each.name for each in nightly if not each.monthly) and all(
            map(ledger.shows, months)
        )


def _verdicts(workspace: Workspace) -> Iterator[Verdict]:
    """Those that can change without a run: by the passing of time, or when someone accepts a version."""
    with suppress(UserError, OSError):
        if (stored := versions.versions(workspace)) and stored[-1].may_score and stored[-1].standing.get("accepted"):
            yield Verdict("evaluation", "not_worse", None)
        yield Verdict("sources", "inputs_are_fresh", staleness(workspace.accepted()))
