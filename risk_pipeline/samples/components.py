"""Generated card payments over two days, with the columns of the ULB data: 28 anonymous components."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

BY_HOUR = 1.2 - np.cos((np.arange(48) - 3) * np.pi / 12)  # quietest at 3 at night


def generate(rows: int = 20_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """About 2% are frauds. The amount's logarithm, the hour and V1 × V2 matter, and no other curve."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.choice(48, rows, p=BY_HOUR / BY_HOUR.sum()) * 3600 + rng.integers(3600, size=rows))
    v = rng.standard_t(8, (28, rows)) * np.linspace(1.6, 0.4, 28)[:, None]
    amount = rng.lognormal(3, 1.5, rows).round(2)
    effects = np.zeros(28)
    effects[[3, 9, 10, 11, 13, 15, 16]] = 0.6, -0.7, 0.5, -0.8, -1.1, -0.5, -0.8
    curved = -0.8 * np.log1p(amount) - 0.12 * (seconds / 3600 % 24) + 0.35 * v[0] * v[1]
    fraud = rng.random(rows) < expit(effects @ v + curved - 3.2)
    components = {f"V{number}": column.astype(np.float32) for number, column in enumerate(v, 1)}
    return {"payments": pd.DataFrame({"Time": seconds, **components, "Amount": amount, "Class": fraud.astype(int)})}
