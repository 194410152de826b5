from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from risk_pipeline.core import stored
from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc, brier, log_loss
from risk_pipeline.models import blend, search, xgboost
from risk_pipeline.models.blend_settings import Blend
from risk_pipeline.models.search_settings import Search
from risk_pipeline.models.shared.weights import combination_weights
from risk_pipeline.recipes.fraud import month_folds
from risk_pipeline.recipes.fraud.month_folds_settings import MonthFolds
from risk_pipeline.workflow.load import parse

ROWS = 3000


@pytest.mark.parametrize("seed", range(12))
def test_weights_match_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(200, 1 + seed % 6)) @ random.normal(0.5, size=(1 + seed % 6, 5))  # often singular
    weight = random.random(200)

    def loss(weights):
        return np.average((errors @ weights) ** 2, weights=weight)

    to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, np.full(5, 0.2), method="SLSQP", bounds=[(0, 1)] * 5, constraints=to_one, tol=1e-12)
    found = combination_weights(errors, weight)
    assert found.min() >= 0 and found.sum() == pytest.approx(1)
    assert loss(found) == pytest.approx(best.fun, abs=1e-7)


def test_weights_in_special_cases():
    errors = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 3]
    lagrange = np.linalg.solve(errors.T @ errors, np.ones(3))
    np.testing.assert_allclose(combination_weights(errors * 1e-8), lagrange / lagrange.sum(), atol=1e-7)
    np.testing.assert_allclose(combination_weights(errors[:, [0, 0]]), [0.5, 0.5], atol=1e-4)
    np.testing.assert_allclose(combination_weights(errors * [1, 0, 1]), [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(combination_weights(errors * 0), np.full(3, 1 / 3), atol=1e-4)


def generated(seed=0, timed=True):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(ROWS, 3)), columns=list("abc"))
    time = np.datetime64("2024-01-01", "us") + np.arange(ROWS) * np.timedelta64(42, "m")  # three months
    return Sample.of(frame, random.random(ROWS) < expit(frame.a + frame.b - 1), time=time if timed else None)


@dataclass(frozen=True)
class OneColumn(Model):
    columns: list[str]
    shift: float

    def probability(self, X):
        return expit(X[self.columns[0]].to_numpy() + self.shift)


def members(sample):
    models = {name: OneColumn([name], shift) for name, shift in zip("abc", (-1, 3, -1), strict=True)}
    return {
        name: Fitted(m, np.where(sample.held_out(0.5), m.probability(sample.X), np.nan)) for name, m in models.items()
    }


def test_a_learned_blend_beats_its_members_even_when_one_is_off_scale():
    sample, fresh = generated(), generated(1)
    earlier = members(sample)
    fitted = blend.fit(sample, Blend(of=list("abc")), earlier)
    assert list(fitted.figures["weights"].values()) == pytest.approx([0.5, 0.5, 0], abs=0.15)
    found = fitted.model.probability(fresh.X)
    assert brier(fresh.y, found) < min(brier(fresh.y, e.model.probability(fresh.X)) for e in earlier.values())
    held = sample.held_out(0.5)
    np.testing.assert_allclose(fitted.held_out, np.where(held, fitted.model.probability(sample.X), np.nan))


def test_a_fixed_blend_is_the_weighted_mean_and_needs_no_held_out_rows():
    sample = generated()
    earlier = {name: Fitted(each.model) for name, each in members(sample).items()}
    model = blend.fit(sample, Blend(of=list("abc"), weights=[3, 1, 0]), earlier).model
    np.testing.assert_allclose(model.probability(sample.X), 0.75 * expit(sample.X.a - 1) + expit(sample.X.b + 3) / 4)
    assert model.columns == ["a", "b"]
    with pytest.raises(UserError, match="fixed `weights`"):
        blend.fit(sample, Blend(of=list("abc")), earlier)


def test_a_blend_with_too_few_weights_is_refused():
    models = "models: {blend: {of: [xgboost, no_history], weights: [1]}}"
    with pytest.raises(UserError, match="one weight for each"):
        parse("recipe: fraud\ntable: t.csv\nlabel: y\n" + models)


def test_month_folds_leave_each_month_out_and_are_marked():
    sample = generated()
    fitted = month_folds.fit(sample, MonthFolds(trees=30, rate=0.3))
    model = stored.loads(stored.dumps(fitted)).model
    each = np.array([member.probability(sample.X) for member in model.members])
    month = sample.time.astype("datetime64[M]").astype(int) % 12
    np.testing.assert_allclose(model.probability(sample.X), each.mean(axis=0))
    np.testing.assert_array_equal(fitted.held_out, each[month, np.arange(ROWS)])
    assert fitted.figures["out_of_fold_auc"] == pytest.approx(auc(sample.y, fitted.held_out))
    assert any(getattr(e, "warning", False) and "look-ahead" in e.text for e in fitted.blocks)
    assert model.probability(sample.X[7:8])[0] == model.probability(sample.X)[7]
    assert model.contributions(sample.X).shape == (ROWS, 3)
    assert min(model.importances(), key=model.importances().get) == "c"


def test_month_folds_cannot_learn_noise_and_need_months():
    sample = generated()
    fitted = month_folds.fit(sample.keep(["c"]), MonthFolds(trees=20, depth=12, rate=1, patience=0))
    assert fitted.figures["out_of_fold_auc"] == pytest.approx(0.5, abs=0.04)
    with pytest.raises(UserError, match="two training months"):
        month_folds.fit(sample.take(np.arange(500)), MonthFolds())


def test_the_search_mends_poor_settings_and_repeats_itself():
    sample, fresh = generated(), generated(1)
    settings = Search(trees=20, rate=0.002, trials=5, vary=["rate", "l2"], depth=3)
    first, second = (search.fit(sample, settings) for _ in range(2))
    assert first.model == second.model and first.figures["depth"] == 3
    before = log_loss(fresh.y, xgboost.fit(sample, settings).model.probability(fresh.X))
    assert log_loss(fresh.y, first.model.probability(fresh.X)) < before - 0.05


def test_the_search_stops_on_time_and_says_so():
    fitted = search.fit(generated(), Search(trees=5, seconds=1e-9, stop_on="auc"))
    assert fitted.figures["trials"] == 1 and fitted.blocks[1].warning
