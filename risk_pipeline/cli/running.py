"""The commands that write to a store: run, rescore and refit."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from risk_pipeline.cli.common import dagster_home, import_xgboost_alone, open_session, workflows
from risk_pipeline.cli.head_start import compile_ahead
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion

if TYPE_CHECKING:
    from risk_pipeline.pipeline.session import Session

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
    from risk_pipeline.cli.display import progress
    from risk_pipeline.pipeline.session import Session

    import_xgboost_alone()
    failures = []
    for name, workflow in chosen.items():
        try:
            with progress(name), Session(Path.cwd(), name, workflow).locked() as session:
                _run_only(session, list(assets), accept) if assets else _run_all(session, accept)
        except UserError as error:
            failures.append(f"workflows/{name}.yaml: {error}")
    if failures:
        raise UserError("\n".join(failures))


def _run_all(session: "Session", accept: bool) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import print_results
    from risk_pipeline.pipeline.store import read_record

    materialize(session, dagster_home(), "train_and_score", session.months, accept=accept)
    print_results(session.store.root, read_record(session.store / "metrics.json"))


def _run_only(session: "Session", assets: list[str], accept: bool) -> None:
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline.graph import graph

    nodes = {node.name: node for node in graph(session.workflow)}
    for name in assets:
        if name not in nodes:
            raise UserError(f"--only: there is no asset '{name}'. {suggestion(name, nodes)}")
    materialize(session, dagster_home(), "some_assets", session.months, assets, accept=accept)
    for name in assets:
        if nodes[name].runs == "on request":
            console.print(f"  The results are in data/store/{session.name}/studies/{name}.html")


@click.command()
@click.argument("name")
@click.option("--months", metavar="A..B", help="Make these months again, changed or not.")
@accept_option
def rescore(name: str, months: str | None, accept: bool) -> None:
    """The nightly job: rows, features and scores of the months that changed. It never trains."""
    session = open_session(name)
    from risk_pipeline.cli.display import console, progress
    from risk_pipeline.pipeline import versions
    from risk_pipeline.pipeline.night import stale_months

    asked = _months(session, months) if months else None
    versions.chosen(session)
    with progress(session.name), session.locked():
        if not (chosen := asked or (session.months if accept else stale_months(session))):
            console.print("  No input has changed, so there is nothing to do.")
            return
        from risk_pipeline.assets.launch import materialize

        import_xgboost_alone()
        materialize(session, dagster_home(), "rescore", chosen, only_stale=not asked, accept=accept)


def _months(session: "Session", text: str) -> list[str]:
    from risk_pipeline.workflow.values import parse_months

    if not session.workflow.time:
        raise UserError(f"--months: {session.name} has no `time`, and so no months. Leave the option out.")
    try:
        span = parse_months(text if ".." in text else f"{text}..{text}")
    except ValueError as error:
        raise UserError(f"--months: {error}.") from None
    months = [month for month in session.clock.months(span) if span.last or month <= session.months[-1]]
    if not months or not set(months) <= set(session.months):
        raise UserError(f"--months: {session.name} has {session.months[0]}..{session.months[-1]}. Choose within that.")
    return months


@click.command()
@click.argument("name")
def refit(name: str) -> None:
    """Refit the evaluated model on all mature rows, as a new version."""
    session = open_session(name)
    from risk_pipeline.cli.display import console, progress
    from risk_pipeline.pipeline.training.refit import refit_on_all_rows

    with progress(session.name), session.locked():
        version = refit_on_all_rows(session)
    record = version.record
    console.print(
        f"  Version {version.number} is version {record['refit_of']} refitted on {record['training_rows']:,} rows, "
        f"and has no test of its own. Unless another is pinned, it scores from the next `rescore`."
    )
