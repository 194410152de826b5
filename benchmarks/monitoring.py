"""A month of generated rows watched against as many training rows, beside Evidently's drift report.

    python benchmarks/monitoring.py [--rows N] [--evidently PYTHON] [--every N]

PYTHON is an interpreter that has Evidently, whose pins call for an environment of its own. Both sides get the
same frames in memory and compute PSI. Imports are not timed. Evidently takes minutes on all 100 columns, so
by default it gets every fifth, while we get all; `--every 1` gives it all.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

NUMBERS, CATEGORIES = [f"n{i}" for i in range(80)], [f"c{i}" for i in range(20)]
PLANTED = ["c0", "n5", "n10"]


def generated(rows: int, later: bool) -> pd.DataFrame:
    random = np.random.default_rng(int(later))
    columns = {}
    for at, name in enumerate(NUMBERS):
        columns[name] = random.standard_normal(rows, np.float32) + 0.5 * (later and name in PLANTED)
        columns[name][: rows // 20 * (at % 2)] = np.nan
    for name in CATEGORIES:
        codes = random.integers(6 if later and name in PLANTED else 12, size=rows)
        columns[name] = pd.Categorical.from_codes(codes, list("abcdefghijkl"))
    return pd.DataFrame(columns)


def ours(before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, list[str]]:
    """From raw frames: types, the reference, and a month with its score, bands and labels."""
    from risk_pipeline.core.sample import Sample
    from risk_pipeline.core.scale import expit
    from risk_pipeline.core.types import Types
    from risk_pipeline.evaluation.metrics import Ranking
    from risk_pipeline.monitoring.reference import reference
    from risk_pipeline.monitoring.watching import Scored, watch
    from risk_pipeline.workflow.sections.evaluation import Monitoring

    luck = np.random.default_rng(2).random(len(before))
    p, q = (expit(frame["n0"].to_numpy() - 3) for frame in (before, after))
    band, tested = pd.cut(q, [0, 0.02, 0.1, 1]), np.arange(len(before) // 5)
    start = time.perf_counter()
    train = Sample.of(before, luck < p)
    kept = reference(train, train.columns, train.take(tested), p[tested])
    kept = kept.with_test(Ranking(train.y[tested], p[tested]))
    month = watch(kept, "2024-06", Scored(Types.fit(before).impose(after), q, band, 1.0 * (luck < q)), Monitoring())
    return time.perf_counter() - start, month.columns.query("alarm != ''")["column"].tolist()


def evidently(before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, list[str]]:
    os.environ |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    from evidently import DataDefinition, Dataset, Report
    from evidently.presets import DataDriftPreset

    start = time.perf_counter()
    definition = DataDefinition(
        numerical_columns=[name for name in NUMBERS if name in before],
        categorical_columns=[name for name in CATEGORIES if name in before],
    )
    current, reference = (Dataset.from_pandas(frame, definition) for frame in (after, before))
    snapshot = Report([DataDriftPreset(method="psi")]).run(current, reference)
    seconds = time.perf_counter() - start
    by_column = [metric for metric in snapshot.dict()["metrics"] if "column" in metric["config"]]
    return seconds, [metric["config"]["column"] for metric in by_column if metric["value"] > 0.1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--evidently", metavar="PYTHON")
    parser.add_argument("--every", type=int, default=5)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        side = {"ours": ours, "evidently": evidently}[options.side]
        result = side(*(generated(options.rows, later).iloc[:, :: options.every] for later in (False, True)))
        print(json.dumps([*result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))
        return
    print(f"{options.rows:,} rows; drift planted in {', '.join(PLANTED)}")
    print(f"{'':10} {'columns':>7} {'seconds':>8} {'ratio':>6} {'peak GiB':>9}  named")
    times = []
    for side, python, every in [("ours", sys.executable, 1), ("evidently", options.evidently, options.every)]:
        if python:
            command = [python, __file__, "--side", side, "--rows", str(options.rows), "--every", str(every)]
            seconds, named, memory = json.loads(subprocess.check_output(command).splitlines()[-1])
            times.append(seconds)
            figures = f"{len(range(0, 100, every)):7} {seconds:8.2f} {seconds / times[0]:6.1f} {memory:9.1f}"
            print(f"{side:10} {figures} ", *sorted(named))


if __name__ == "__main__":
    main()
