"""The plan of a night: what would move and why, worked out before anything is replaced."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.migrations import with_decisions
from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.inspection import input_faults, unscored_delivery
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot, Views
from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.row_changes import RowChanges, oversized
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.alignment import aligned, differs
from risk_pipeline.scoring.score_months import SCORES, made_by
from risk_pipeline.store.folder import signature

FEW_DECISIONS, MANY_DECISIONS = 30, 0.1  # a correction changes at most so many, or this share of a month's
NEW, CORRECTED, HISTORY = "new or late rows", "corrected rows", "late or corrected rows and labels in their history"
LOST, RETAINED, UNKNOWN = "rows that are gone from the inputs", "retention", "no known cause"
COUNTS = ["new rows", "scores that change", "decisions that change", "scores that go"]


@dataclass
class Plan:
    stops: list[str] = field(default_factory=list)  # changes that a person must accept
    moves: list[tuple[str, str, int, int, int, int]] = field(default_factory=list)  # month, cause and COUNTS

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([move for move in self.moves if any(move[2:])], columns=["month", "cause", *COUNTS])

    @property
    def changes(self) -> dict[str, str]:
        """The stops, each under the short name by which it is accepted."""
        return {signature(text)[:6]: text for text in self.stops}


def plan(new: Views, old_edition: Edition, is_night: bool, whole: bool = False) -> Plan:
    """The months that it works out are set aside, and the night puts them in place without making them again.

    What a new version or an upgrade moves never stops a night, so it is worked out only for the `whole` plan.
    """
    found, workspace = Plan(), new.workspace
    readers = replace(workspace, store=replace(workspace.store, writable=False))
    if old_edition.file.tables and (is_night or versions.incumbent(workspace) or not _is_edited(new, old_edition)):
        found.stops += input_faults(new.of_file, old_edition.file, may_be_edited=True)
        found.stops += unscored_delivery(new.of_file, old_edition.file) if is_night and workspace.workflow.time else []
    if old_edition.file.tables and old_edition.file.contents != new.edition.file.contents and not found.stops:
        # A row that cannot be made must stop the run now, and not once other months have been replaced.
        ROWS.ensure_all(new.of_file.in_mode("prepare"), new.of_file.months)
    try:
        version = versions.chosen(workspace)
        now = versions.champion(new).in_mode("prepare")
    except UserError:
        if is_night and not found.stops:
            raise
        return found
    before = _as_it_was(version, Views(readers, old_edition), now)
    is_checked = now is new.of_file.in_mode("prepare") and new.edition.file.contracts == old_edition.file.contracts
    if before and not is_checked:
        found.stops += input_faults(now, before.manifest)
    _add_moves(found, before, now, whole)
    found.stops = list(dict.fromkeys(found.stops))
    return found


def _is_edited(new: Views, old: Edition) -> bool:
    return not new.workspace.reads_as(old.file)


def _as_it_was(version: versions.Version, old: Views, now: Snapshot) -> Snapshot | None:
    """The accepted inputs under the champion's definitions, so that no edit hides what the data has done."""
    manifest = version.manifest_in(old.edition, now)
    if not manifest or not all(map(now.staging.has, manifest.tables.values())):
        return None
    view = old.under(now.workflow, manifest, now.tables)
    return old.remember(("view", version.number), lambda: view)


def _add_moves(found: Plan, before: Snapshot | None, now: Snapshot, whole: bool) -> None:
    stamps = {
        path.stem: now.store.stamp("scores", path.stem) for path in sorted((now.store / "scores").glob("*.parquet"))
    }
    gone = [month for month in stamps if month < (now.views.edition.kept_from or "")]
    found.moves += [(month, RETAINED, 0, 0, 0, stamps[month].get("rows", 0)) for month in gone]
    issued = [month for month in now.months if stamps.get(month, {}).get("rows")]
    changed = [m for m in issued if before and ROWS.signature(before, m) != ROWS.signature(now, m)]
    ROWS.ensure_all(now, now.months if before and before.manifest != now.manifest else changed)
    changes = {month: RowChanges.between(before, now, month) for month in changed if before}
    usual_rows = float(np.median([stamps[month]["rows"] for month in issued] or [0]))
    found.stops += oversized(now, changes, usual_rows)

    reasons = {month: _reason_for_all(stamps[month], now) for month in issued}
    stale = [m for m in issued if (whole or not reasons[m]) and stamps[m]["inputs"] != SCORES.signature(now, m)]
    FEATURES.ensure_all(now, stale)
    SCORES.ensure_all(now, stale)
    is_fed_otherwise = not before or before.manifest.contents != now.manifest.contents
    for month in stale:
        cause = reasons[month] or (HISTORY if is_fed_otherwise else _unfinished(before, month, stamps[month]))
        moves = list(_score_moves(now, month, changes.get(month), cause))
        found.moves += moves
        decisions = sum(move[4] for move in moves)
        if unknown := sum(move[3] for move in moves if move[1] == UNKNOWN):
            found.stops.append(
                f"{unknown:,} scores of {month} would change, though nothing that they are made from has"
            )
        elif not reasons[month] and decisions > max(
            FEW_DECISIONS, MANY_DECISIONS * max(stamps[month]["rows"], usual_rows)
        ):
            found.stops.append(f"{decisions:,} issued decisions of {month} would change, too many for a correction")
    for month in now.months if whole else ():
        if month not in issued and now.manifest.main.rows(month):
            found.moves.append((month, NEW, ROWS.ensure(now, month)["rows"], 0, 0, 0))


def _reason_for_all(stamp: dict[str, object], now: Snapshot) -> str | None:
    """A reason that may move every score of a month."""
    today = made_by(now)
    reasons = {
        "model_version": f"version {today['model_version']} takes over",
        "code": "an upgrade",
        "erased": "an erasure",
    }
    return next((reason for key, reason in reasons.items() if stamp.get(key) != today[key]), None)


def _unfinished(before: Snapshot | None, month: str, stamp: dict[str, object]) -> str:
    """The inputs are those accepted, so either the night that accepted them did not finish, or nothing explains it."""
    return (
        UNKNOWN if before and stamp.get("features") == FEATURES.signature(before, month) else "inputs accepted earlier"
    )


def _score_moves(
    now: Snapshot, month: str, changes: RowChanges | None, cause: str
) -> Iterator[tuple[str, str, int, int, int, int]]:
    id, new = now.workflow.id_columns, SCORES.read(now, month)
    old = with_decisions(now.store.read_month("scores", month))
    if not set(id) <= set(old.column_names):
        yield month, cause, len(new), 0, 0, len(old)
        return
    old_count, old = len(old), aligned(old.select(["probability", "decision"]), old.select(id), new.select(id))
    was_there = old["probability"].is_valid().to_numpy()
    score, decision = (was_there & differs(old[name], new[name]) for name in ("probability", "decision"))
    own = changes.corrected if changes and cause == HISTORY else np.zeros(len(new), bool)
    lost = old_count - int(was_there.sum())
    yield month, NEW, int((~was_there).sum()), 0, 0, 0
    yield month, CORRECTED, 0, int((score & own).sum()), int((decision & own).sum()), 0
    yield month, cause, 0, int((score & ~own).sum()), int((decision & ~own).sum()), lost * (cause != HISTORY)
    yield month, LOST, 0, 0, 0, lost * (cause == HISTORY)
