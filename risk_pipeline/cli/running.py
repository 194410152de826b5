"""The commands that write to a store: run, rescore and refit."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run, workflows
from risk_pipeline.cli.warm_up import compile_ahead
from risk_pipeline.errors import HeldBack, UserError
from risk_pipeline.names import suggestion

if TYPE_CHECKING:
    from risk_pipeline.dataset.snapshot import Workspace
    from risk_pipeline.pipeline.run import Run

accept_option = click.option("--accept", is_flag=True, help="Take the inputs even if rows or columns were lost.")


@click.command()
@click.argument("names", nargs=-1)
@click.option("--only", "assets", multiple=True, metavar="ASSET", help="Make just this asset, such as a slow study.")
@accept_option
def run(names: tuple[str, ...], assets: tuple[str, ...], accept: bool) -> None:
    """Train and score: materialize the whole graph of these workflows, or of all."""
    chosen = workflows(names)
    if any(workflow.entities for workflow in chosen.values()):
        compile_ahead()
    from risk_pipeline.dataset.snapshot import Workspace

    failures: list[UserError] = []
    for name, workflow in chosen.items():
        try:
            with shown_run(Workspace.at(Path.cwd(), name, workflow)) as run:
                _run_only(run, list(assets), accept) if assets else _run_all(run, accept)
        except UserError as error:
            failures.append(error if isinstance(error, HeldBack) else UserError(f"workflows/{name}.yaml: {error}"))
    if failures:
        kind = HeldBack if all(isinstance(each, HeldBack) for each in failures) else UserError
        raise kind("\n".join(map(str, failures)))


def _run_all(run: "Run", accept: bool) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import print_results
    from risk_pipeline.store.folder import read_record

    materialize(run, dagster_home(), "train_and_score", run.workspace.months, accept=accept)
    print_results(run.workspace.store.root, read_record(run.workspace.store / "metrics.json"))
    if run.held_back:
        raise run.held_back


def _run_only(run: "Run", assets: list[str], accept: bool) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline.graph import graph

    workspace = run.workspace
    nodes = {node.name: node for node in graph(workspace.workflow)}
    for name in assets:
        if name not in nodes:
            raise UserError(f"--only: there is no asset '{name}'. {suggestion(name, nodes)}")
    materialize(run, dagster_home(), "some_assets", workspace.months, assets, accept=accept)
    for name in assets:
        if nodes[name].runs == "on request":
            console.print(f"  The results are in data/store/{workspace.name}/studies/{name}.html")


@click.command()
@click.argument("name")
@click.option("--months", metavar="A..B", help="Make these months again, changed or not.")
@click.option("--decide-again", is_flag=True, help="Apply today's policy to rows that already have a decision.")
@accept_option
def rescore(name: str, months: str | None, decide_again: bool, accept: bool) -> None:
    """The nightly job: rows, features and scores of the months that changed. It never trains."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline.night import stale_months
    from risk_pipeline.scoring import versions

    asked = _months(workspace, months) if months else workspace.months * decide_again
    versions.chosen(workspace)
    with shown_run(workspace) as run:
        if not (chosen := asked or (workspace.months if accept else stale_months(run))):
            console.print("  No input has changed, so there is nothing to do.")
            return
        from risk_pipeline.assets.launch import materialize

        run.decide_again = decide_again
        materialize(run, dagster_home(), "rescore", chosen, only_stale=not asked, accept=accept)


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
@accept_option
def retrain(name: str, accept: bool) -> None:
    """Train on the latest rows whose labels are known, test, and score with the new version if it passes the gate."""
    with shown_run(open_workspace(name), retraining=True) as run:
        _run_all(run, accept)


@click.command()
@click.argument("name")
def refit(name: str) -> None:
    """Refit the evaluated model on all mature rows, as a new version."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console
    from risk_pipeline.training.refit import refit_on_all_rows

    with shown_run(workspace) as run:
        version = refit_on_all_rows(run.read_inputs())
    record = version.record
    console.print(
        f"  Version {version.number} is version {record['refit_of']} refitted on {record['training_rows']:,} rows, "
        f"and has no test of its own. Unless another is pinned, it scores from the next `rescore`."
    )
