import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.core.keys import key_hashes
from risk_pipeline.errors import UserError
from risk_pipeline.scoring.versions import chosen
from risk_pipeline_tests.projects import payments

BLOCKED = pd.DataFrame(
    {
        "Card": [7, 7, 30, 45],
        "since": ["2024-02-10", "2024-05-01", "2024-03-01", "2024-06-15"],
        "until": ["2024-03-05", None, "2024-04-01", None],
    }
)
POLICY = {
    "lists": {"blocked": {"table": "data/raw/blocked.csv", "key": "card", "as_of": "since", "until": "until"}},
    "rules": [
        {"name": "blocked card", "when": "blocked", "then": "decline"},
        {"name": "small", "when": "amount < 5 and probability < 0.5", "then": "approve"},
        {"name": "velocity", "when": "card_count_1d >= 3", "then": "review"},
    ],
    "review": {"probability": 0.15},
    "decline": {"score": 550},
    "segments": [{"when": "channel = 'phone'", "review": {"probability": 0.05}}],
}


def by_brute_force(rows, scores):
    found = {}
    for row in rows.itertuples():
        probability, score = scores.loc[row.id, ["probability", "score"]]
        own = rows[(rows["card"] == row.card) & (rows["at"] > row.at - pd.Timedelta("1D")) & (rows["at"] < row.at)]
        is_blocked = any(
            # A listing that has only a date is known, to a row with a time of day, once that day is over.
            (row.at >= pd.Timestamp(each.since) + pd.Timedelta("1D") or row.at == pd.Timestamp(each.since))
            and not row.at >= pd.Timestamp(each.until)
            for each in BLOCKED.itertuples()
            if each.Card == row.card
        )
        if is_blocked:
            found[row.id] = ("decline", "blocked card")
        elif row.amount < 5 and probability < 0.5:
            found[row.id] = ("approve", "small")
        elif len(own) >= 2:
            found[row.id] = ("review", "velocity")
        elif score <= 550:
            found[row.id] = ("decline", None)
        else:
            found[row.id] = ("review" if probability >= (0.05 if row.channel == "phone" else 0.15) else "approve", None)
    return found


def decided(scores):
    return {
        id: (decision, None if pd.isna(rule) else rule)
        for id, decision, rule in scores[["decision", "rule"]].itertuples()
    }


def decide_again(project, **decisions):
    project.set(decisions=None).set(decisions=decisions)
    project.rescore(project.workspace().months, only_stale=False, decide_again=True)
    return project.table("scores")


def test_the_night_and_the_scorer_decide_as_a_brute_force_reference_does(trained):
    rows, scores = payments(), decide_again(trained.write(BLOCKED, "blocked.csv"), **POLICY)
    expected = by_brute_force(rows, scores)
    assert len(set(expected.values())) == 6
    assert decided(scores) == expected
    assert decided(trained.score(rows).set_index("id")) == expected
    assert (scores["flagged"] == (scores["decision"] != "approve")).all()
    assert scores["reason_1"].notna()[scores["rule"] == "blocked card"].any()


def test_without_a_policy_the_fitted_cut_off_sends_rows_to_review(original):
    scores = original.table("scores")
    assert set(scores["decision"]) == {"approve", "review"} and scores["rule"].isna().all()
    assert (
        scores.query("decision == 'review'")["probability"].min()
        > scores.query("decision == 'approve'")["probability"].max()
    )


def test_a_new_policy_decides_new_rows_and_rewrites_no_issued_decision(original, trained):
    trained.set(decisions={"decline": {"probability": 0}})
    day = payments(100, seed=5).assign(id=np.arange(100) + 50_000, at=pd.Timestamp("2024-06-30 23:30"))
    assert trained.write(day, "payments_new.csv").rescore() == ["2024-06"]
    scores = trained.table("scores")
    assert set(scores.loc[day["id"], "decision"]) == {"decline"}
    trained.rescore(trained.workspace().months, only_stale=False)
    for each in (scores, trained.table("scores"), trained.table("log")):
        assert decided(each.drop(day["id"])) == decided(original.table("scores"))
    assert [path.name for path in (trained.store / "models").iterdir()] == ["1"]


def test_a_share_is_fixed_on_held_out_rows_and_holds_on_later_ones(trained):
    web = {"when": "channel = 'web'", "review": {"share": 0.5}}
    scores = decide_again(trained, review={"share": 0.1}, decline={"share": 0.02}, segments=[web])
    later = scores[~scores["trained_on"]].join(payments().set_index("id")["channel"])
    # So few trees give many rows nearly the median, so the segment's limit is checked and not its later share.
    ids, held_out, _ = chosen(trained.workspace()).load("held_out")
    is_web = np.isin(ids, key_hashes(pa.table({"id": payments().query("channel == 'web'")["id"]})))
    limit = later.query("channel == 'web' and flagged")["probability"].min()
    assert (held_out[is_web] >= limit).mean() == pytest.approx(0.5, abs=0.03)
    assert (later["decision"] == "decline").mean() == pytest.approx(0.02, abs=0.015)
    assert later.query("channel != 'web'")["flagged"].mean() < 0.12
    alone = trained.score(payments().tail(1)).set_index("id")
    assert_frame_equal(alone[["flagged"]], scores.tail(1)[["flagged"]])


def test_a_rule_may_read_a_column_that_was_derived_after_training(trained):
    trained.set(derive={"is_large": "amount > 100"})
    scores = decide_again(trained, rules=[{"name": "large", "when": "is_large", "then": "decline"}])
    rows = payments().set_index("id")
    assert ((scores["decision"] == "decline") == (rows["amount"] > 100)).all()
    assert decided(trained.score(payments()).set_index("id")) == decided(scores)


def test_a_missing_feature_meets_no_condition(trained):
    scores = decide_again(trained, rules=[{"name": "idle", "when": "card_since_10d > 9", "then": "decline"}])
    assert ((scores["rule"] == "idle") == (trained.table("features")["card_since_10d"] > 9)).all()


@pytest.mark.parametrize(
    ("when", "message"),
    [("amont > 1", "Did you mean 'amount'"), ("fraud = 1", "tells the label"), ("channel", "true or false")],
)
def test_a_mistake_in_a_rule_is_named(trained, when, message):
    with pytest.raises(UserError, match=f"'odd'.*{message}"):
        decide_again(trained, rules=[{"name": "odd", "when": when, "then": "review"}])
