"""The commands about what a store holds: erase and keys."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run
from risk_pipeline.errors import UserError

if TYPE_CHECKING:
    from risk_pipeline.dataset.snapshot import Workspace


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def erase(name: str, file: Path) -> None:
    """Remove people from the project's stores, logs and published tables, now and from later inputs.

    FILE lists them, under a header that names the columns of workflow NAME that identify a person.
    """
    workspace = open_workspace(name)
    from risk_pipeline.assets.history import forget
    from risk_pipeline.cli.display import console
    from risk_pipeline.pipeline import erasure

    people, erased = erasure.listed_people(workspace, file), workspace.staging.erased
    entry = erased.entry(people, are_ids=people.column_names == workspace.workflow.id)
    found = {each: erasure.find(each, entry) for each in erasure.stores_of_project(workspace)}
    if not any(each.rows + each.others for each in found.values()) and not erased.mask(people).any():
        raise UserError(f"Nobody in {file} is in the store, so nothing was erased. Check the column and the values.")
    erased.add([entry])
    left: list[str] = []
    for each, held in found.items():
        _purge(each, rescore=bool(held.rows + held.others) or each is workspace)
        console.print(f"  {held.rows:,} rows were erased.")
        if numbers := erasure.versions_that_hold(each, held.texts):
            console.print(
                f"  ! Version {', '.join(map(str, numbers))} of {each.name} holds a name or other text of theirs. Put "
                f"that column under `ignore`, train again, and delete the version's folder in {each.store / 'models'}.",
                style="yellow",
            )
        left += erasure.leftovers(replace(each), held.texts)
    texts = {text for held in found.values() for text in held.texts if len(text) >= erasure.SHORTEST}
    if count := forget(dagster_home(), [each.name for each in found], texts):
        console.print(f"  {count} runs that may quote them were deleted from Dagster's history.")
    if left:
        raise UserError(f"A search still finds them in: {', '.join(left)}. Delete that, and run this again.")
    console.print("  A search of the store finds no row of theirs. Your input files and backups are unchanged.")


def _purge(workspace: "Workspace", rescore: bool) -> None:
    """Opening a run purges the store. Other rows' history is then made again, from the inputs as last accepted."""
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.scoring import versions
    from risk_pipeline.workflow.load import workflow_files

    with shown_run(workspace) as run:
        if rescore and workspace.name in workflow_files(workspace.project) and versions.incumbent(workspace):
            run.has_read_inputs = True
            materialize(run, dagster_home(), "rescore", workspace.months)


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
