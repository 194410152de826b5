"""Where a row falls in the day and the week."""

import numpy as np

from risk_pipeline.core.sample import Origin

ORIGINS = {
    "hour": Origin("calendar", words="hour of the day"),
    "weekday": Origin("calendar", words="day of the week, from Monday as 0"),
}
THURSDAY = 3  # the weekday of 1970-01-01


def calendar(local_time: np.ndarray) -> dict[str, np.ndarray]:
    days, hour = np.divmod(local_time.astype("datetime64[h]").view(np.int64), 24)
    return {"hour": hour.astype(np.float32), "weekday": ((days + THURSDAY) % 7).astype(np.float32)}
