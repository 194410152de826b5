"""Alarms through time. One stands from the month that raises it until a month shows that it is over."""

from dataclasses import dataclass
from datetime import UTC, datetime

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.evaluation.figures import Record
from risk_pipeline.monitoring.alarms import Alarm
from risk_pipeline.monitoring.watching import Watched
from risk_pipeline.store.folder import read_record

FILE = "acknowledged.json"
MUCH_WORSE = 2  # an acknowledged alarm that grows by this factor is raised again


@dataclass
class Episode:
    """One cause, over the months in which it was seen."""

    alarm: Alarm  # as its latest month gave it
    first: str
    last: str
    ended: str | None = None
    acknowledged: Record | None = None

    @property
    def is_open(self) -> bool:
        return not self.ended and not self.acknowledged

    def __str__(self) -> str:
        return f"{self.last}: {self.alarm.text}" + f" It began in {self.first}." * (self.first != self.last)


def episodes(months: dict[str, Watched], acknowledgements: list[Record]) -> list[Episode]:
    """Every alarm of these months: those that stand, the most pressing first, and then those that have ended."""
    standing, ended = list[Episode](), list[Episode]()
    for month, watched in sorted(months.items()):
        earlier, standing = standing, []
        for alarm in watched.alarms:
            same = [episode for episode in earlier if _same_cause(episode.alarm, alarm)]
            standing.append(Episode(alarm, same[0].first if same else month, month))
            earlier = [episode for episode in earlier if episode not in same]
        for episode in earlier:
            rows = watched.figures["labelled" if episode.alarm.needs_labels else "rows"]
            if rows >= max(episode.alarm.rows_to_end, 1):
                episode.ended = month
        ended += [episode for episode in earlier if episode.ended]
        standing += [episode for episode in earlier if not episode.ended]
    for episode in standing:
        episode.acknowledged = next((each for each in reversed(acknowledgements) if _covers(each, episode)), None)
    return standing + ended[::-1]


def _same_cause(old: Alarm, new: Alarm) -> bool:
    if old.kind != new.kind or old.subject or new.subject:
        return (old.kind, old.subject) == (new.kind, new.subject)
    return not new.columns or (new.columns[0] in old.columns and old.columns[0] in new.columns)


def _covers(acknowledgement: Record, episode: Episode) -> bool:
    """It covers the alarm as it was: not a second outbreak, a much larger change or other columns."""
    seen, alarm = Alarm(**acknowledgement["alarm"]), episode.alarm
    known = set(alarm.columns) & set(seen.columns)
    is_alike = not alarm.columns or (alarm.columns[0] in known and 2 * len(known) >= len(alarm.columns))
    is_known = _same_cause(seen, alarm) and (is_alike or alarm.subject.startswith("rows of"))
    return is_known and episode.first <= acknowledgement["month"] and alarm.size <= MUCH_WORSE * seen.size


def acknowledgements(workspace: Workspace, version: int) -> list[Record]:
    """Those given while this version scored. Another version has another idea of what is usual."""
    return [each for each in read_record(workspace.store / FILE).get("alarms", []) if each["version"] == version]


def acknowledge(workspace: Workspace, version: int, chosen: list[Episode], note: str) -> None:
    when = datetime.now(UTC).isoformat(timespec="seconds")
    added = [{"version": version, "month": e.last, "at": when, "note": note, "alarm": vars(e.alarm)} for e in chosen]
    earlier = read_record(workspace.store / FILE).get("alarms", [])
    workspace.store.write_record(workspace.store / FILE, {"alarms": earlier + added})
