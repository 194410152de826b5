"""The commands about model versions: models, accept and note."""

import json

import click

from risk_pipeline.cli.common import open_workspace, shown_run


@click.command()
@click.argument("name")
@click.argument("numbers", metavar="[VERSION [OTHER]]", type=int, nargs=-1)
def models(name: str, numbers: tuple[int, ...]) -> None:
    """List the model versions, show one in full, or show what differs between two."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console, print_table
    from risk_pipeline.scoring import versions
    from risk_pipeline.scoring.version_differences import differences_between, version_table

    if len(numbers) > 2:
        raise click.UsageError("Give one version to see it, or two to compare them.")
    asked = [versions.numbered(workspace, number, "VERSION") for number in numbers]
    if len(asked) == 1:
        click.echo(json.dumps(asked[0].standing | asked[0].record, indent=1, ensure_ascii=False))
    elif asked:
        print_table(["", "", *(f"version {number}" for number in numbers)], differences_between(*asked))
    else:
        table = version_table(workspace)
        print_table(list(table), table.astype(object).where(table.notna(), None).values)
        console.print(f"\n`risk-pipeline models {workspace.name} 1 2` shows what differs between two versions.")


@click.command()
@click.argument("name")
@click.argument("number", metavar="VERSION", type=int)
@click.option("--note", help="Why it is accepted. The note stays with the version.")
def accept(name: str, number: int, note: str | None) -> None:
    """Let a version that the gate held back score."""
    workspace = open_workspace(name)
    from risk_pipeline.scoring import versions
    from risk_pipeline.training.report_status import restate

    with shown_run(workspace) as run:
        version = versions.numbered(workspace, number, "VERSION")
        versions.amend(run.workspace, version, accepted=True, **({"note": note} if note else {}))
        restate(run.workspace)
    scoring = versions.chosen(workspace).number
    click.echo(
        f"  Version {number} is accepted. It scores from the next `risk-pipeline rescore {workspace.name}`."
        if scoring == number
        else f"  Version {number} is accepted, but version {scoring} is pinned or newer, and so goes on scoring. "
        f"To change that, write `model_version: {number}`."
    )


@click.command()
@click.argument("name")
@click.argument("number", metavar="VERSION", type=int)
@click.argument("text")
def note(name: str, number: int, text: str) -> None:
    """Attach a note to a version, in place of any that it has."""
    workspace = open_workspace(name)
    from risk_pipeline.scoring import versions
    from risk_pipeline.training.report_status import restate

    with shown_run(workspace) as run:
        versions.amend(run.workspace, versions.numbered(workspace, number, "VERSION"), note=text)
        restate(run.workspace)
    click.echo(f"  Version {number} has the note.")
