"""The commands about what a store holds: models, erase and keys."""

import json
from pathlib import Path

import click

from risk_pipeline.cli.common import dagster_home, open_session


@click.command()
@click.argument("name")
@click.argument("version", type=int, required=False)
def models(name: str, version: int | None) -> None:
    """List the model versions, or show one's settings, inputs and libraries in full."""
    session = open_session(name)
    from risk_pipeline.cli.display import console, print_table
    from risk_pipeline.pipeline import versions
    from risk_pipeline.pipeline.store import signature

    if version is not None:
        click.echo(json.dumps(versions.numbered(session, version, "VERSION").record, indent=1, ensure_ascii=False))
        return
    pinned = session.workflow.model_version
    scoring, rows = pinned or versions.chosen(session).number, []
    for record in (each.record for each in versions.versions(session)):
        notes = {
            "pinned" if pinned else "scores": record["version"] == scoring,
            "challenger": record["version"] == session.workflow.challenger_version,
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
        f"\nEqual marks mean equal contents. `risk-pipeline models {session.name} VERSION` shows them in full."
    )


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def erase(name: str, file: Path) -> None:
    """Remove people from the store, the log and published tables, now and from later inputs.

    FILE lists them, under a header that names the columns that identify a person.
    """
    session = open_session(name)
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.cli.display import console, progress
    from risk_pipeline.pipeline import versions
    from risk_pipeline.pipeline.scoring import erasure

    versions.chosen(session)
    with progress(session.name), session.locked():
        versions.scoring(session)
        count = erasure.erase(session, file)
        materialize(session, dagster_home(), "rescore", session.months)
    console.print(
        f"  {count:,} rows were erased. Your input files, and models that were trained on them, are unchanged."
    )


@click.command()
@click.argument("name")
def keys(name: str) -> None:
    """Propose client keys: columns whose groups recur and share a label, in the training rows."""
    session = open_session(name)
    from risk_pipeline.cli.display import console, print_table, progress
    from risk_pipeline.pipeline.training.client_keys import proposals

    with progress(session.name), session.locked():
        table, lines = proposals(session)
    print_table(list(table.columns), table.itertuples(index=False))
    console.print(f"\nTo use the first, add this to workflows/{session.name}.yaml:\n\n{lines}")
