"""Asking whether the inputs have changed, without reading them."""

from collections.abc import Collection
from enum import IntEnum

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import Manifest

Listing = list[tuple[str, str]]  # the name and fingerprint of each file, or of each month of a query


class Effort(IntEnum):
    """What it takes to tell whether a table has changed."""

    LOCAL = 0
    REMOTE = 1  # listing a bucket
    QUERY = 2  # counting rows, and the greatest value of `changed`
    READING = 3


def effort(table: Input) -> Effort:
    return max(
        (Effort.QUERY if source.changed else Effort.READING)
        if source.url
        else (Effort.REMOTE if "://" in str(source.path) else Effort.LOCAL)
        for source in table.sources
    )


def listings(workspace: Workspace, most: Effort, roles: Collection[str] | None = None) -> dict[str, Listing]:
    """By role, the tables that can be listed with this effort. One that is not there has an empty listing."""

    def listing(table: Input) -> Listing:
        try:
            return [(piece.name, piece.fingerprint) for piece in table.pieces(workspace.project)]
        except (UserError, OSError):  # the run meets the same fault, and reports it
            return []

    tables = {role: table for role, table in workspace.inputs.items() if roles is None or role in roles}
    return {role: listing(table) for role, table in tables.items() if effort(table) <= most}


def listings_in(manifest: Manifest) -> dict[str, Listing]:
    """The same for the tables as they were read. What retention keeps of a deleted file has no fingerprint."""
    return {
        role: [(piece.name, piece.fingerprint) for piece in table.pieces if piece.fingerprint]
        for role, table in manifest.tables.items()
    }
