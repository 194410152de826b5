"""The outcomes of inspections that officers record. They are stored as labels, which the next night takes up."""

import threading
from typing import Any, Literal

from risk_pipeline.dataset.recorded_labels import VERDICT, RecordedLabels
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.workflow.sections.label import Verdict

Outcome = Literal["seized", "released", "withdrawn"]
VERDICTS: dict[Outcome, Verdict] = {"seized": "bad", "released": "good", "withdrawn": "reversed"}
SEIZED = {"bad": 1.0, "good": 0.0, "reversed": None}


class Outcomes:
    def __init__(self, workspace: Workspace, taken_up: int) -> None:
        """The rankings already show the first `taken_up` records."""
        self._labels, self._id, self._read = RecordedLabels(workspace), workspace.workflow.id, taken_up
        self._since: dict[tuple[str, ...], float | None] = {}
        self._taken_up = set(map(self._key, self._labels.table(0, taken_up).to_pylist()))
        self._lock = threading.Lock()

    def record(self, row: dict[str, Any], outcome: Outcome, by: str, note: str) -> None:
        """A form that is sent twice is recorded once."""
        entry = {"outcome": outcome, "by": by.strip(), "note": note.strip()}
        if not any(entry.items() <= latest.items() for latest in self.history(row)[:1]):
            self._labels.record(row, VERDICTS[outcome], by=entry["by"], note=entry["note"])

    def history(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        """All that was recorded for a declaration, from the latest."""
        outcomes = {verdict: outcome for outcome, verdict in VERDICTS.items()}
        records = reversed(self._labels.of(row))
        return [
            {"outcome": outcomes[each.verdict], "at": each.at, "by": each.by, "note": each.note} for each in records
        ]

    def update(self, rows: list[dict[str, Any]]) -> None:
        """Set `seized` in ranked declarations to what has been recorded since the night."""
        with self._lock:
            if (count := self._labels.count()) > self._read:
                for each in self._labels.table(self._read, count).to_pylist():
                    self._since[key := self._key(each)] = SEIZED[each[VERDICT]]
                    if self._since[key] is None and key not in self._taken_up:  # the rankings' own outcome stands
                        del self._since[key]
                self._read = count
        for row in rows if self._since else ():
            row["seized"] = self._since.get(self._key(row), row["seized"])

    def _key(self, row: dict[str, Any]) -> tuple[str, ...]:
        return tuple(str(row[name]) for name in self._id)
