"""The `rows` stage: a month's rows, one for each id, joined, labelled and in time order."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.code import code_digest
from risk_pipeline.core.keys import among, row_hashes
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.monthly import Built, Monthly, Stamp
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import assemble
from risk_pipeline.inputs.repeats import SUPERSEDED, unique_rows
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.store.folder import signature

SETTINGS = (
    "join",
    "id",
    "keep_latest",
    "time",
    "label",
    "exclude",
    "rejects",
    "categories",
    "derive",
    "entities",
    "history",
)


def _signature(snapshot: Snapshot, month: str) -> str:
    manifest = snapshot.manifest
    shared = snapshot.remember(
        "rows' settings",
        lambda: signature(
            code_digest(),
            snapshot.workflow.settings(*SETTINGS),
            snapshot.layout.history_reads,
            [(f.name, f.type) for f in snapshot.layout.schema],
        ),
    )
    numbering = None if snapshot.workflow.id else _first_numbers(snapshot, month)
    joined = manifest.matches.get(month, ("", ""))[1]
    return signature(
        shared,
        manifest.main.digests(month),
        manifest.superseded.get(month),
        joined,
        numbering,
        manifest.labels.months.get(month),
    )


def _first_numbers(snapshot: Snapshot, month: str) -> list[int]:
    """Without an id: the number of the first row of each piece that has rows in the month."""
    pieces = snapshot.manifest.main.pieces
    starts = np.cumsum([0, *(piece.rows for piece in pieces)])
    return [int(start) for start, piece in zip(starts, pieces, strict=False) if month in piece.copies]


def _build(snapshot: Snapshot, month: str) -> Built:
    workflow, main = snapshot.workflow, snapshot.manifest.main
    rows = snapshot.staging.read(main, month, snapshot.clock.zone)
    set_aside: Counter[str] = Counter()
    if superseded := snapshot.manifest.superseded.get(month):
        rows = rows.filter(~among(row_hashes(rows.select(workflow.id)), np.array(superseded, np.uint64)))
        set_aside[SUPERSEDED] = main.rows(month) - len(rows)
    if not workflow.id:
        starts = np.repeat(_first_numbers(snapshot, month), [copy.rows for copy in main.copies(month)])
        rows = rows.set_column(rows.column_names.index("row"), "row", pc.add(rows["row"], starts.astype(np.int64)))
    keep, dropped = unique_rows(rows, workflow.id, workflow.keep_latest, main.name)
    rows = rows if keep.all() else rows.filter(keep)
    if workflow.time:
        rows = _in_time_order(rows, workflow.id_columns)
    rows = assemble(rows, snapshot.sides, workflow, snapshot.inputs).rows
    rows = labelling.labelled(snapshot, rows).cast(snapshot.layout.schema)
    if workflow.weight and (pc.min(rows[workflow.weight]).as_py() or 0) < 0:
        raise UserError(f"weight: column '{workflow.weight}' has negative values. Correct them.")
    label = rows[LABEL].to_numpy()
    stamp: Stamp = {
        "set_aside": set_aside + dropped,
        "good": int((label == 0).sum()),
        "bad": int((label == 1).sum()),
    }
    if snapshot.layout.has_history:
        stamp["days"] = _day_digests(rows.select(snapshot.layout.history_reads))
    return rows, stamp


def _in_time_order(rows: pa.Table, id: list[str]) -> pa.Table:
    """Ties go by id, so the order of the input's rows changes nothing."""
    order = pc.sort_indices(rows, [(column, "ascending") for column in (TIME, *id)]).to_numpy()
    return rows if (order[1:] > order[:-1]).all() else rows.take(order)


def _day_digests(rows: pa.Table) -> dict[str, int]:
    """What history reads of each UTC day, so that a later month is stale only if its windows reach a change."""
    day = rows[TIME].to_numpy().astype("datetime64[D]")
    starts = np.flatnonzero(np.r_[True, day[1:] != day[:-1]])[: len(day)]
    return dict(zip(map(str, day[starts]), np.add.reduceat(row_hashes(rows), starts).tolist(), strict=True))


ROWS = Monthly("rows", _signature, _build)


def accounts(snapshot: Snapshot) -> Stamp:
    """Rows read, kept and set aside by reason, over the whole table."""
    main = snapshot.manifest.main
    stamps = [ROWS.ensure(snapshot, month) for month in snapshot.months]
    outside = Counter(
        {"outside `months`": sum(main.rows(month) for month in main.months if month not in snapshot.months)}
    )
    set_aside = sum((Counter(stamp["set_aside"]) for stamp in stamps), main.set_aside + outside)
    return {
        "read": sum(piece.rows for piece in main.pieces),
        "kept": sum(stamp["rows"] for stamp in stamps),
        "set_aside": dict(set_aside),
    }
