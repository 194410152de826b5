"""The commands about what a store holds: models, erase and keys."""

import json
from pathlib import Path

import click

from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run


@click.command()
@click.argument("name")
@click.argument("version", type=int, required=False)
def models(name: str, version: int | None) -> None:
    """List the model versions, or show one's settings, inputs and libraries in full."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console, print_table
    from risk_pipeline.scoring import versions
    from risk_pipeline.store.folder import signature

    if version is not None:
        click.echo(json.dumps(versions.numbered(workspace, version, "VERSION").record, indent=1, ensure_ascii=False))
        return
    pinned = workspace.workflow.model_version
    scoring, rows = pinned or versions.chosen(workspace).number, []
    for record in (each.record for each in versions.versions(workspace)):
        notes = {
            "pinned" if pinned else "scores": record["version"] == scoring,
            "challenger": record["version"] == workspace.workflow.challenger_version,
            "clearly worse": not record["passed"],
            f"refit of {record['refit_of']}, whose figures these are": record["refit_of"],
        }
        figures = [record["figures"][key] for key in ("auc", "average_precision", "rows")]
        marks = [signature(record[key])[:8] for key in ("settings", "inputs", "libraries")]
        state = ", ".join(note for note, holds in notes.items() if holds)
        rows.append(
            [
                record["version"],
                record["trained_at"][:16],
                record["model"],
                record["training_rows"],
                *figures,
                *marks,
                state,
            ]
        )
    print_table(
        [
            "version",
            "trained (UTC)",
            "model",
            "train rows",
            "AUC",
            "AP",
            "test rows",
            "settings",
            "inputs",
            "libraries",
            "",
        ],
        rows,
    )
    console.print(
        f"\nEqual marks mean equal contents. `risk-pipeline models {workspace.name} VERSION` shows them in full."
    )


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
        versions.scoring(run.snapshot)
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
