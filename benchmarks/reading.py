"""Reading generated files against pandas and bare PyArrow: `python benchmarks/reading.py [ROWS]`.

The peers check nothing, and drop leading zeros. Each figure is the best of five, as wall time and processor time.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet

from risk_pipeline.inputs.pieces import Hints, read_file


def generated(rows):
    random = np.random.default_rng(0)
    columns = {"id": np.arange(rows), "at": pd.date_range("2024-01-01", periods=rows, freq="s")}
    columns |= {f"count_{n}": random.poisson(2, rows) for n in range(6)}
    columns |= {f"amount_{n}": random.lognormal(3, 1, rows).round(2) for n in range(8)}
    return pd.DataFrame(columns | {f"kind_{n}": random.choice(["web", "shop", "phone", ""], rows) for n in range(4)})


def milliseconds(read):
    runs = []
    for _ in range(5):
        wall, processor = time.perf_counter(), time.process_time()
        read()
        runs.append((time.perf_counter() - wall, time.process_time() - processor))
    return "{:8.1f} /{:7.1f}".format(*1000 * np.min(runs, axis=0))


if __name__ == "__main__":
    frame = generated(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
    with tempfile.TemporaryDirectory() as folder:
        text, one, parquet = (Path(folder, name) for name in ("all.csv", "one_row.csv", "all.parquet"))
        frame.to_csv(text, index=False)
        frame[:1].to_csv(one, index=False)
        frame.to_parquet(parquet)
        print(f"{len(frame):,} rows of {frame.shape[1]} columns, in ms (wall / processor): ours, pandas, PyArrow")
        for path in (text, one, parquet):
            if path == parquet:
                peers = (pd.read_parquet, pyarrow.parquet.read_table)
            else:
                peers = (partial(pd.read_csv, parse_dates=["at"]), pyarrow.csv.read_csv)
            readers = (partial(read_file, hints=Hints()), *peers)
            print(f"{path.name:<12}", *(milliseconds(partial(read, path)) for read in readers))
