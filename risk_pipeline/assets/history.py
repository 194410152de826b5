"""Dagster's run history: opening it, closing the runs of killed commands, and taking people out of it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import dagster as dg
from dagster._core.instance import InstanceRef
from dagster._core.storage.tags import REPOSITORY_LABEL_TAG
from filelock import FileLock

from risk_pipeline.assets.outline import Outline, dagster_name

COMMAND = "risk_pipeline/command_on"  # a command's run has this tag, with the store whose lock the command holds
OWN_LOCATION = "__repository__@risk_pipeline.definitions"
# A command's output stays on its terminal, so there is none to capture.
NO_CAPTURE = {
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def open_instance(home: Path, capture: bool = False) -> dg.DagsterInstance:
    """Two processes that both find no tables would both create them, so they take turns."""
    folder = home / ".dagster" if (home / "workflows").is_dir() else home
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".opening.lock"):
        return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=None if capture else NO_CAPTURE))


def command_tags(instance: dg.DagsterInstance, outline: Outline) -> dict[str, str]:
    """A job's page lists the runs of its own code location. That is where the daemon found the workflow's sensor."""
    sensors = [each for each in instance.all_instigator_state() if each.instigator_name == f"{outline.group}_status"]
    location = sensors[-1].origin.repository_origin.get_label() if sensors else OWN_LOCATION
    return {COMMAND: outline.store, REPOSITORY_LABEL_TAG: location}


def open_commands(instance: dg.DagsterInstance, outline: Outline) -> list[dg.DagsterRun]:
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    return list(instance.get_runs(dg.RunsFilter(statuses=statuses, tags={COMMAND: outline.store})))


def fail_killed_commands(instance: dg.DagsterInstance, outline: Outline) -> None:
    """For the holder of the store's lock, who knows by it that no command is at work."""
    for run in open_commands(instance, outline):
        instance.report_run_failed(run, "The command was killed, or its machine went down.")


def forget(home: Path, workflows: Collection[str], texts: Collection[str]) -> int:
    """Delete the runs of these workflows that may quote an erased person, and return how many there were.

    They are those that failed, since an error may quote a row that the store never held, and any that has one of the
    texts, as a card has the values of its columns. The next night records again the assets that this leaves blank.
    """
    groups = tuple(f"{dagster_name(name)}__" for name in workflows)
    words = re.compile("|".join(rf"(?<!\w){re.escape(_letters(text))}(?!\w)" for text in texts) or "(?!)")
    deleted, assets = 0, set()
    with open_instance(home, capture=True) as instance:
        for run in _finished_runs(instance):
            if not any(step.startswith(groups) for step in run.step_keys_to_execute or groups):
                continue
            events = [each for each in instance.all_logs(run.run_id) if (each.step_key or "").startswith(groups)]
            quoting = [event for event in events if words.search(_letters(_text_of(event)))]
            if quoting or any(event.dagster_event_type == dg.DagsterEventType.STEP_FAILURE for event in events):
                assets |= {key for event in quoting if (key := _asset_of(event))}
                instance.compute_log_manager.delete_logs(prefix=[run.run_id])
                instance.delete_run(run.run_id)
                deleted += 1
        instance.wipe_assets(list(assets))  # an asset keeps a copy of its latest event, and of its checks
    return deleted


def _finished_runs(instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    return (run for run in instance.get_runs() if run.is_finished)


def _letters(text: str) -> str:
    """Without the case, and without the backslashes that Markdown needs."""
    return text.replace("\\", "").casefold()


def _text_of(event: dg.EventLogEntry) -> str:
    data = event.dagster_event.event_specific_data if event.dagster_event else None
    made = event.asset_materialization
    shown = [str(each.value) for each in made.metadata.values()] if made else []
    return " ".join([event.user_message, getattr(data, "description", None) or "", *shown])


def _asset_of(event: dg.EventLogEntry) -> dg.AssetKey | None:
    data = event.dagster_event.event_specific_data if event.dagster_event else None
    return getattr(event.asset_materialization or data, "asset_key", None)
