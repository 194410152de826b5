"""The commands about what a store holds: erase and keys."""

from pathlib import Path

import click

from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def erase(name: str, file: Path) -> None:
    """Remove people from the store, the log and published tables, now and from later inputs.

    FILE lists them, under a header that names the columns that identify a person.
    """
    workspace = open_workspace(name)
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline import erasure
    from risk_pipeline.scoring import versions

    versions.chosen(workspace)
    with shown_run(workspace) as run:
        versions.champion(run.snapshot.views)
        count = erasure.erase(run, file)
        materialize(run, dagster_home(), "rescore", workspace.months)
    console.print(
        f"  {count:,} rows were erased. Your input files, and models that were trained on them, are unchanged."
    )


@click.command()
@click.argument("name")
def keys(name: str) -> None:
    """Propose client keys: columns whose groups recur and share a label, in the training rows."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console, print_table
    from risk_pipeline.draft.key_proposals import proposals

    with shown_run(workspace) as run:
        table, lines = proposals(run.read_inputs())
    print_table(list(table.columns), table.itertuples(index=False))
    console.print(f"\nTo use the first, add this to workflows/{workspace.name}.yaml:\n\n{lines}")
