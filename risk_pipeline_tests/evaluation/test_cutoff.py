import numpy as np
import pytest
from sklearn.metrics import f1_score

from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.cutoff import choose_cutoff
from risk_pipeline.workflow.sections.evaluation import Evaluation

COSTS = Evaluation(costs={"missed_bad": 5, "missed_bad_share": 1, "refused_good_share": 0.2, "review": 3})


@pytest.mark.parametrize("seed", range(4))
def test_no_threshold_is_better(seed):
    random = np.random.default_rng(seed)
    p = random.random(200).round(1)
    y, weight, amount = random.random(200) < p**3, random.random(200), random.lognormal(3, 1, 200)

    def cost(cutoff):
        return weight @ np.where(p >= cutoff, 3 + 0.2 * amount * ~y, (5 + amount) * y)

    def f1(cutoff):
        return f1_score(y, p >= cutoff, sample_weight=weight)

    assert cost(choose_cutoff(y, p, weight, amount, COSTS)) == pytest.approx(min(map(cost, {*p, 2})))
    assert f1(choose_cutoff(y, p, weight, None, Evaluation())) == pytest.approx(max(map(f1, set(p))))


def test_edges():
    y, p = np.array([0, 1, 0, 1]), np.array([0.2, 0.6, np.nan, 1])
    assert choose_cutoff(y, p, None, None, Evaluation()) == pytest.approx(0.4)
    assert choose_cutoff(y, p, None, None, Evaluation(costs={"missed_bad": 1, "review": 9})) > 1
    assert choose_cutoff(y, p * np.nan, None, None, Evaluation()) == 0.5
    with pytest.raises(UserError, match="amount"):
        choose_cutoff(y, p, None, None, COSTS)
