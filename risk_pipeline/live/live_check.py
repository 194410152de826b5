"""The night's check that rows had the same features live as they have in the tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.dataset.past import reach_start
from risk_pipeline.dataset.recorded_rows import RecordedRows
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.live import taking_up
from risk_pipeline.live.reconciliation import LOST, NOT_COMPARED, NOT_STORED, RECONCILIATION, SAME, UNKNOWN, WAITING
from risk_pipeline.live.taking_up import NUMBER, TAKEN_UP
from risk_pipeline.store.folder import read_record

JUDGED = np.timedelta64(7, "D")
TOLERATED = 0.01  # of the rows
MOVE = 0.25  # of the points that double the odds; a score that differs by less counts as the same


@dataclass(frozen=True)
class Findings:
    """About the last week of the recorded rows that the tables should have by now, and those that wait."""

    table: pd.DataFrame  # by finding: rows, features that differ and scores that move

    def rows(self, *findings: str) -> int:
        return int(self.table.loc[self.table["finding"].isin(findings), "rows"].sum())

    @property
    def figures(self) -> dict[str, int]:
        compared = int(self.table["rows"].sum()) - self.rows(*NOT_STORED, NOT_COMPARED)
        return {
            "live_rows_compared": compared,
            "live_rows_that_differ": compared - self.rows(SAME),
            "live_features_that_differ": int(self.table["features that differ"].sum()),
            "live_scores_that_move": int(self.table["scores that move"].sum()),
            "live_rows_missing": self.rows(LOST),
        }

    @property
    def summary(self) -> str:
        compared, rows, features, _, _ = self.figures.values()
        text = f"{features:,} live features differ from the night's, in {rows:,} of {compared:,} rows"
        others = self.table[self.table["finding"] != SAME]
        causes = "; ".join(f"{count:,} × {finding}" for finding, count in others[["finding", "rows"]].to_numpy())
        return f"{text} ({causes})" if causes else text

    @property
    def problem(self) -> str | None:
        compared, _, _, moved, lost = self.figures.values()
        limit = TOLERATED * (compared + lost)
        faults = {
            f"{moved:,} scores would have been clearly different.": moved > limit,
            f"{lost:,} rows that were sent are missing from the tables. Check that both have the same ids.": lost
            > limit,
            "Rows may have been corrected in the tables, or removed from them.": self.rows(UNKNOWN) > limit,
            "No row could be compared.": not compared and bool(self.rows(NOT_COMPARED)),
        }
        texts = [text for text, holds in faults.items() if holds]
        return f"{self.summary}. {' '.join(texts)} Each row is in the store's reconciliation/." if texts else None


def reconcile(snapshot: Snapshot) -> Findings | None:
    """Compare the months whose recorded rows or features have changed. None if no row has been recorded."""
    months = sorted({path.name.partition(".")[0] for path in taking_up.files(snapshot)})
    if not (months and snapshot.workflow.id):
        return None
    counts = {month: RECONCILIATION.ensure(snapshot, month)["findings"] for month in months}
    snapshot.remember.forget("sent", "ids")
    _note_waiting(snapshot, [month for month in months if counts[month].keys() & NOT_STORED])
    shown = [month for month in months if counts[month].keys() - {WAITING}][-2:]
    shown += [month for month in months if WAITING in counts[month] and month not in shown]
    if not shown:
        return None
    read = ["time", "finding", "features_that_differ", "live_score", "night_score"]
    rows = pd.concat(RECONCILIATION.read(snapshot, month, read).to_pandas() for month in shown)
    waits = rows["finding"] == WAITING
    rows = rows[waits | (rows["time"] > rows["time"][~waits].max() - JUDGED)]
    moves = (rows["live_score"] - rows["night_score"]).abs() >= MOVE * snapshot.workflow.points.double
    counted = {"rows": 1, "features that differ": rows["features_that_differ"], "scores that move": moves.astype(int)}
    table = rows[["finding"]].assign(**counted).groupby("finding", as_index=False).sum()
    return Findings(table.sort_values("rows", ascending=False, ignore_index=True))


def _note_waiting(snapshot: Snapshot, months: list[str]) -> None:
    if not snapshot.layout.has_history or not (state := read_record(snapshot.store / TAKEN_UP)):
        return
    first = snapshot.clock.month_of(reach_start(snapshot, snapshot.newest) - np.timedelta64(31, "D"))
    numbers = [np.arange(state["renumbered"]) + 1]
    for month in (month for month in months if month >= first):
        rows = RECONCILIATION.read(snapshot, month, ["finding", NUMBER]).to_pandas()
        numbers.append(rows.loc[rows["finding"].isin(NOT_STORED), NUMBER].to_numpy())
    RecordedRows(snapshot).note_waiting(np.concatenate(numbers), state["upto"])
