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
@click.option(
    "--with",
    "children",
    multiple=True,
    type=(str, click.Path(exists=True, dir_okay=False, path_type=Path)),
    metavar="TABLE FILE",
    help="Rows of a joined table that it does not hold yet, such as the applicants' accounts.",
)
@reading_options
def score(name: str, file: Path, out: Path, children: tuple[tuple[str, Path], ...], **reading: Any) -> None:
    """Score new rows with the current model and the stored history."""
    workspace = open_workspace(name)
    from risk_pipeline.publishing.files import check_format, write_table
    from risk_pipeline.scoring.new_rows import NewRows
    from risk_pipeline.scoring.route import Route

    check_format(out)
    for given in (file, *dict(children).values()):
        if out.exists() and out.samefile(given):
            raise UserError(f"--out would overwrite {given}. Name another file.")
    reading = {key: value for key, value in reading.items() if value is not None}
    scores, set_aside = Route(workspace).score(NewRows(file, dict(children), reading=reading))
    write_table(scores, out)
    aside = "".join(f"; {count:,} set aside: {reason}" for reason, count in set_aside.items())
    click.echo(f"{len(scores):,} row{'s' * (len(scores) != 1)} scored{aside}. The scores are in {out}.")
    if "no_rows_in" in scores:
        for table, count in scores["no_rows_in"].dropna().str.split(", ").explode().value_counts().items():
            click.echo(f"{count:,} of them found no row in {table}.")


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
