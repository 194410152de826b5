"""Labels that come from outside a row: tables of reports, recorded labels and monthly performance."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_hashes, row_hashes
from risk_pipeline.core.label_edition import LabelEdition
from risk_pipeline.dataset.conditions import DECLINED, columns_of, holds
from risk_pipeline.dataset.recorded_labels import AT, VERDICT, RecordedLabels
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_arrears import months_of
from risk_pipeline.features.label_events import VERDICTS, Events, events_of, with_reports
from risk_pipeline.features.label_keys import A_FEW, MOST_UNEXPLAINED, Keys, refuse_many_unmatched
from risk_pipeline.features.label_performance import Book, book
from risk_pipeline.features.labels import with_columns
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN, Manifest
from risk_pipeline.inputs.spelling import respelled_values
from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME, fold, suggestion
from risk_pipeline.store.folder import WHOLE, signature
from risk_pipeline.workflow.sections.label import PERFORMANCE, Reports

RECORDED = "recorded labels"


def edition(snapshot: Snapshot, old: Manifest) -> LabelEdition:
    """Match every source of labels with the rows, and refuse a table of which too much would be lost."""
    workflow, manifest, recorded = snapshot.workflow, snapshot.manifest, RecordedLabels(snapshot).count()
    if not workflow.label.tables and not (recorded and workflow.id and workflow.time):
        return LabelEdition()
    compared = signature(
        workflow.settings("label", "id", "time"),
        [manifest.tables[role].digests(WHOLE) for role in workflow.label.tables],
        [manifest.main.digests(month) for month in manifest.main.months],
        [recorded, manifest.main.erased, str(np.datetime64("today", "M"))],
    )
    if compared == old.labels.compared:
        return old.labels
    found = LabelEdition(compared=compared, recorded=recorded)
    rows = _all_rows(snapshot, workflow.id)
    told = np.zeros(sum(map(manifest.main.rows, manifest.main.months)), np.uint64)  # a hash of what each row is told
    if workflow.time:
        time = rows[TIME].to_numpy()
        for number, (role, source) in enumerate(_sources(snapshot, recorded).items()):
            row = Keys.of(rows.select(workflow.id), source.keys).our_rows()
            fates = source.fates(row, time, workflow.label, snapshot.clock)
            if reports := workflow.label.report_tables.get(role):
                _refuse_losses(snapshot, reports, snapshot.inputs[role].name, source, fates, rows)
            found.fates[role] = {fate: int(mask.sum()) for fate, mask in fates.items() if mask.any()}
            order = np.arange(len(row)) if source.is_recorded else np.full(len(row), -number)
            hashes = row_hashes(pa.table([source.seen_from.view(np.int64), source.verdict, order], list("abc")))
            np.add.at(told, row[fates["used"]], hashes[fates["used"]])
    if workflow.label.performance:
        accounts = performance(snapshot)
        found.fates[PERFORMANCE] = {fate: count for fate, count in accounts.fates.items() if count}
        told += np.nan_to_num(accounts.labels + 1).astype(np.uint64)
        if workflow.time and accounts.last_month is not None and accounts.fates["used"]:
            found.as_of = str(snapshot.clock.bounds(str(np.datetime64(accounts.last_month, "M")))[1])
    ends = np.cumsum([manifest.main.rows(month) for month in manifest.main.months], dtype=int)
    for month, own in zip(manifest.main.months, np.split(told, ends), strict=False):
        if (places := np.flatnonzero(own)).size:
            found.months[month] = str(row_hashes(pa.table([places, own[places]], list("ab"))).sum())
    return found


def labelled(snapshot: Snapshot, rows: pa.Table) -> pa.Table:
    """Assembled rows of the snapshot, with the labels that its tables and recorded labels give them."""
    workflow = snapshot.workflow
    if workflow.label.performance:
        rows = _with_performance(snapshot, rows)
    sources = snapshot.remember("reports", lambda: list(_sources(snapshot, snapshot.manifest.labels.recorded).values()))
    rows = with_reports(rows, workflow.id, sources, workflow.label, snapshot.clock) if sources else rows
    return _without_declined(snapshot, rows)


def _without_declined(snapshot: Snapshot, rows: pa.Table) -> pa.Table:
    """A declined applicant had no loan to default on, though a label column or an absent report may call it good."""
    if not snapshot.workflow.rejects:
        return rows
    is_declined = declined(snapshot, rows)
    blank = {name: pc.if_else(is_declined, None, rows[name]) for name in (EARLIER,) if name in rows.column_names}
    return with_columns(rows, {LABEL: np.where(is_declined, np.float32("nan"), rows[LABEL].to_numpy()), **blank})


def declined(snapshot: Snapshot, rows: pa.Table) -> np.ndarray:
    """A mask of the rows, which need `declined_reads`."""
    rejects = snapshot.workflow.rejects
    return holds(snapshot, rejects.when, DECLINED, rows) if rejects else np.zeros(len(rows), bool)


def declined_reads(snapshot: Snapshot) -> list[str]:
    return columns_of(snapshot, rejects.when, DECLINED) if (rejects := snapshot.workflow.rejects) else []


def performance(snapshot: Snapshot) -> Book:
    """The arrears of all the snapshot's rows."""

    def laid_out() -> Book:
        label, side = snapshot.workflow.label, snapshot.inputs[PERFORMANCE]
        assert label.performance
        rows = _all_rows(snapshot, account_key(snapshot))
        columns = [*side.key, *label.performance.needs]
        table = snapshot.staging.read(snapshot.manifest.tables[PERFORMANCE], WHOLE, snapshot.clock.zone, columns)
        time = rows[TIME].to_numpy() if snapshot.workflow.time else None
        return book(rows.select(account_key(snapshot)), time, table, label, side.name, snapshot.clock)

    return snapshot.remember("performance", laid_out)


