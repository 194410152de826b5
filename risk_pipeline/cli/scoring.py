"""The commands that use a model and leave the store alone: score and explain."""

from pathlib import Path
from typing import Any

import click

from risk_pipeline.cli.common import open_workspace, reading_options
from risk_pipeline.errors import UserError


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv, .tsv, .parquet or .xlsx file.",
)
@reading_options
def score(name: str, file: Path, out: Path, **reading: Any) -> None:
    """Score new rows with the current model and the stored history."""
    workspace = open_workspace(name)
    from risk_pipeline.core.keys import to_frame
    from risk_pipeline.publishing.files import check_format, write_table
    from risk_pipeline.scoring.route import ready_to_score, score_file

    check_format(out)
    if out.exists() and out.samefile(file):
        raise UserError(f"--out would overwrite {file}. Name another file.")
    scores, set_aside = score_file(
        ready_to_score(workspace), file, {key: value for key, value in reading.items() if value is not None}
    )
    write_table(to_frame(scores), out)
    aside = "".join(f"; {count:,} set aside: {reason}" for reason, count in set_aside.items())
    click.echo(f"{len(scores):,} row{'s' * (len(scores) != 1)} scored{aside}. The scores are in {out}.")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("id", nargs=-1, required=True)
@click.option("--top", default=10, type=click.IntRange(1), show_default=True, help="How many columns to show.")
def explain(name: str, id: tuple[str, ...], top: int) -> None:
    """Show why a row got its score, and every score that it was issued."""
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console, print_table
    from risk_pipeline.scoring.explanation import explanation
    from risk_pipeline.scoring.route import ready_to_score

    found = explanation(ready_to_score(workspace), list(id))
    console.print(found.summary)
    for title, frame in (
        (found.caption, found.columns.head(top)),
        ("Scores as they were issued", found.issued),
    ):
        console.print(f"\n{title}", style="bold")
        print_table(list(frame.columns), frame.astype(object).where(frame.notna(), None).itertuples(index=False))
