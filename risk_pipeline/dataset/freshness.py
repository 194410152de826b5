"""Whether the feed is still alive, judged by its own rhythm."""

from datetime import timedelta

import numpy as np

from risk_pipeline.dataset.snapshot import Snapshot

DAY = np.timedelta64(1, "D")
REMEMBERED = 60  # deliveries


def deliveries(snapshot: Snapshot, earlier: list[tuple[str, str]], now: str) -> list[tuple[str, str]]:
    newest = snapshot.newest
    is_newer = not np.isnat(newest) and (not earlier or newest > np.datetime64(earlier[-1][1]))
    return [*earlier, *[(now, str(newest))] * bool(is_newer)][-REMEMBERED:]


def allowed_silence(snapshot: Snapshot) -> timedelta | None:
    """How old the newest row may be, or None where that is not checked.

    By default it is the usual delay of a delivery, plus twice the longest usual wait for the next.
    """
    workflow = snapshot.workflow
    if not workflow.months or workflow.months.last or workflow.freshness is False or np.isnat(snapshot.newest):
        return None
    if isinstance(workflow.freshness, timedelta):
        return workflow.freshness
    times = snapshot.recent_times[snapshot.recent_times <= snapshot.newest]
    arrived, newest = np.array(snapshot.views.edition.deliveries, "datetime64[us]").reshape(-1, 2).T
    waits = [DAY, *np.sort(np.diff(times))[-1:]]
    delay = np.timedelta64(0, "D")
    if len(newest) > 2:  # the first was a backfill, which says nothing of the feed
        waits.append(np.quantile(np.diff(newest), 0.9))
        delay = min(np.median((arrived - newest)[1:]), 31 * DAY)
    return timedelta(days=float(np.ceil((delay + 2 * max(waits)) / DAY)))


def staleness(snapshot: Snapshot) -> str | None:
    """A sentence, if no row has come for too long."""
    limit = allowed_silence(snapshot)
    if limit is None or (age := np.datetime64("now", "us") - snapshot.newest) <= np.timedelta64(limit):
        return None
    day = snapshot.clock.local(np.array([snapshot.newest]))[0].astype("datetime64[m]").item()
    return (
        f"The newest row of {snapshot.manifest.main.name} is of {day:%Y-%m-%d %H:%M}, {age / DAY:,.1f} days ago, and "
        f"{limit / timedelta(days=1):g} are allowed. Check the feed, or set `freshness`."
    )
