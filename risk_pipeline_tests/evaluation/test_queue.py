from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.evaluation.queue import review_queue, savings
from risk_pipeline.workflow.sections.evaluation import Evaluation


def test_the_queue_equals_brute_force():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "day": random.choice(["03", "01", "02"], 300),
            "client": random.choice([*"abcdefghij", None], 300),
            "probability": random.random(300),
            "amount": np.where(random.random(300) < 0.1, np.nan, random.lognormal(3, 2, 300)),
            "id": np.arange(300) + 2**60,
        },
        index=random.permutation(300),
    )
    lines = defaultdict(list)
    for row in frame.fillna({"amount": 0}).itertuples():
        lines[row.day, row.id if pd.isna(row.client) else row.client].append((row.probability * row.amount, row.id))
    ranked = sorted((day, -sum(loss for loss, _ in rows), max(rows)[1], len(rows)) for (day, _), rows in lines.items())
    expected = [line for day in ("01", "02", "03") for line in [r for r in ranked if r[0] == day][:12]]
    queue = review_queue(frame, 12)
    assert queue[["day", "id", "rows"]].to_numpy().tolist() == [[day, key, n] for day, _, key, n in expected]
    assert queue["expected_loss"].tolist() == pytest.approx([-line[1] for line in expected])
    assert queue["rank"].tolist() == [*range(1, 13)] * 3
    assert list(review_queue(frame.head(0), 12)) == list(queue)


def test_a_partly_missing_key_is_a_client_and_a_wholly_missing_one_is_nobody():
    frame = pd.DataFrame({"day": 1, "card": [1, 1, None, None], "zip": None, "probability": [0.2, 0.3, 0.4, 0.1]})
    assert review_queue(frame, 9, ["card", "zip"])["expected_loss"].tolist() == [0.5, 0.4, 0.1]
    assert review_queue(frame, 2, [])["expected_loss"].tolist() == [0.4, 0.3]


def test_the_reported_saving_is_that_of_the_queue(evidence_of, decided_of):
    evidence = evidence_of(weighted=False)
    test = evidence.test
    client = np.where(test.client < 0, -1 - np.arange(len(test)), test.client)
    frame = pd.DataFrame({"day": test.time.astype("datetime64[D]"), "client": client, "amount": evidence.amount})
    flagged = frame.assign(probability=evidence.scoring.test, bad=test.y).query("probability >= 0.2")
    queue = review_queue(flagged, 2)
    saved = flagged.query("bad == 1").merge(queue[["day", "client"]])["amount"].sum()
    workflow = evidence.workflow.model_copy(update={"evaluation": Evaluation(daily_reviews=2)})
    found = savings(decided_of(evidence, workflow=workflow)).metrics["review_queue"]
    assert found["money_saved"] == pytest.approx(saved) and found["reviews"] == len(queue) < len(flagged)
