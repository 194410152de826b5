"""The reduct search on 30,000 × 50 generated codes, beside the same search with a pandas group-by.

python benchmarks/reduct.py [GENERATIONS]
"""

import sys
import time

import numpy as np
import pandas as pd

from risk_pipeline.recipes.balanced_vote.rough_set import Search, dependency_of

ROWS, COLUMNS, POPULATION = 30_000, 50, 60
GENERATIONS = int(sys.argv[1]) if sys.argv[1:] else 50

rng = np.random.default_rng(0)
shared = rng.normal(size=(10, ROWS))
values = shared[rng.integers(10, size=COLUMNS)] + 0.7 * rng.normal(size=(COLUMNS, ROWS))
codes = np.digitize(values, [-1, -0.3, 0.3, 1]).astype(np.uint8)
y = (shared[:3].sum(axis=0) + 2 * rng.normal(size=ROWS) > 1.8).astype(np.int8)
frame = pd.DataFrame(codes.T).assign(y=y)


def with_pandas(subset: np.ndarray) -> float:
    keys = np.flatnonzero(subset).tolist() or np.zeros(ROWS)
    rate = frame.groupby(keys, sort=False)["y"].transform("mean").to_numpy()
    return float(((rate == 0) | (rate == 1)).mean())


ours = dependency_of(codes, y, np.ones(ROWS))
everything = np.ones(COLUMNS, dtype=bool)
results = {}
for name, dependency in {"risk-pipeline": ours, "pandas group-by": with_pandas}.items():
    search = Search(dependency, dependency(everything), ROWS, ~everything, np.zeros(COLUMNS))
    start = time.perf_counter()
    subset = search.run(POPULATION, GENERATIONS, seed=0)[0]
    results[name] = time.perf_counter() - start, subset
    print(f"{name:16} {results[name][0]:6.2f} s   {subset.sum()} columns, dependency {with_pandas(subset):.4f}")
(fast, found), (slow, expected) = results.values()
print(f"{slow / fast:.0f} times as fast; the same reduct: {(found == expected).all()}")
