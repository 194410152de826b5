"""What it costs to put reasons into words, on generated rows: for a night's batch, and for one row.

    python benchmarks/reasons.py [--rows N]

Contributions are given, so only ranking and wording are timed. The peer makes each sentence with an f-string.
"""

import argparse
import time
import timeit
from types import SimpleNamespace

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Origin
from risk_pipeline.scoring.reason_wording import Wording
from risk_pipeline.scoring.reasons import reason_columns, reasons_of_row
from risk_pipeline.workflow.sections.scores import Reasons

BATCH, COLUMNS = 250_000, 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    batches, random = parser.parse_args().rows // BATCH, np.random.default_rng(0)
    X = pd.DataFrame(random.lognormal(3, 1.5, (BATCH, COLUMNS))).add_prefix("x")
    columns, pushes = list(X), random.normal(size=(BATCH, COLUMNS))
    model = SimpleNamespace(columns=columns, contributions=lambda _: pushes, own_reasons=lambda *_: None)
    wording = Wording(dict.fromkeys(columns, Origin()), dict.fromkeys(columns, 20.0))

    def ours() -> None:
        reason_columns(model, X, X, np.ones(BATCH, bool), Reasons(), wording)

    def plain() -> None:
        top = np.argsort(-pushes, axis=1)[:, :3]
        for at, values in zip(top.T.tolist(), np.take_along_axis(X.to_numpy(), top, 1).T.tolist(), strict=True):
            pd.Series([f"{columns[c]} is {value:,.3g}; usually 20" for c, value in zip(at, values, strict=True)])

    for name, work in (("risk-pipeline", ours), ("argsort and f-strings", plain)):
        seconds = timeit.timeit(work, timer=time.process_time, number=batches)
        print(f"{name:24} {seconds:6.2f} s for three reasons of {batches * BATCH:,} rows")
    values = X.iloc[0].to_dict()
    seconds = timeit.timeit(
        lambda: reasons_of_row(columns, pushes[0], values, 3, wording), timer=time.process_time, number=2000
    )
    print(f"{'one row':24} {seconds / 2:6.3f} ms")


if __name__ == "__main__":
    main()
