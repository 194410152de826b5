"""The commands that write to a store: run, rescore and refit."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from risk_pipeline.assets.recording import Recorder, recorder
from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run, workflows
from risk_pipeline.cli.warm_up import compile_ahead
from risk_pipeline.errors import HeldBack, UserError
from risk_pipeline.names import suggestion

if TYPE_CHECKING:
    from risk_pipeline.dataset.snapshot import Workspace
    from risk_pipeline.pipeline.run import Run


def accept_options(command: Callable[..., None]) -> Callable[..., None]:
    one = click.option("--accept-change", multiple=True, metavar="NAME", help="Accept one change, as `plan` names it.")
    return click.option("--accept", is_flag=True, help="Accept the changes that stopped the last run.")(one(command))


def _start_recorder() -> Recorder:
    """It imports Dagster while the command imports the rest, and ends with the command."""
    return click.get_current_context().with_resource(recorder())


def _accept(run: "Run", accept: bool, accept_change: tuple[str, ...]) -> None:
    from risk_pipeline.pipeline.accepting import Accepted

    run.accepted = Accepted(accept, accept_change)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--only", "assets", multiple=True, metavar="ASSET", help="Make just this asset, such as a slow study.")
@accept_options
def run(names: tuple[str, ...], assets: tuple[str, ...], **accepted: Any) -> None:
    """Train and score: materialize the whole graph of these workflows, or of all."""
    chosen = workflows(names)
    if any(workflow.entities for workflow in chosen.values()):
        compile_ahead()
    history = _start_recorder()
    from risk_pipeline.dataset.snapshot import Workspace

    failures: list[UserError] = []
    for name, workflow in chosen.items():
        try:
            with shown_run(Workspace.at(Path.cwd(), name, workflow)) as run:
                _accept(run, **accepted)
                _run_only(run, history, list(assets)) if assets else _run_all(run, history)
        except UserError as error:
            failures.append(error if isinstance(error, HeldBack) else UserError(f"workflows/{name}.yaml: {error}"))
    if failures:
        kind = HeldBack if all(isinstance(each, HeldBack) for each in failures) else UserError
        raise kind("\n".join(map(str, failures)))


def _run_all(run: "Run", history: Recorder) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import print_results
    from risk_pipeline.store.folder import read_record

    materialize(run, dagster_home(), "train_and_score", run.workspace.months, started=history)
    print_results(run.workspace.store.root, read_record(run.workspace.store / "metrics.json"))
    if run.held_back:
        raise run.held_back


def _run_only(run: "Run", history: Recorder, assets: list[str]) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline.graph import graph

    workspace = run.workspace
    nodes = {node.name: node for node in graph(workspace.workflow)}
    for name in assets:
        if name not in nodes:
            raise UserError(f"--only: there is no asset '{name}'. {suggestion(name, nodes)}")
    materialize(run, dagster_home(), "train_and_score", workspace.months, assets, started=history)
    for name in assets:
        if path := run.results[name].path:
            console.print(f"  {name} is in {os.path.relpath(path)}")
    if run.held_back:
        raise run.held_back


@click.command()
@click.argument("name")
@click.option("--months", metavar="A..B", help="Make these months again, changed or not.")
@click.option("--decide-again", is_flag=True, help="Apply today's policy to rows that already have a decision.")
@accept_options
def rescore(name: str, months: str | None, decide_again: bool, **accepted: Any) -> None:
    """The nightly job: rows, features and scores of the months that changed. It never trains."""
    history = _start_recorder()
    try:
        workspace = open_workspace(name)
    except UserError as error:
        from risk_pipeline.assets.describing import alert_of_failed_start

        alert_of_failed_start(Path.cwd(), name, error)
        raise
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline.night import stale_months
    from risk_pipeline.scoring import versions

    asked = _months(workspace, months) if months else workspace.months * decide_again
    versions.chosen(workspace)
    with shown_run(workspace) as run:
        _accept(run, **accepted)
        if not (chosen := asked or stale_months(run)):
            console.print("  No input has changed, so there is nothing to do.")
            return
        from risk_pipeline.assets.launch import materialize

        run.decide_again = decide_again
        materialize(run, dagster_home(), "rescore", chosen, only_stale=not asked, started=history)


@click.command()
@click.argument("name")
def plan(name: str) -> None:
    """Say what the next `rescore` would change, and why. It changes nothing."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console, print_table, progress
    from risk_pipeline.pipeline.rehearsal import rehearse

    with progress(workspace.name):
        found = rehearse(workspace)
    if len(table := found.table):
        print_table(list(table), ([*line[:2], *(f"{count:,}" for count in line[2:])] for line in table.values))
    else:
        console.print("  No score or decision would change.")
    if found.stops:
        console.print("\n  The night would stop, and leave the last results in place:")
        for change, text in found.changes.items():
            console.print(f"  - {text} [{change}]")
        options = "".join(f" --accept-change {change}" for change in found.changes)
        console.print(f"  If this is meant: risk-pipeline rescore {workspace.name}{options}")


def _months(workspace: "Workspace", text: str) -> list[str]:
    from risk_pipeline.workflow.values import parse_months

    if not workspace.workflow.time:
        raise UserError(f"--months: {workspace.name} has no `time`, and so no months. Leave the option out.")
    try:
        span = parse_months(text if ".." in text else f"{text}..{text}")
    except ValueError as error:
        raise UserError(f"--months: {error}.") from None
    months = [month for month in workspace.clock.months(span) if span.last or month <= workspace.months[-1]]
    if not months or not set(months) <= set(workspace.months):
        raise UserError(
            f"--months: {workspace.name} has {workspace.months[0]}..{workspace.months[-1]}. Choose within that."
        )
    return months


@click.command()
@click.argument("name")
@accept_options
def retrain(name: str, **accepted: Any) -> None:
    """Train on the latest rows whose labels are known, test, and score with the new version if it passes the gate."""
    history = _start_recorder()
    with shown_run(open_workspace(name), retraining=True) as run:
        _accept(run, **accepted)
        _run_all(run, history)


@click.command()
@click.argument("name")
def refit(name: str) -> None:
    """Refit the evaluated model on all mature rows, as a new version."""
    history = _start_recorder()
    workspace = open_workspace(name)
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console

    with shown_run(workspace) as run:
        materialize(run, dagster_home(), "train_and_score", workspace.months, ["sources", "refit"], started=history)
    console.print("  Unless another version is pinned, it scores from the next `rescore`.")
