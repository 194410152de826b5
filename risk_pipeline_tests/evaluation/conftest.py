from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import Scale, expit, logit
from risk_pipeline.evaluation.decided import Decided
from risk_pipeline.evaluation.results import Evidence, Predictions
from risk_pipeline.workflow.load import parse

WORKFLOW = """
recipe: fraud
table: payments.csv
time: when
months: 2024-01..2024-12
label: {column: bad, known_after: 7d}
amount: amount
protected: [age, sex]
entities: {client: [card]}
evaluation: {costs: {missed_bad_share: 1, review: 10}, existing_score: bureau, daily_reviews: 10}
"""
BANDS = ["very low", "low", "medium", "high", "very high"]


def scored(probability):
    band = pd.cut(probability, [-1, 0.01, 0.03, 0.1, 0.3, 1], labels=BANDS)
    return pd.DataFrame({"probability": probability, "score": Scale().points(logit(probability)).round(), "band": band})


def make_evidence(rows=3000, seed=0, weighted=True, extra_columns=0):
    """Generated payments, as many in training as in the test, scored by their true probability."""
    random, both = np.random.default_rng(seed), 2 * rows
    X = pd.DataFrame(
        {
            "a": random.normal(size=both),
            "count_7d": random.poisson(3, both),
            "地区 $x$": random.choice(["北京", "<b>", None], both),
        }
    )
    X = X.join(pd.DataFrame(random.normal(size=(both, extra_columns)).astype("float32")).add_prefix("noise_"))
    weak = expit(1.2 * X["a"].to_numpy() - 3)
    p = expit(logit(weak) + 0.5 * (X["count_7d"].to_numpy() - 3))
    context = pd.DataFrame(
        {
            "amount": random.lognormal(4, 1, both),
            "age": random.integers(18, 80, both),
            "sex": random.choice(["F", "M", None], both),
            "bureau": (-logit(p) + random.normal(size=both)).round(),
        }
    )
    sample = Sample.of(
        X,
        random.random(both) < p,
        random.integers(1, 4, both) if weighted else None,
        origins={"count_7d": Origin("history", words="payments of the client in 7 days")},
        time=np.datetime64("2024-01-01", "us") + np.sort(random.integers(0, 120 * 86400, both)) * 10**6,
        client=random.integers(-1, rows // 5 + 1, both),
        context=context,
    )
    held_out = np.where(np.arange(rows) >= 0.8 * rows, p[:rows], np.nan)
    return Evidence(
        parse(WORKFLOW + "models: {xgboost: {}, no_history: {kind: xgboost, history: false}}\nmodel: xgboost"),
        sample.take(np.arange(rows)),
        sample.take(np.arange(rows, both)),
        {
            "xgboost": Predictions(p[rows:], 0.2, held_out, importances={"a": 3, "count_7d": 1}),
            "no_history": Predictions(weak[rows:], 0.15),
        },
        sample.columns,
        scored(p[rows:]),
        scored(p[:rows:2]),
        np.arange(0, rows, 2),
        returning=random.random(rows) < 0.7,
    )


def make_decided(evidence, **changes):
    """The test rows under the fitted cut-off, with the weaker model as the previous version."""
    test, p = evidence.test, evidence.scoring.test
    weak = evidence.models.get("no_history")
    decided = Decided(
        evidence.workflow, test.y.astype(float), test.weight, p, evidence.scores["score"].to_numpy(), test.context,
        (p >= 0.2).astype(np.int8), "", (0.2, 604), [], test.time, test.client, weak and weak.test,
    )  # fmt: skip
    return replace(decided, **changes)


@pytest.fixture(scope="session")
def decided_of():
    return make_decided


@pytest.fixture(scope="session")
def evidence_of():
    return make_evidence
