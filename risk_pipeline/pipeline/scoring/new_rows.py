"""Scoring rows from a file, with the stored model and history. The rows are not stored."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline import names
from risk_pipeline.core.compiled import in_threads
from risk_pipeline.errors import UserError
from risk_pipeline.features import history
from risk_pipeline.names import TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.assembly import assemble
from risk_pipeline.pipeline.features import reach_start, with_features
from risk_pipeline.pipeline.reading.manifest import MAIN
from risk_pipeline.pipeline.reading.staging import with_types
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring import scores
from risk_pipeline.pipeline.session import Session
from risk_pipeline.tables.keys import among, key_hashes, to_frame
from risk_pipeline.tables.repeats import unique_rows
from risk_pipeline.tables.sources import read_file

LABELS = (names.LABEL, names.KNOWN_AT, names.GOOD_FROM)


def score_file(session: Session, path: Path, reading: dict[str, Any] | None = None) -> tuple[pa.Table, dict[str, int]]:
    """Scores in the file's order, and the rows set aside by reason."""
    versions.chosen(session)
    like = session.workflow.table[0].model_copy(update={"path": str(path), **reading} if reading else {})
    table = read_file(path, session.inputs[MAIN].hints(session.manifest.main), like)
    return score_table(session, table, str(path))


def score_table(session: Session, table: pa.Table, where: str = "the rows") -> tuple[pa.Table, dict[str, int]]:
    table = session.inputs[MAIN].prepared(table, where, session.layout.schema.names)
    rows, set_aside = _whole_rows(session, table, where)
    label_sources = (
        session.layout.sources_of([session.workflow.label.column or ""]) & session.manifest.main.types.keys()
    )
    has_labels = all(name in table.column_names and table[name].null_count < len(table) for name in label_sources)
    reasons = session.workflow.reasons.model_copy(update={"rows": "all"})
    scored = scores.scored(session, _features(session, rows, has_labels), reasons)
    if session.workflow.client_mean and len(rows):
        scored = scored.append_column("client_probability", pa.array(_client_means(session, rows, scored)))
    return scored, set_aside


def _whole_rows(session: Session, table: pa.Table, where: str) -> tuple[pa.Table, dict[str, int]]:
    """The rows as the `rows` stage would make them, in the order given."""
    workflow, main, layout = session.workflow, session.inputs[MAIN], session.layout
    types = session.manifest.main.types
    for column in sorted(_needed(session) & types.keys() - set(table.column_names)):
        raise UserError(
            f"{where} has no column '{column}', which the model needs. {names.suggestion(column, table.column_names)}"
        )
    for column in filter(None, [main.time and TIME, *workflow.id[:1] * (len(workflow.id) == 1)]):
        if table[column].null_count:
            row = pc.index(table[column].is_null(), True).as_py() + 1
            raise UserError(
                f"{where}: row {row} has no value in '{main.time if column == TIME else column}'. Fill it in."
            )
    texts = [field.name for field in table.schema if field.type == pa.string() and field.name in types]
    always_empty = types.keys() - session.manifest.main.kinds.keys()
    types |= dict.fromkeys({*workflow.id, *main.unused, *always_empty}.intersection(texts), "string")
    joined = {f.name: str(f.type) for f in layout.schema if f.name in layout.copy_of and f.name in table.column_names}
    given = with_types(table, joined, where, session.clock.zone) if joined else None
    rows = with_types(table, types, where, session.clock.zone)
    keep, set_aside = unique_rows(rows, workflow.id, workflow.keep_latest, where)
    sides = {
        role: session.staging.current(side, session.manifest.tables[role])
        for role, side in session.inputs.items()
        if role != MAIN
    }
    return assemble(rows, sides, workflow, session.inputs, given).rows.filter(keep), dict(set_aside)


def _needed(session: Session) -> set[str]:
    layout, read = session.layout, scores.columns_read(session)
    inputs = [column for name in read if name in layout.origins for column in layout.origins[name].inputs]
    needed = layout.sources_of([*read, *inputs])
    if needed & layout.copy_of.keys():
        needed |= {column for join in session.workflow.join for column in join.key}
    return needed


def _features(session: Session, rows: pa.Table, has_labels: bool) -> pa.Table:
    """The rows' features, and any other column that scoring reads. They see each other and the stored past."""
    context, wanted = rows, np.arange(len(rows))
    if session.layout.history.features and len(rows):
        context = _with_past(session, rows, has_labels)
        order = np.argsort(context[TIME].to_numpy(), kind="stable")
        context, wanted = context.take(order), np.argsort(order)[len(context) - len(rows) :]
    features = with_features(session, rows, context, wanted)
    for name in set(scores.columns_read(session)) - set(features.column_names):
        features = features.append_column(name, rows[name])
    return features


def _identity(session: Session) -> list[str]:
    """The columns that tell when a new row is a stored one, which must not be counted twice."""
    return session.workflow.id or [TIME, *session.layout.history.reads]


def _with_past(session: Session, rows: pa.Table, has_labels: bool) -> pa.Table:
    """The stored rows that these can see, then these."""
    plan, reads, clock = session.layout.history, session.layout.history_reads, session.clock
    time = rows[TIME].to_numpy()
    first, last = clock.month_of(reach_start(session, time.min())), clock.month_of(time.max())
    months = [
        m for m in session.months if m in session.manifest.main.months and (plan.looks_ahead or first <= m <= last)
    ]
    if not months:
        return rows.select(reads)
    new_keys = to_frame(rows.select(plan.reads))

    def related(some: list[str]) -> pa.Table:
        stored = pa.concat_tables(ROWS.read(session, month, [*reads, *_identity(session)]) for month in some)
        return stored.filter(history.related(plan, to_frame(stored.select(plan.reads)), new_keys))

    # A link can lead from one month to another.
    past = pa.concat_tables(in_threads(related, [months] if plan.links else [[month] for month in months]))
    stored_ids, new_ids = (key_hashes(each.select(_identity(session))) for each in (past, rows))
    twin = pc.index_in(pa.array(new_ids), pa.array(stored_ids))
    # A stored row that comes again without its label keeps the label that it has.
    inherits = pc.and_(twin.is_valid(), pc.or_(pc.is_nan(rows[names.LABEL]), not has_labels))
    new = {
        name: pc.if_else(inherits, past[name].take(twin), rows[name]) if name in LABELS else rows[name]
        for name in reads
    }
    return pa.concat_tables(
        [past.select(reads).filter(~among(stored_ids, new_ids)), pa.table(new)], promote_options="permissive"
    )


def _client_means(session: Session, rows: pa.Table, scored: pa.Table) -> np.ndarray:
    time, id = rows[TIME].to_numpy(), session.workflow.id
    columns = list(dict.fromkeys([*scores.client_key(session), TIME]))
    parts = []
    for month in scores.months_averaged(session, time.min(), session.clock.month_of(time.max())):
        past = scores.client_rows(session, month)
        past = past.filter(~among(key_hashes(past.select(id or columns)), key_hashes(rows.select(id or columns))))
        parts.append(past.select([*columns, "_probability"]))
    parts.append(rows.select(columns).append_column("_probability", scored["probability"]))
    return scores.client_means(session, pa.concat_tables(parts, promote_options="permissive"))[-len(rows) :]
