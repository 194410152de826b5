from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.sample import Sample
from risk_pipeline.recipes.balanced_vote.reduct import select
from risk_pipeline.recipes.balanced_vote.reduct_settings import Reduct
from risk_pipeline.recipes.balanced_vote.rough_set import dependency_of


def dependency(frame, y, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    rows, labels = [tuple(row) for row in frame.to_numpy().tolist()], {}
    for row, label, counts in zip(rows, y, weight > 0, strict=True):
        labels.setdefault(row, set()).update([label] if counts else [])
    return np.average([len(labels[row]) == 1 for row in rows], weights=weight)


def test_dependency_equals_a_count_of_the_groups():
    rng = np.random.default_rng(0)
    codes, y, weight = (
        rng.integers(3, size=(9, 500), dtype=np.uint8),
        rng.integers(3, size=500),
        rng.integers(4, size=500),
    )
    ours = dependency_of(codes, y, weight.astype(float))
    for subset in rng.random((40, 9)) < np.linspace(0, 1, 40)[:, None]:
        assert ours(subset) == pytest.approx(dependency(pd.DataFrame(codes[subset].T), y, weight), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_a_reduct_as_small_as_exhaustive_search_does(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.choice(list("abc"), (50, 10), p=[0.5, 0.3, 0.2])).add_prefix("c")
    y = rng.integers(2, size=50)
    frame.iloc[:3], y[:3] = frame.iloc[3:6].to_numpy(), 1 - y[3:6]  # rows that no columns can tell apart
    full = dependency(frame, y)
    smallest = next(
        size for size in range(1, 11) for some in combinations(frame, size) if dependency(frame[list(some)], y) == full
    )
    kept = select(Sample.of(frame, y, seed=seed), Reduct(protect_below=0)).kept
    assert (len(kept), dependency(frame[kept], y)) == (smallest, full)


def test_it_finds_columns_that_matter_only_together():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1500, 25))).add_prefix("c")
    sample = Sample.of(frame, frame.c3 ^ frame.c11 ^ frame.c17)
    assert select(sample, Reduct(protect_below=0)).kept == ["c3", "c11", "c17"]
    assert select(sample, Reduct(protect_below=0, keep="c0")).kept == ["c0", "c3", "c11", "c17"]


def test_the_default_keeps_the_signal_that_a_pure_reduct_loses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 40))).add_prefix("c")
    signal = list(frame)[:15]
    sample = Sample.of(frame, frame[signal].sum(axis=1) + rng.logistic(size=2000) > 0)
    assert len(select(sample, Reduct(protect_below=0, generations=5)).kept) < len(signal)
    kept = select(sample, Reduct()).kept
    assert set(signal) <= set(kept)
    assert len(kept) < 30


def test_an_id_like_category_is_no_reduct_and_something_is_always_kept():
    frame = pd.DataFrame({"name": [f"n{i}" for i in range(200)], "x": np.arange(200) % 2})
    assert select(Sample.of(frame, frame.x), Reduct(protect_below=0)).kept == ["x"]
    assert select(Sample.of(frame[["x"]], np.arange(200) // 100), Reduct()).kept == ["x"]
