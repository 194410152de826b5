"""Taking the journal's records into the store: their answers into the log, and their rows into `recorded/`."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.dataset.journals import FOLDER
from risk_pipeline.dataset.recorded_labels import AT, RecordedLabels
from risk_pipeline.dataset.recorded_rows import RecordedRows, as_table
from risk_pipeline.dataset.snapshot import Snapshot, Views, Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.features.labels import with_columns
from risk_pipeline.inputs.contract import INSTANT, WALL
from risk_pipeline.names import TIME
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.store.folder import WHOLE, read_record
from risk_pipeline.store.journal import Record

TAKEN_UP = f"{FOLDER}/taken_up.json"
ISSUED_AT, NUMBER, SEEN = "_issued_at", "_number", "_seen"
VERSION, SCORE, STORED_UNTIL = "_model_version", "_score", "_stored_until"
ROWS_IN_A_FILE = 300_000


def files(workspace: Workspace, month: str = "*") -> list[Path]:
    """Each has a line for a recorded row, with its columns and features as they were live."""
    return sorted((workspace.store / FOLDER).glob(f"{month}.*.parquet"))


def has_news(workspace: Workspace) -> bool:
    """Whether rows have been recorded that no run has taken up."""
    recorded = RecordedRows(workspace)
    return recorded.journal.last() > recorded.number_of(read_record(workspace.store / TAKEN_UP).get("upto"))


def news(view: Snapshot) -> Iterator[tuple[str, pa.Table]]:
    """The log's entries that are only in the journal so far, each with its month."""
    recorded = RecordedRows(view)
    for part in recorded.journal.parts(recorded.number_of(read_record(view.store / TAKEN_UP).get("upto"))):
        yield from ((month, entries) for month, _, entries in _by_month(view, part))


def take_up(views: Views) -> None:
    """Before a night scores, so that a row's first entry in the log is the one that it got live.

    A record that a killed run has already written is not written again.
    """
    if not has_news(views.workspace):
        return
    try:
        view = versions.champion(views)
    except UserError:
        view = views.of_file
    recorded, state = RecordedRows(view), read_record(view.store / TAKEN_UP)
    after, upto = recorded.number_of(state.get("upto")), recorded.journal.last()
    # After a change of journal, the numbers in the files no longer say which of its records wait.
    renumbered = upto if not after and files(view) else state.get("renumbered", 0)
    if view.staging.erased.entries:  # a server with another copy of the project may not have known of them
        recorded.erase(view.staging.erased.mask, after)
    written = functools.cache(functools.partial(_written, view))
    waiting: dict[tuple[str, str], list[pa.Table]] = defaultdict(list)

    def write() -> None:
        for (folder, month), parts in waiting.items():
            for table in _joined(parts):
                if len(table := table.filter(~among(_marks(view, table, folder), written(folder, month)))):
                    score_log.add_file(view, folder, month, table, is_live=True)
        waiting.clear()

    for part in recorded.journal.parts(after, upto):
        for month, rows, entries in _by_month(view, part):
            waiting[FOLDER, month].append(rows)
            waiting["log", month].append(entries)
        if sum(len(table) for parts in waiting.values() for table in parts) >= 2 * ROWS_IN_A_FILE:
            write()
    write()
    view.store.write_record(view.store / TAKEN_UP, {"upto": recorded.bookmark(upto), "renumbered": renumbered})


def _by_month(view: Snapshot, part: dict[int, Record]) -> Iterator[tuple[str, pa.Table, pa.Table]]:
    """The records of each month, as rows with their features and as entries of the log."""
    records, schema, id = list(part.values()), view.layout.schema, view.workflow.id_columns
    types = {"row": schema, "features": None, "answer": pa.schema(map(schema.field, id))}
    rows, features, answers = (as_table([record[name] for record in records], types[name]) for name in types)
    issued_at = pa.array([record["issued_at"] for record in records]).cast(INSTANT)
    added = {name: features[name].cast(pa.float32(), safe=False) for name in features.column_names}
    added |= {NUMBER: np.array(list(part)), SEEN: np.array([record["seen"] for record in records])}
    added |= {ISSUED_AT: issued_at, VERSION: answers["model_version"], SCORE: answers["score"].cast(pa.float64())}
    if "stored_until" in answers.column_names:
        added[STORED_UNTIL] = answers["stored_until"].cast(INSTANT)
    rows, own = with_columns(rows, added), {"trained_on": np.zeros(len(rows), bool)}
    own |= {} if view.workflow.id else {"row": pa.nulls(len(rows), pa.int64())}  # it is no row of the table
    entries = score_log.as_entries(with_columns(answers, own), id, issued_at, is_live=True)
    months = np.full(len(rows), WHOLE)
    if view.workflow.time:
        months = np.datetime_as_string(view.clock.local(times(rows)), "M")
    for month in np.unique(months).tolist():
        yield month, rows.filter(months == month), entries.filter(months == month)


def times(rows: pa.Table) -> np.ndarray:
    """When recorded rows happened, or else when they were scored."""
    issued_at = rows[ISSUED_AT].cast(WALL)
    return (rows[TIME].cast(WALL).fill_null(issued_at) if TIME in rows.column_names else issued_at).to_numpy()


def _joined(parts: list[pa.Table]) -> list[pa.Table]:
    try:
        return [pa.concat_tables(parts, promote_options="permissive")]
    except pa.ArrowException:  # two versions have read a column as different types
        return parts


def _marks(view: Snapshot, table: pa.Table, folder: str) -> np.ndarray:
    """What tells a record again, whichever journal it is in."""
    return key_hashes(table.select([name for name in _marking(view, folder) if name in table.column_names]))


def _marking(view: Snapshot, folder: str) -> list[str]:
    return [*view.workflow.id, ISSUED_AT if folder == FOLDER else "issued_at"]


def _written(view: Snapshot, folder: str, month: str) -> np.ndarray:
    marks = [np.empty(0, np.uint64)]
    for path in (view.store / folder).glob(f"{month}.*.parquet"):
        if view.store.stamp(folder, path.stem).get(score_log.LIVE):
            with pq.ParquetFile(path) as file:
                marks.append(_marks(view, file.read(_marking(view, folder)), folder))
    return np.concatenate(marks)


def _texts(rows: pa.Table, name: str) -> list[str | None]:
    return rows[name].to_pylist() if name in rows.column_names else [None] * len(rows)


def forget_before(view: Snapshot, month: str) -> None:
    """Retention: remove the recorded rows of earlier months, and the labels of rows that history no longer reads."""
    first = view.clock.bounds(view.history_months[0])[0]
    RecordedLabels(view).erase(lambda labels: labels[AT].to_numpy() < first)
    if old := [path for path in files(view) if path.name[:7] < month]:
        recorded, start = RecordedRows(view), str(view.clock.bounds(month)[0])
        recorded.erase(lambda rows: np.array([(each or start) < start for each in _texts(rows, TIME)]))
        recorded.journal.shrink()
        for path in old:
            path.unlink()
