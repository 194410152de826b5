"""What a night, an erasure and retention do with the rows that were recorded live."""

import pandas as pd
import pytest
from click.testing import CliRunner

from risk_pipeline.api import Results, Scorer
from risk_pipeline.cli import main
from risk_pipeline.dataset.journals import journal_of
from risk_pipeline.live import reconciliation as causes
from risk_pipeline.live import taking_up
from risk_pipeline_tests.live.test_recording import COUNTING, SENT, burst
from risk_pipeline_tests.live.traffic import DAY, HELD_BACK, ROWS, as_json


def test_the_check_names_the_cause_of_each_difference(plain):
    scorer, pairs = Scorer("pay", plain.folder), {}
    for number, card in enumerate(range(901, 908)):
        pairs[card] = burst(2, float(card)).assign(id=[10 * card, 10 * card + 1], amount=[20.0 + number, 500.0])
    pairs[906]["at"] -= pd.to_timedelta([9, 0], "D")
    sent = {card: pair.copy() for card, pair in pairs.items()}
    sent[902], sent[903] = sent[902][::-1], sent[903][1:]
    sent[905].loc[0, "amount"] = 99.0
    pairs[904], pairs[906] = pairs[904][1:], pairs[906].assign(fraud=[1, None])
    for row in as_json(pd.concat(sent.values())):
        scorer.record(row)
    pairs[907] = pairs[907][:0]
    scorer.record(burst(1).assign(at=pd.Timestamp("2024-06-30 23:00")))
    plain.write(pd.concat([ROWS[:-HELD_BACK], *pairs.values(), SENT[:-9]])).rescore()
    found = plain.table("reconciliation")
    assert found["finding"].to_dict() == dict.fromkeys([9010, 9011, 9020, 9060], causes.SAME) | {
        9021: causes.OUT_OF_ORDER,
        9031: causes.LATE,
        9040: causes.LOST,
        9041: causes.LOST_HISTORY,
        9050: causes.OWN_VALUES,
        9051: causes.CORRECTED_HISTORY,
        9061: causes.LABELS,
        9070: causes.LOST,
        9071: causes.LOST,
        90_000: causes.WAITING,
    }
    assert "card_count_1d" in found.loc[9031, "features"]
    assert found.loc[9031, "night_score"] == plain.table("scores").loc[9031, "score"]
    result = plain.results["scores"]
    assert result.figures["live_features_that_differ"] == found["features_that_differ"].sum() > 6
    assert "in 6 of 9 rows" in result.problems["live_matches_batch"] and "late rows" in result.summary


def test_a_live_decision_stands_and_is_the_first_in_the_log_though_the_night_knows_more(plain):
    rules = {
        "rules": [{"name": "second", "when": "card_count_1d > 1", "then": "decline"}],
        "review": {"probability": 1},
    }
    rows = burst(2).assign(amount=[1.0, 900.0], fraud=0)
    live = Scorer("pay", plain.set(decisions=rules).folder).record(rows[1:]).iloc[0]
    for extra in (rows, pd.concat([rows, rows[:1].assign(id=5)])):  # a second night scores the month again
        plain.write(extra, "payments_new.csv").rescore()
        night, log = plain.table("scores").loc[90_001], pd.read_parquet(plain.store / "log").query("id == 90001")
        assert live["decision"] == night["decision"] == "approve" and night["probability"] != live["probability"]
        assert (log["live"].iloc[0], log["probability"].iloc[0]) == (True, live["probability"])
    plain.rescore(["2024-06"], decide_again=True, only_stale=False)
    assert plain.table("scores").loc[90_001, "decision"] == "decline"


def test_monitoring_judges_the_scores_that_were_issued_live(plain):
    live = Scorer("pay", plain.folder).record(SENT.assign(signal=4.0))["probability"]  # checkout sends a wrong value
    plain.write(ROWS).rescore()
    night = plain.table("scores").loc[ROWS.loc[ROWS["at"] >= "2024-06", "id"], "probability"]
    issued = pd.concat([night[:-HELD_BACK], live]).mean()
    watched = plain.workspace().store.stamp("monitoring", "2024-06")["figures"]
    assert watched["estimated_bad_rate"] == pytest.approx(issued) and issued > 1.2 * night.mean()


