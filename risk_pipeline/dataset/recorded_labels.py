"""Labels that people record on a page or post to the server. They count as one more table of reports."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.journals import journal_of
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.store.journal import Record
from risk_pipeline.workflow.sections.label import Verdict

LONGEST_TEXT = 2000
CLOCK_SKEW = np.timedelta64(5, "m")
VERDICT, AT = "_verdict", "_at"


@dataclass(frozen=True)
class RecordedLabel:
    id: dict[str, str]
    verdict: Verdict
    at: datetime  # in UTC
    by: str
    note: str


class RecordedLabels:
    """Nothing is overwritten: a correction is a later record, and `reversed` withdraws the standing one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._journal = journal_of(workspace, "labels")

    def record(
        self, id: Mapping[str, Any], verdict: str, at: datetime | date | str | None = None, by: str = "", note: str = ""
    ) -> None:
        """Store a verdict on the row with this id. History sees it from `at`, which is now unless you say otherwise."""
        self.record_all([self.checked(id, verdict, at, by, note)])

    def record_all(self, records: list[Record]) -> None:
        """All of these `checked` records, or none."""
        self._journal.append(records)

    def checked(
        self, id: Mapping[str, Any], verdict: str, at: datetime | date | str | None = None, by: str = "", note: str = ""
    ) -> Record:
        workflow = self._workspace.workflow
        if not (workflow.id and workflow.time):
            raise UserError(f"{self._workspace.name} needs `id` and `time` before labels can be recorded. Set them.")
        if verdict not in get_args(Verdict):
            raise UserError(f"'{verdict}' is not a verdict. Write bad, good or reversed.")
        if not all(isinstance(text, str) and len(text) <= LONGEST_TEXT for text in (by, note)):
            raise UserError(f"`by` and `note` must be text of at most {LONGEST_TEXT:,} characters. Shorten them.")
        return {"id": self._id(id), "verdict": verdict, "at": str(self._instant(at)), "by": by, "note": note}

    def of(self, id: Mapping[str, Any]) -> list[RecordedLabel]:
        """What was recorded for one row, oldest first."""
        found = [
            RecordedLabel(
                json.loads(each["id"]),
                each["verdict"],
                datetime.fromisoformat(each["at"] + "Z"),
                each["by"],
                each["note"],
            )
            for each in self._journal.read(id=self._id(id)).values()
        ]
        return sorted(found, key=lambda each: each.at)

    def count(self) -> int:
        """How many labels were ever recorded."""
        return self._journal.last()

    def table(self, after: int = 0, upto: int | None = None) -> pa.Table:
        """The id's columns as text, with VERDICT and AT, for the records numbered `after` + 1 to `upto`."""
        return self._table(list(self._journal.read(after, upto).values()))

    def erase(self, is_theirs: Callable[[pa.Table], np.ndarray]) -> None:
        """Remove the records whose rows of `table()` the function marks."""
        records = self._journal.read()
        self._journal.erase(np.array(list(records), int)[is_theirs(self._table(list(records.values())))])

    def _table(self, records: list[Record]) -> pa.Table:
        ids = [json.loads(each["id"]) for each in records]
        columns = {name: pa.array([id.get(name) for id in ids], pa.string()) for name in self._workspace.workflow.id}
        columns[VERDICT] = pa.array([each["verdict"] for each in records], pa.string())
        columns[AT] = pa.array(np.array([each["at"] for each in records], "datetime64[us]"))
        return pa.table(columns)

    def _id(self, id: Mapping[str, Any]) -> str:
        """One spelling for each id, so that 7, 7.0 and '7' are one row."""
        parts = {}
        for name in sorted(self._workspace.workflow.id):
            value = id.get(name)
            text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
            if value is None or value != value or isinstance(value, list | dict) or not 0 < len(text) <= LONGEST_TEXT:
                raise UserError(f"A label needs the row's '{name}'. Give it as one number or short text.")
            parts[name] = text
        return json.dumps(parts, ensure_ascii=False)

    def _instant(self, at: datetime | date | str | None) -> np.datetime64:
        now = np.datetime64(datetime.now(UTC).replace(tzinfo=None), "us")
        if at is None:
            return now
        try:
            moment = datetime.fromisoformat(str(at))
            instant = self._workspace.clock.instant(moment)
        except (ValueError, OverflowError):
            raise UserError("A label's 'at' is not a time. Write it as 2024-05-01T14:30:00, or leave it out.") from None
        if instant > now + CLOCK_SKEW:
            raise UserError(f"A label's 'at' is {at}, which is still to come. Leave it out for now.")
        is_date = len(str(at)) <= len("2024-05-01")  # which is known when its day ends
        return min(instant + np.timedelta64(1, "D"), now) if is_date else instant