def account_key(snapshot: Snapshot) -> list[str]:
    """Our columns that the performance table's key meets."""
    theirs, ours, id = snapshot.inputs[PERFORMANCE].key, snapshot.manifest.main.columns, snapshot.workflow.id
    spelled = {fold(column): column for column in ours}
    if theirs and all(fold(column) in spelled for column in theirs):
        return [spelled[fold(column)] for column in theirs]
    if id and len(id) == len(theirs):
        return id
    if not theirs:
        raise UserError("label.performance: name the columns that it shares with the rows as `key`.")
    lacking = next(column for column in theirs if fold(column) not in spelled)
    raise UserError(f"label.performance.key: the rows have no column '{lacking}'. {suggestion(lacking, ours)}")


def accounts_of(snapshot: Snapshot, rows: pa.Table) -> np.ndarray:
    """Each row's account in `performance(snapshot)`. The rows need `account_key` and TIME."""

    def identities(table: pa.Table) -> pa.Table:
        keys = table.select(account_key(snapshot))
        if not snapshot.workflow.time:
            return keys
        return keys.append_column(TIME, [months_of(snapshot.clock.local(table[TIME].to_numpy()))])

    def indexed() -> tuple[np.ndarray, np.ndarray]:
        hashes = key_hashes(identities(_all_rows(snapshot, account_key(snapshot))))
        order = np.argsort(hashes)
        return hashes[order], performance(snapshot).account[order]

    hashes, account = snapshot.remember("accounts", indexed)
    return account[np.searchsorted(hashes, key_hashes(identities(rows)))]


def _with_performance(snapshot: Snapshot, rows: pa.Table) -> pa.Table:
    accounts = performance(snapshot)
    outcome = accounts.outcomes[accounts_of(snapshot, rows)]
    columns = {LABEL: np.where(outcome <= 1, outcome, np.nan).astype(np.float32)}
    if snapshot.workflow.time:
        months, place = np.unique(months_of(snapshot.clock.local(rows[TIME].to_numpy())), return_inverse=True)
        ends = [snapshot.clock.instant(str(np.datetime64(int(m) + accounts.settings.window + 1, "M"))) for m in months]
        columns[KNOWN_AT] = np.maximum(np.array(ends, "datetime64[us]")[place], rows[KNOWN_AT].to_numpy())
    return with_columns(rows, columns)


def _all_rows(snapshot: Snapshot, columns: list[str]) -> pa.Table:
    """These columns and TIME for every month that was read, also outside `months`."""
    main, columns = snapshot.manifest.main, [*columns, *([TIME] if snapshot.workflow.time else [])]
    parts = [snapshot.staging.read(main, month, snapshot.clock.zone, columns) for month in main.months or [WHOLE]]
    return pa.concat_tables(parts, promote_options="permissive")


def _sources(snapshot: Snapshot, recorded: int) -> dict[str, Events]:
    found, tables = {}, snapshot.manifest.tables
    for role in snapshot.workflow.label.report_tables:
        found[role] = table_events(snapshot, role, snapshot.staging.read(tables[role], WHOLE, snapshot.clock.zone))
    if recorded:
        found[RECORDED] = recorded_events(snapshot, RecordedLabels(snapshot).table(upto=recorded))
    return found


def table_events(snapshot: Snapshot, role: str, table: pa.Table) -> Events:
    inputs, reports = snapshot.inputs, snapshot.workflow.label.report_tables[role]
    return events_of(table, reports, inputs[role], inputs[MAIN].contract.grain == "instant")


def recorded_events(snapshot: Snapshot, table: pa.Table) -> Events:
    """`table` comes from `RecordedLabels`."""
    workflow = snapshot.workflow
    verdict, at = np.array([VERDICTS[word] for word in table[VERDICT].to_pylist()], np.int8), table[AT].to_numpy()
    ids = pa.table({name: _as_stored(table[name], name, snapshot.inputs[MAIN]) for name in workflow.id})
    return Events(ids, verdict, at, at, workflow.label.recorded_priority, is_recorded=True)


def _as_stored(ids: pa.ChunkedArray, name: str, main: Input) -> pa.ChunkedArray | pa.Array:
    """Recorded ids are text as it was typed."""
    rule = main.rule(name)
    if rule and rule.type != "string":
        return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")
    return respelled_values(ids, rule.spelling, main.speller(name)) if rule and rule.spelling else ids


def _refuse_losses(
    snapshot: Snapshot, reports: Reports, name: str, source: Events, fates: dict[str, np.ndarray], rows: pa.Table
) -> None:
    undated, lost = int(fates["has no time"].sum()), fates["meets no row"]
    is_optional = reports.column or reports.says == "reversed"  # an open case, or a chargeback that was not won
    if not is_optional and undated > max(A_FEW, MOST_UNEXPLAINED * len(lost)):
        raise UserError(
            f"label.reports: {undated:,} of the {len(lost):,} reports in {name} have no '{reports.time}', "
            "so their rows would pass for good. Fill it in."
        )
    if len(rows):
        # A report soon after our first row may be about an earlier one, and one after our last about a later one.
        time, wait = rows[TIME].to_numpy(), np.timedelta64(snapshot.workflow.label.known_after or 0, "us")
        may = lost & (source.at >= time.min()) & (source.at <= time.max() + wait)
        must = lost & (source.at >= time.min() + wait) & (source.at <= time.max())
        ours, matched = (
            rows.select(snapshot.workflow.id),
            len(lost) - undated - int((lost | fates["has no verdict"]).sum()),
        )
        refuse_many_unmatched(reports, name, ours, source.keys.filter(lost), matched, int(may.sum()), int(must.sum()))
