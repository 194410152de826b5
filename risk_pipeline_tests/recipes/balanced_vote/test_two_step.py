from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import adjusted_rand_score

from risk_pipeline.core.sample import Sample
from risk_pipeline.recipes.balanced_vote.two_step import Likelihood, merge_all, two_step


def unlabelled(frame):
    return Sample.of(frame, np.zeros(len(frame)))


def planted(count, seed, rows=1500):
    rng = np.random.default_rng(seed)
    truth = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 20)))
    centres = np.pad(np.eye(count).repeat(3, axis=1), [(0, 0), (0, 2)])  # two columns are noise
    frame = pd.DataFrame(rng.normal(size=(rows, 3 * count + 2)) + 5 * centres[truth]).add_prefix("x")
    for name in ("region", "product"):
        frame[name] = np.where(rng.random(rows) < 0.7, truth, rng.integers(count, size=rows)).astype(str)
    return frame, truth


@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_planted_clusters_of_mixed_types_are_counted_and_found(count):
    frame, truth = planted(count, seed=count)
    found = two_step(unlabelled(frame)).cluster
    assert found.max() + 1 == count
    assert adjusted_rand_score(truth, found) > 0.97


def test_clusters_that_need_both_a_number_and_a_category():
    rng = np.random.default_rng(0)
    high, owner = rng.integers(2, size=(2, 1200))
    frame = pd.DataFrame({f"x{i}": rng.normal(9 * high) for i in range(2)})
    found = two_step(unlabelled(frame.assign(home=np.where(owner, "own", "rent")))).cluster
    assert adjusted_rand_score(2 * high + owner, found) > 0.99


def test_a_count_can_be_imposed_and_equal_rows_make_one_cluster():
    assert two_step(unlabelled(planted(2, 0, rows=300)[0]), count=5).cluster.max() == 4
    assert not two_step(unlabelled(pd.DataFrame({"x": np.ones(20), "y": "a"})), count=3).cluster.any()


def test_merges_equal_a_search_over_the_rows_themselves():
    rng = np.random.default_rng(1)
    x, level = rng.normal(size=(60, 2)), rng.integers(3, size=60)
    groups = [list(range(start, start + 6)) for start in range(0, 60, 6)]
    rows = np.column_stack([np.ones(60), x, x**2, np.eye(3)[level]])
    distances = merge_all(np.array([rows[group].sum(0) for group in groups]), Likelihood(2, 1))[1]

    def cost(group):
        return len(group) * (np.log(1 + x[group].var(0)).sum() / 2 + entropy(np.bincount(level[group])))

    for distance in distances[::-1]:
        least, a, b = min((cost(a + b) - cost(a) - cost(b), a, b) for a, b in combinations(groups, 2))
        assert distance == pytest.approx(least)
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    assert len(groups) == 1
