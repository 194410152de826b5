"""The commands that set a project up: init, ui and schema."""

import os
import re
import signal
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from risk_pipeline.cli.common import dagster_home, reading_options, workflows
from risk_pipeline.errors import UserError

PACKAGE = Path(__file__).parents[1]
# A wheel has the starting project inside the package, and a checkout is that project.
SHIPPED = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent
SCHEMA_FILE = "workflow.schema.json"
IGNORED = ".dagster/\n.tmp_dagster_home*/\n.logs_queue/\nlogs/\n.telemetry/\ndata/\n"


def _add(path: Path, text: str) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        click.echo(f"  {path}")


def _delay(text: str | None) -> timedelta | None:
    from risk_pipeline.workflow.values import parse_duration

    if re.fullmatch(r"\d+ ?m", text or ""):
        raise UserError(f"--known-after: '{text}' could be months or minutes. Write it in days, as in 365d.")
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise UserError(f"--known-after: {error}.") from None


@click.command()
@click.argument("file", required=False)
@click.argument("child_files", nargs=-1)
@click.option("--label", help="The label's column, if the guess is wrong.")
@click.option("--recipe", help="The recipe, if the guess is wrong.")
@click.option("--name", help="The workflow's name; by default the file's.")
@click.option("--known-after", help="How long after a row its label is known, such as 60d.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="The day from which a counter of time counts.")
@click.option("--delimiter", help="The character between cells, if the guess is wrong.")
@click.option("--header-row", type=click.IntRange(1), help="The row that holds the column names, counted from 1.")
@click.option("--names", help="The column names of a file without a header, with commas between them.")
@click.option("--date-format", help="An unusual spelling of days, in strftime's codes, such as %y/%m/%d.")
@click.option("--century", type=click.Choice([1900, 2000]), help="Whether a year such as 58 is 1958 or 2058.")
@reading_options
def init(
    file: str | None,
    child_files: tuple[str, ...],
    label: str | None,
    recipe: str | None,
    name: str | None,
    known_after: str | None,
    since: datetime | None,
    **reading: Any,
) -> None:
    """Start a project here from the examples, or draft a workflow from your own FILE. Nothing is overwritten.

    CHILD_FILES are further tables, such as customers or earlier transactions, whose joins are drafted too.
    """
    from risk_pipeline.workflow.json_schema import schema_text

    if file:
        from risk_pipeline.draft.drafting import draft

        name = re.sub(r"\W+", "_", name or Path(file).name.split(".")[0]).strip("_").lower() or "workflow"
        path = Path("workflows") / f"{name}.yaml"
        if path.exists():
            raise UserError(f"{path} is already there. Give the new workflow another `--name`.")
        given = {key: value for key, value in reading.items() if value is not None}
        given |= {"names": [each.strip() for each in given["names"].split(",")]} if "names" in given else {}
        text = draft(
            file, Path.cwd(), label, recipe, child_files, _delay(known_after), since.date() if since else None, **given
        )
        drafts = {path: f"# yaml-language-server: $schema=../{SCHEMA_FILE}\n{text}"}
    else:
        examples = sorted((SHIPPED / "workflows").rglob("*.yaml"))
        drafts = {path.relative_to(SHIPPED): path.read_text("utf-8") for path in examples}
    drafts |= {Path(each): (SHIPPED / each).read_text() for each in ("workspace.yaml", "dagster.yaml")}
    for path, text in (drafts | {Path(".gitignore"): IGNORED, Path(SCHEMA_FILE): schema_text()}).items():
        _add(path, text)
    Path("data/raw").mkdir(parents=True, exist_ok=True)
    click.echo(
        f"Read what was guessed in workflows/{name}.yaml, then: risk-pipeline run {name}"
        if file
        else "Next: risk-pipeline run"
    )


@click.command()
@click.option("--port", default=3000, type=click.IntRange(1, 65535), show_default=True)
def ui(port: int) -> None:
    """Dagster's UI and daemon on this machine only, with run history kept and telemetry off."""
    if not any(Path("workflows").glob("*.y*ml")):
        workflows(())
    place = ["-w", "workspace.yaml"] if Path("workspace.yaml").exists() else ["-m", "risk_pipeline.definitions"]
    command = [sys.executable, "-m", "dagster", "dev", *place, "--host", "127.0.0.1", "--port", str(port)]
    settings = {"PYTHONWARNINGS": "ignore:Function `dev_command`"}
    click.echo(f"Open http://127.0.0.1:{port}. Stop it with Ctrl-C.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in the background, and Dagster stops by it
    os.execve(sys.executable, command, settings | dict(os.environ) | {"DAGSTER_HOME": str(dagster_home())})


@click.command()
def schema() -> None:
    """Print the workflow file's JSON schema, for editors."""
    from risk_pipeline.workflow.json_schema import schema_text

    click.echo(schema_text(), nl=False)
