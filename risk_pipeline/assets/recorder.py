"""The process that keeps a command's runs in Dagster's history, while the command does the work.

It reads a `Launch` and then each step's `Outcome` from its input, and answers with a line when the run has ended.
So the work waits for neither Dagster's imports nor its database, and a command that is killed gets a failed run.
"""

import gc
import os
import pickle
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from risk_pipeline.assets.outline import Launch, Outcome

if TYPE_CHECKING:
    from risk_pipeline.assets.ledger import Ledger

KILLED = "The command was killed, or its terminal was closed."
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class _Inbox:
    """A run's messages end with a text, which says why any step that has no outcome was not taken."""

    def __init__(self, messages: SimpleQueue[Any]) -> None:
        self.messages, self.outcomes, self.end = messages, dict[str, Outcome](), ""
        self.ledger: Ledger

    def outcome(self, step: str, context: object = None) -> Outcome:
        while step not in self.outcomes and not self.end:
            message = self.messages.get()
            if isinstance(message, Outcome):
                self.outcomes[message.step] = message
            else:
                self.end = message
        return self.outcomes.get(step) or Outcome(step, error=self.end)


def _receive(messages: SimpleQueue[Any]) -> None:
    """In a thread, so that the command never waits on a full pipe."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    messages.put(KILLED)


def main() -> None:
    gc.disable()  # it makes many objects and little garbage
    messages: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_receive, args=[messages], daemon=True).start()
    answers = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)
    import dagster
    import dagster._core.storage.sqlite_storage  # noqa: F401 (most of the imports, done before there is a run)

    while isinstance(launch := messages.get(), Launch):
        inbox, failure = _Inbox(messages), ""
        try:
            _record(launch, inbox)
        except Exception as error:  # noqa: BLE001
            failure = _cause(error)
        inbox.outcome("")
        if inbox.end == KILLED:
            break
        print(failure, file=answers)
    os._exit(0)  # all is stored, and unloading Dagster takes long


def _record(launch: Launch, inbox: _Inbox) -> None:
    import dagster as dg

    from risk_pipeline.assets import history
    from risk_pipeline.assets.jobs import job_definitions, run_config
    from risk_pipeline.assets.ledger import Ledger

    outline = launch.outline
    definitions = job_definitions(outline, lambda context: nullcontext(inbox))
    keys = [dg.AssetKey(outline.key(name)) for name in launch.assets or ()]
    if launch.assets and not set(launch.assets) <= set(outline.of_job(launch.job)):
        job = definitions.resolve_implicit_global_asset_job_def()
    else:
        job = definitions.resolve_job_def(f"{outline.group}_{launch.job}")
    with history.open_instance(Path(launch.home)) as instance:
        inbox.ledger = Ledger(instance, outline)
        history.fail_killed_commands(instance, outline)
        result = job.execute_in_process(
            QUIET | run_config(outline, launch.options),
            instance,
            raise_on_error=False,
            asset_selection=keys or None,
            tags=history.command_tags(instance, outline),
        )
    for event in result.get_step_failure_events():
        error = event.step_failure_data.error
        if error and error.cls_name != dg.Failure.__name__:
            raise RuntimeError((error.cause or error).message)


def _cause(error: BaseException) -> str:
    """The first line of the error that began it, such as SQLite's "database or disk is full"."""
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0]
