"""The back-test against a row-by-row reference, with weights and with rows that have no label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.back_test import back_test
from risk_pipeline.evaluation.decided import APPROVE, DECLINE, REVIEW, RuleHits
from risk_pipeline.evaluation.fairness import fairness
from risk_pipeline.evaluation.figures import plain


@pytest.fixture(scope="module")
def decided(evidence_of, decided_of):
    evidence = evidence_of()
    p, amount, age = evidence.scoring.test, evidence.amount, evidence.test.context["age"].to_numpy()
    rules = [
        RuleHits("trusted", APPROVE, age > 75),
        RuleHits("large", DECLINE, amount > 300),
        RuleHits("young", REVIEW, age < 22),
    ]
    y = np.where(evidence.test.context["bureau"] < 1, np.nan, evidence.test.y)
    return decided_of(evidence, y=y, rules=rules, by_limits=np.digitize(p, [0.2, 0.5]).astype(np.int8))


@pytest.fixture(scope="module")
def rows(decided):
    frame = decided.context.assign(y=decided.y, p=decided.probability, old=decided.previous, weight=decided.weight)
    return frame.loc[frame.index.repeat(decided.weight.astype(int))].rename_axis("at").reset_index()


def decisions(rows, without=None):
    def decide(row):
        rules = {
            "trusted": (row.age > 75, "approve"),
            "large": (row.amount > 300, "decline"),
            "young": (row.age < 22, "review"),
        }
        limit = "decline" if row.p >= 0.5 else "review" if row.p >= 0.2 else "approve"
        return next((action for name, (holds, action) in rules.items() if holds and name != without), limit)

    return pd.Series([decide(row) for row in rows.itertuples()])


def cost(rows, decision):
    return (np.select([decision == "approve", decision == "review"], [rows["y"] * rows["amount"], 10], 0))[
        rows["y"].notna()
    ].sum()


def test_strategy_rules_and_cut_offs(decided, rows):
    figures, decision = plain(back_test(decided).metrics), decisions(rows)
    for name, found in figures["strategy"].items():
        assert found["share"] == pytest.approx((decision == name).mean())
        assert found["bad_rate"] == pytest.approx(rows["y"][decision == name].mean())
    assert figures["cost"]["at_cutoff"] == pytest.approx(cost(rows, decision))
    assert figures["rules"]["young"]["precision"] == pytest.approx(rows["y"][rows["age"] < 22].mean())
    for name, found in figures["rules"].items():
        alone = rows[decisions(rows, name) != decision].drop_duplicates("at")
        assert (found["decided_alone"], found["bad_among_them"]) == (len(alone), alone["y"].sum())
        assert found["cost_saved"] == pytest.approx(cost(rows, decisions(rows, name)) - cost(rows, decision))
    ruled = (rows["age"] > 75) | (rows["amount"] > 300) | (rows["age"] < 22)
    assert [line["cutoff"] for line in figures["approvals"] if line["remark"] == "chosen"] == [0.2]
    for line in figures["approvals"]:
        approved = np.where(ruled, decision == "approve", rows["p"] < (line["cutoff"] or 2))
        assert line["approved"] == pytest.approx(approved.mean())
        assert line["bad_rate_of_approved"] == pytest.approx(rows["y"][approved].mean())


def test_swap_sets_keep_the_rules_and_count_unlabelled_rows(decided, rows):
    sets, now = plain(back_test(decided).metrics)["previous"]["swap_sets"], decisions(rows) != "approve"
    free = rows[(rows["age"].between(22, 75)) & (rows["amount"] <= 300)]
    before = free["old"].rank(ascending=False, method="first") <= now[free.index].sum()
    swapped_in = free[before & ~now[free.index]]
    assert sets["swapped in: approved only now"]["share"] == pytest.approx(len(swapped_in) / len(rows))
    assert sets["swapped in: approved only now"]["bad_rate"] == pytest.approx(swapped_in["y"].mean())
    assert sum(each["rows"] for each in sets.values()) == pytest.approx(len(decided.y), abs=1)


def test_fairness_is_of_all_scored_rows_under_the_policy(decided, rows):
    finding = fairness(decided)
    groups, approved = plain(finding.metrics)["protected"], decisions(rows) == "approve"
    for name, of_group in (("F", rows["sex"] == "F"), ("missing", rows["sex"].isna())):
        labelled = rows[of_group].dropna(subset="y")
        assert groups["sex"][name]["approved"] == pytest.approx(approved[of_group].mean())
        assert groups["sex"][name]["auc"] == pytest.approx(roc_auc_score(labelled["y"], labelled["p"]))
    assert sum(group["rows"] for group in groups["age"].values()) == len(decided.y)
    [warning] = [block.text for block in finding.blocks if getattr(block, "warning", False)]
    assert "age is 'up to" in warning and "four fifths" in warning  # the rule about the young causes it


def test_an_existing_score_is_compared_and_one_of_words_refused(evidence_of, decided_of):
    evidence = evidence_of()
    assert 0.7 < back_test(decided_of(evidence)).metrics["existing_score"]["auc"] < evidence.ranking.auc
    with pytest.raises(UserError, match="'bureau' must hold numbers"):
        back_test(decided_of(evidence, context=evidence.test.context.assign(bureau="good")))
