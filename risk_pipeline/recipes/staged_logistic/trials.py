"""A trial: a random share of the columns and a split of the training rows, the same for all its stages."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.evaluation.cutoff import choose_cutoff
from risk_pipeline.evaluation.metrics import UNKNOWN, Estimate, auc, decision_rates, log_loss
from risk_pipeline.models.shared.fit_rows import thinned
from risk_pipeline.recipes.staged_logistic.stage_fit import Balance, by_name, fit_linear
from risk_pipeline.recipes.staged_logistic.staged_logistic_settings import StagedLogistic
from risk_pipeline.workflow.sections.evaluation import Evaluation

TEST_SHARE = 0.2
GAINS = {"log loss": -1, "AUC": 1, "F1": 1}  # the sign of a change for the better
RATES = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "F1"}


def first_columns(sample: Sample, settings: StagedLogistic) -> list[str]:
    added = {name for stage in settings.stages for name in stage}
    return [name for name in sample.columns if name not in added]


def made_from(name: str, sample: Sample, first: set[str]) -> set[str]:
    """The first columns behind an added one, through any others."""
    inputs = sample.origins[name].inputs if name in sample.origins else ()
    behind = ({each} if each in first else made_from(each, sample, first) for each in inputs if each != name)
    return set().union(*behind)


def with_stages(sample: Sample, drawn: list[str], stages: list[int], settings: StagedLogistic) -> list[str]:
    """The drawn columns, and those of the stages (from 1) that are made from no undrawn one."""
    first = set(first_columns(sample, settings))
    listed = (name for at, stage in enumerate(settings.stages, 1) if at in stages for name in stage)
    added = [name for name in listed if name in sample.X and made_from(name, sample, first) <= set(drawn)]
    return list(dict.fromkeys([*drawn, *added]))


@dataclass(frozen=True)
class Trials:
    sample: Sample
    settings: StagedLogistic
    balance: Balance
    group: np.ndarray  # each row's, from 0
    strata: list[np.ndarray]  # the groups without a bad row, and those with one

    @classmethod
    def of(cls, sample: Sample, settings: StagedLogistic) -> "Trials":
        group = np.arange(len(sample)) if sample.group is None else pd.factorize(sample.group)[0]
        has_bad = np.bincount(group, sample.y) > 0
        strata = [np.flatnonzero(~has_bad), np.flatnonzero(has_bad)]
        return cls(sample, settings, Balance.of(sample, settings), group, strata)

    @property
    def count(self) -> int:
        return self.settings.trials or (25 if self.settings.stages and not self.settings.crosses else 10)

    def draw(self, number: int) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The trial's first columns, and masks of its test rows and of the rows that thinning leaves."""
        rng = np.random.default_rng((self.settings.first_seed + self.sample.seed + number) % 2**32)
        first = first_columns(self.sample, self.settings)
        share = self.settings.column_share or (0.5 if self.settings.stages else 1)
        drawn = [first[at] for at in np.sort(rng.permutation(len(first))[: math.ceil(share * len(first))])]
        is_test = np.zeros(sum(map(len, self.strata)), dtype=bool)
        for groups in self.strata:
            size = max(round(TEST_SHARE * len(groups)), int(len(groups) > 1))
            is_test[rng.choice(groups, size, replace=False, shuffle=False)] = True
        left = (self.sample.y == 1) | (rng.random(len(self.sample)) < self.balance.good_share)
        return drawn, is_test[self.group], left

    def run(self, number: int, stages: list[int], start: dict[str, float]) -> tuple[dict[str, float], ...]:
        """The trial's measures, its weights, and those weights in units of a term's deviation."""
        drawn, is_test, left = self.draw(number)
        rows = self.sample.keep(with_stages(self.sample, drawn, stages, self.settings))
        train = thinned(rows.take(np.flatnonzero(left & ~is_test)), self.settings.trial_rows)
        test, left = rows.take(np.flatnonzero(is_test)), left[is_test]
        additions = [self.settings.additions[at - 1] for at in stages]
        model, train, fitted = fit_linear(train, additions, self.settings, self.balance, start)
        true_weight = train.weight / np.where(train.y, 1, self.balance.good_share)
        cutoff = choose_cutoff(train.y, expit(fitted), true_weight, None, Evaluation())
        log_odds = model.log_odds(test.X)
        p = expit(log_odds)
        odd = self.group[is_test] % 2 == 1
        measures, one, other = (_measures(test, p, cutoff, rows) for rows in (slice(None), odd, ~odd))
        measures |= {f"{name} noise": (one[name] - other[name]) / 2 for name in GAINS}
        published = decision_rates(test.y[left], log_odds[left] >= model.correction, test.weight[left])
        measures |= {f"thinned {name}": published[key] for key, name in RATES.items()}
        sizes = model.weights * model.deviations[: len(model.weights)]
        return measures, by_name(model), dict(zip(model.terms.names, sizes.tolist(), strict=True))


def _measures(test: Sample, p: np.ndarray, cutoff: float, rows: np.ndarray | slice) -> dict[str, float]:
    y, p, weight = test.y[rows], p[rows], test.weight[rows]
    rates = decision_rates(y, p >= cutoff, weight)
    ranking = {"log loss": log_loss(y, p, weight), "AUC": auc(y, p, weight)}
    return ranking | {name: rates[key] for key, name in RATES.items()}


def paired_gain(gains: pd.Series, noise: pd.Series) -> Estimate:
    """The trials' mean gain with a 95% interval. `noise` is half the gap between the halves of a test.

    Trials share their rows, so the variance that comes from the rows does not average away as that from the
    drawn columns does. It is added as in Nadeau and Bengio's corrected t-test.
    """
    if gains.count() < 2:
        return UNKNOWN
    of_rows = np.fmin(gains.var(), np.square(noise).mean())
    error = math.sqrt(gains.var() / gains.count() + of_rows * TEST_SHARE / (1 - TEST_SHARE))
    middle, reach = float(gains.mean()), float(stdtrit(gains.count() - 1, 0.975)) * error
    return Estimate(middle, middle - reach, middle + reach)
