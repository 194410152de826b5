"""Keeping tables on disk until they are wanted, so that many months never fill the memory."""

import tempfile
import weakref
from collections.abc import Callable

import pyarrow as pa


def spooled(table: pa.Table) -> Callable[[], pa.Table]:
    """Write a table to a nameless temporary file, and return the function that loads it."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())

    def load() -> pa.Table:
        return pa.ipc.open_file(file).read_all()

    weakref.finalize(load, file.close)
    return load
