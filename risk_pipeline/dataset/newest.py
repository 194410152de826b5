"""The data's own clock: how far its rows have come."""

import numpy as np

RECENT = 1000  # rows, whose spacing shows what is usual
STRAYS = 10  # at most so many rows can be a mistake in the date; more are a delivery
DAY = np.timedelta64(1, "D")


def newest_of(times: np.ndarray) -> np.datetime64:
    """The latest of these sorted times, but for a few that follow the others after an unusual silence."""
    if len(times) <= 3 * STRAYS:
        return times[-1] if len(times) else np.datetime64("NaT", "us")
    gaps = np.diff(times[-RECENT:])
    unusual = np.flatnonzero(gaps[-STRAYS:] > max(2 * gaps[:-STRAYS].max(), DAY))
    return times[len(times) - 1 - STRAYS + unusual[0]] if unusual.size else times[-1]
