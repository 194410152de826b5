"""Where a workflow keeps what is recorded live: in SQLite files of its store, or in the database `journal`."""

import re
from functools import partial
from typing import Literal, get_args

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.remote_secrets import scrubbed, with_variables
from risk_pipeline.store.folder import signature
from risk_pipeline.store.journal import Journal, SharedJournal

FOLDER = "recorded"
LONGEST_NAME = 40  # PostgreSQL cuts a table's name at 63 bytes
Kind = Literal["rows", "labels"]


def journal_of(workspace: Workspace, kind: Kind) -> Journal:
    if not (written := workspace.workflow.journal):
        return _in_store(workspace, kind)
    url, found = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", with_variables(written))
    if not found or url.count("@") > 1:  # the rest of a password, which errors would show
        raise UserError(f"journal: {written} is not a URL such as postgresql://USER:${{DB_PASSWORD}}@HOST/DATABASE.")
    name = re.sub(r"[^a-z0-9_]", "", workspace.name.lower())[:LONGEST_NAME]
    name += "" if name == workspace.name else f"_{signature(workspace.name)[:6]}"
    return SharedJournal(url, f"{name}_{FOLDER}_{kind}", partial(scrubbed, filled_url=url))


def move_to_database(workspace: Workspace) -> None:
    """What was recorded before `journal` named a database goes there too."""
    for kind in get_args(Kind) if workspace.workflow.journal else ():
        _in_store(workspace, kind).move_to(journal_of(workspace, kind))


def _in_store(workspace: Workspace, kind: Kind) -> Journal:
    return Journal(workspace.store / FOLDER / f"{kind}.sqlite", is_busy=kind == "rows")
