"""What the commands share: finding workflows, and errors without tracebacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from risk_pipeline.errors import HeldBack, UserError
from risk_pipeline.names import suggestion

if TYPE_CHECKING:
    from risk_pipeline.dataset.snapshot import Workspace
    from risk_pipeline.pipeline.run import Run
    from risk_pipeline.workflow.schema import Workflow

HELD_BACK = 3  # the exit code of a run whose new version did not pass the gate


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except HeldBack as error:
            click.echo(str(error))
            ctx.exit(HELD_BACK)
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from None


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Options that settle what a file leaves open."""
    options = [
        click.option("--sheet", help="The sheet of an Excel workbook."),
        click.option("--encoding", help="The encoding of a file that is not Unicode, such as gbk."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal sign."),
        click.option("--day-first/--month-first", default=None, help="The order in dates such as 01/02/2024."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def workflows(names: tuple[str, ...]) -> dict[str, "Workflow"]:
    """These workflows, or all. Every mistake in them is reported before any work starts."""
    from risk_pipeline.workflow.load import load, workflow_files

    files = workflow_files(Path())
    if not files:
        raise UserError(
            "There is no workflows/NAME.yaml here. Go to a project, or start one with `risk-pipeline init`."
        )
    found, mistakes = {}, []
    for given in names or files:
        name = given if given in files else Path(given).stem
        try:
            if name not in files:
                raise UserError(f"There is no workflow '{given}'. {suggestion(name, files)}")
            found[name] = load(files[name])
        except UserError as error:
            mistakes.append(str(error))
    if mistakes:
        raise UserError("\n".join(mistakes))
    return found


def open_workspace(name: str) -> "Workspace":
    [(name, workflow)] = workflows((name,)).items()
    from risk_pipeline.dataset.snapshot import Workspace

    return Workspace.at(Path.cwd(), name, workflow)


@contextmanager
def shown_run(workspace: "Workspace", retraining: bool = False) -> Iterator["Run"]:
    """A run whose progress goes to the terminal."""
    from risk_pipeline.cli.display import progress
    from risk_pipeline.pipeline.run import running

    with progress(workspace.name), running(workspace, retraining=retraining) as run:
        yield run


def dagster_home() -> Path:
    from risk_pipeline.assets.home import home_of

    return home_of(Path.cwd())
