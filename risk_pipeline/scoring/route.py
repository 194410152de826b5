"""The route from new rows to their scores, for `score`, `Scorer` and served pages. Nothing is stored.

A night takes the same steps (`assemble`, the history engine, `with_features`, `scored`) a month at a time.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline import names
from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.feature_months import features_of_new
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import assemble
from risk_pipeline.inputs import intake
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.repeats import unique_rows
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.scoring import score_months, versions
from risk_pipeline.scoring.alignment import aligned, shared_id


def ready_to_score(workspace: Workspace) -> Snapshot:
    """The accepted inputs, with the versions that score loaded, so that nothing changes under the caller."""
    return versions.champion(workspace.as_accepted())


def score_file(snapshot: Snapshot, path: Path, reading: dict[str, Any]) -> tuple[pa.Table, dict[str, int]]:
    """Scores in the file's order, and the rows set aside by reason."""
    return score_new(snapshot, lambda view: intake.accept_file(view.inputs[MAIN], path, reading), str(path))


def score_frame(snapshot: Snapshot, rows: intake.Rows) -> pa.Table:
    where = "the data frame"
    return score_new(snapshot, lambda view: intake.accept(view.inputs[MAIN], rows, where), where)[0]


def score_new(snapshot: Snapshot, read: Callable[[Snapshot], pa.Table], where: str) -> tuple[pa.Table, dict[str, int]]:
    """`read` gives the rows as a view reads them: a challenger may do so otherwise than the champion."""

    given = functools.cache(read)

    @functools.cache
    def whole(view: Snapshot) -> tuple[pa.Table, dict[str, int]]:
        return _whole_rows(view, given(view), where)

    def fetch(view: Snapshot, wanted: list[str]) -> pa.Table:
        present = given(view).column_names
        for column in sorted(_needed(view, wanted) & view.manifest.main.types.keys() - set(present)):
            hint = names.suggestion(column, present)
            raise UserError(f"{where} has no column '{column}', which the model or a rule needs. {hint}")
        table = features_of_new(view, whole(view)[0], wanted)
        if view is snapshot:
            return table
        id = shared_id(snapshot, view)
        return aligned(table, whole(view)[0].select(id), whole(snapshot)[0].select(id))

    scored = score_months.scored(snapshot, fetch, snapshot.workflow.reasons.model_copy(update={"rows": "all"}))
    rows, set_aside = whole(snapshot)
    if snapshot.workflow.client_mean and len(rows):
        scored = scored.append_column("client_probability", pa.array(_client_means(snapshot, rows, scored)))
    return scored, set_aside


features_of = features_of_new


def _whole_rows(snapshot: Snapshot, table: pa.Table, where: str) -> tuple[pa.Table, dict[str, int]]:
    """The rows as the `rows` stage would make them, in the order given."""
    workflow, main, layout = snapshot.workflow, snapshot.inputs[MAIN], snapshot.layout
    types = snapshot.manifest.main.types
    for column in filter(None, [main.time and TIME, *workflow.id[:1] * (len(workflow.id) == 1)]):
        if table[column].null_count:
            row = pc.index(table[column].is_null(), True).as_py() + 1
            raise UserError(
                f"{where}: row {row} has no value in '{main.time if column == TIME else column}'. Fill it in."
            )
    joined = {f.name: str(f.type) for f in layout.schema if f.name in layout.copy_of and f.name in table.column_names}
    given = with_types(table, joined, where, snapshot.clock.zone) if joined else None
    rows = intake.completed(main, table)
    keep, set_aside = unique_rows(rows, workflow.id, workflow.keep_latest, where)
    sides = {
        role: snapshot.staging.current(side, snapshot.manifest.tables[role])
        for role, side in snapshot.inputs.items()
        if role in workflow.joins
    }
    rows = assemble(rows, sides, workflow, snapshot.inputs, given).rows.filter(keep)
    label_sources = layout.sources_of([workflow.label.column or ""]) & types.keys()
    if any(name not in table.column_names or table[name].null_count == len(table) for name in label_sources):
        # What a derived label makes of no value at all is no label.
        rows = rows.set_column(rows.column_names.index(LABEL), LABEL, [np.full(len(rows), np.nan, np.float32)])
    return labelling.relabelled(snapshot, rows, labelling.current_reports(snapshot)), dict(set_aside)


def _needed(snapshot: Snapshot, read: list[str]) -> set[str]:
    layout = snapshot.layout
    inputs = [column for name in read if name in layout.every_origin for column in layout.every_origin[name].inputs]
    needed = layout.sources_of([*read, *inputs])
    if needed & layout.copy_of.keys():
        needed |= {column for join in snapshot.workflow.join for column in join.our_columns}
    return needed


def _client_means(snapshot: Snapshot, rows: pa.Table, scored: pa.Table) -> np.ndarray:
    time, id = rows[TIME].to_numpy(), snapshot.workflow.id
    columns = list(dict.fromkeys([*score_months.client_key(snapshot), TIME]))
    parts = []
    for month in score_months.months_averaged(snapshot, time.min(), snapshot.clock.month_of(time.max())):
        past = score_months.client_rows(snapshot, month)
        past = past.filter(~among(key_hashes(past.select(id or columns)), key_hashes(rows.select(id or columns))))
        parts.append(past.select([*columns, "_probability"]))
    parts.append(rows.select(columns).append_column("_probability", scored["probability"]))
    return score_months.client_means(snapshot, pa.concat_tables(parts, promote_options="permissive"))[-len(rows) :]
