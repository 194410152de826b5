"""Removing people's rows from the store, the log and the published tables."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import among, key_codes, key_hashes
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.input_tables import respelled
from risk_pipeline.inputs.pieces import Hints, read_file
from risk_pipeline.names import fold, suggestion
from risk_pipeline.pipeline.run import Run
from risk_pipeline.scoring import score_log


def erase(run: Run, path: Path) -> int:
    """List the people, and remove their rows from what no later run rewrites. Returns how many rows they had.

    A rescore then makes the monthly tables, and all that comes from them, again without these rows.
    """
    snapshot = run.read_inputs()  # a fault must stop us here, since erasing resets what inputs are compared with
    workflow, known = snapshot.workflow, snapshot.layout.schema.names
    if not workflow.id:
        raise UserError(f"{snapshot.name} has no `id`, so its rows cannot be told apart later. Set `id` first.")
    people = read_file(path, Hints({fold(name): "text" for name in known}, tuple(known)))
    people = people.rename_columns(respelled(people.column_names, known))
    for name in people.column_names:
        if name not in known:
            raise UserError(f"{path}: '{name}' is not a column of {snapshot.name}. {suggestion(name, known)}")
    people = people.filter(key_codes(people) >= 0)
    wanted, ids = key_hashes(people), []
    for month in snapshot.manifest.main.months:  # the log may hold months that `months` no longer does
        rows = ROWS.read(snapshot, month, [*workflow.id, *people.column_names])
        ids.append(rows.select(workflow.id).filter(among(key_hashes(rows.select(people.column_names)), wanted)))
    theirs, erased = pa.concat_tables(ids), run.workspace.staging.erased
    erased.add(theirs)  # by id too, for the tables that know a row but not its person
    erased.add(people)
    for file in score_log.files(snapshot):
        entries = pq.read_table(file)
        if (mask := erased.mask(entries)).any():
            snapshot.store.write_table(file, entries.filter(~mask), durable=True)
    shutil.rmtree(snapshot.store / "fit", ignore_errors=True)
    run.read_inputs()
    return len(theirs)