def test_a_night_runs_for_recorded_rows_alone_and_a_killed_one_logs_none_twice(plain):
    scorer = Scorer("pay", plain.set(decisions=COUNTING).folder)
    plain.rescore()
    scorer.record(burst(3))
    assert plain.stale_months()
    plain.rescore()
    assert not plain.stale_months()
    (plain.store / taking_up.TAKEN_UP).unlink()  # as if it had died before noting how far it had come
    scorer.record(burst(4)[3:])
    plain.rescore()
    assert plain.table("log").query("live").index.tolist() == burst(4)["id"].tolist()
    assert len(plain.table("reconciliation")) == 4
    assert Scorer("pay", plain.folder).score(burst(5)[4:])["rule"].item() == "5 today"  # they still wait, and count


def test_an_erased_person_leaves_the_journal_and_is_never_kept_again(plain, monkeypatch):
    scorer, theirs = Scorer("pay", plain.set(decisions=COUNTING).folder), burst(4, 777.0).assign(amount=31337.25)
    scorer.record(SENT[:30])
    scorer.record(theirs[:1])
    plain.rescore()
    scorer.record(theirs[1:2])
    scorer.record_labels({"id": 90_001, "verdict": "bad", "note": "31337.25"})
    plain.write(pd.DataFrame({"card": [777]}), "people.csv")
    monkeypatch.chdir(plain.folder)
    done = CliRunner().invoke(main, ["erase", "pay", "data/raw/people.csv"])
    assert done.exit_code == 0, done.output
    assert scorer.record(pd.concat([theirs[2:3], SENT[30:31]]))["rule"][0] == "1 today"
    assert scorer.record(theirs[3:])["rule"][0] == "1 today"
    scorer.record_labels({"id": 90_000, "verdict": "bad", "note": "31337.25"})
    assert Results("pay", plain.folder).log().query("live")["id"].tolist() == SENT["id"][:31].tolist()
    assert not [path for path in (plain.store / "recorded").iterdir() if b"31337.25" in path.read_bytes()]
    assert 777 not in pd.concat(map(pd.read_parquet, taking_up.files(plain.workspace())))["card"].tolist()


def test_retention_reaches_the_journal(plain):
    scorer, old = Scorer("pay", plain.folder), ROWS[100:103]
    scorer.record(old)
    scorer.record(SENT[:2])
    scorer.record_labels(
        [{"id": id, "verdict": "good", "at": at + DAY} for id, at in ROWS.iloc[[100, -200]][["id", "at"]].to_numpy()]
    )
    plain.rescore()
    plain.set(retention="60d").rescore()
    rows, labels = (journal_of(plain.workspace(), kind).read().values() for kind in ("rows", "labels"))
    assert [each["row"]["id"] for each in rows] == SENT["id"][:2].tolist() and len(labels) == 1
    assert [
        path.name[:7] for name in ("recorded", "reconciliation") for path in (plain.store / name).glob("*.parquet")
    ] == ["2024-06"] * 2


def test_what_was_recorded_moves_to_a_database_that_is_named_later(plain, shared_journal):
    scorer, rows = Scorer("pay", plain.set(decisions=COUNTING).folder), burst(4)
    first = scorer.record(rows[:1])
    plain.rescore()
    scorer.record(rows[1:2])
    scorer.record_labels({"id": 90_000, "verdict": "bad"})
    plain.set(journal=shared_journal)
    assert scorer.record(rows[:1]).equals(first) and scorer.record(rows[2:3])["rule"].item() == "3 today"
    plain.rescore()
    assert plain.table("log").query("live").index.tolist() == rows["id"][:3].tolist()
    assert Scorer("pay", plain.folder).record(rows[3:])["rule"].item() == "4 today"
    assert journal_of(plain.workspace(), "labels").last() == 1
