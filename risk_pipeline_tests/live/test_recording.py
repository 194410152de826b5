import threading

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from risk_pipeline.api import Results, Scorer
from risk_pipeline.cli import main
from risk_pipeline.errors import UserError
from risk_pipeline_tests.live.traffic import (
    CHARGEBACKS,
    HELD_BACK,
    ISSUED,
    LIVE,
    LOGINS,
    RICH_ROWS,
    ROWS,
    as_json,
    plainly,
)
from risk_pipeline_tests.projects import UNTIMED, Project

SENT = LIVE.drop(columns="fraud")
COUNTING = {"rules": [{"name": f"{n} today", "when": f"card_count_1d = {n}", "then": "review"} for n in range(1, 6)]}


def burst(count, card=7.0):
    times = pd.date_range("2024-06-30 20:00:01", periods=count, freq="5min")
    return pd.DataFrame(
        {"id": 90_000 + np.arange(count), "at": times, "card": card, "amount": 40.0, "signal": 0.0, "channel": "web"}
    )


def test_rows_sent_one_by_one_get_the_backfills_scores_under_both_versions(rich):
    """Chargebacks arrive in between, the scorer is replaced, and a night passes while one is open."""
    backfill = rich.copy(rich.folder.with_name("backfill")).write(RICH_ROWS).write(CHARGEBACKS, "chargebacks.csv")
    backfill.rescore()
    scorer, answers, live, known = Scorer("pay", rich.folder), [], RICH_ROWS[-HELD_BACK:], 0
    for at, row in enumerate(as_json(live)):
        if len(reports := CHARGEBACKS[CHARGEBACKS["reported"] <= row["at"]]) > known:
            known = len(rich.write(reports, "chargebacks.csv") and reports)
        if at == 40:
            scorer = Scorer("pay", rich.folder)
        if at == 80:  # the warehouse is some rows behind
            rich.write(RICH_ROWS[: at - HELD_BACK - 15]).rescore()
        answers.append(scorer.record(row if at % 2 else live.iloc[[at]]))
    night = backfill.table("scores").loc[live["id"]].drop(columns="trained_on")
    assert plainly(pd.concat(answers), list(night)) == plainly(night, list(night))
    assert {"stolen card", "busy"} < set(night["rule"]) and (
        night["challenger_probability"] != night["probability"]
    ).all()
    rich.write(RICH_ROWS).rescore()
    figures = rich.results["scores"].figures
    assert (figures["live_rows_compared"], figures["live_features_that_differ"]) == (HELD_BACK, 0)
    log = rich.table("log").loc[live["id"]]
    assert log["live"].all() and plainly(log, ISSUED) == plainly(night, ISSUED)


@pytest.mark.parametrize("size", [1, 9, 64, HELD_BACK])
def test_a_batch_of_any_size_gets_the_nights_scores_in_the_same_types(plain, size):
    plain.set(reasons={"rows": "all"})
    rows = (
        SENT[:size].sample(frac=1, random_state=0).assign(channel=lambda each: each["channel"].replace("phone", "fax"))
    )
    scorer = Scorer("pay", plain.folder)
    whole, scores, recorded = scorer.score(SENT), scorer.score(rows), scorer.record(rows)
    pd.testing.assert_frame_equal(scores, recorded)
    assert scores.dtypes.equals(whole.dtypes) and scores["id"].tolist() == rows["id"].tolist()
    plain.write(rows, "payments_live.csv").rescore()
    night = plain.table("scores").loc[rows["id"]].drop(columns="trained_on")
    assert plainly(scores, list(night)) == plainly(night, list(night))


def test_a_repeated_id_gets_its_first_answer_and_counts_once(plain):
    scorer, rows = Scorer("pay", plain.set(decisions=COUNTING).folder), burst(4)
    first = scorer.record(rows[:1])
    pd.testing.assert_frame_equal(scorer.record(rows[:1].assign(amount=9999.0, id="90000")), first)
    assert scorer.record(rows.iloc[[1, 0, 1]])["rule"].tolist() == ["2 today", "1 today", "2 today"]
    pd.testing.assert_frame_equal(Scorer("pay", plain.folder).record(rows[:1]), first)
    assert scorer.record(rows[2:3])["rule"].item() == "3 today"
    assert len(Results("pay", plain.folder).log().query("live")) == 3


def test_score_sees_recorded_rows_and_keeps_nothing(plain):
    scorer, rows = Scorer("pay", plain.set(decisions=COUNTING).folder), burst(3)
    assert [scorer.score(rows[at : at + 1])["rule"].item() for at in range(3)] == ["1 today"] * 3
    assert not (plain.store / "recorded").exists()
    recorded = Scorer("pay", plain.folder).record(rows[:2])
    scores = scorer.score(rows[1:])  # the first of these is recorded too, and must not count twice
    assert scores["rule"].tolist() == ["2 today", "3 today"]
    assert recorded["history_until"][0] == scores["stored_until"][0] == ROWS["at"][:-HELD_BACK].max().tz_localize("UTC")
    assert scores["history_until"][0] == rows["at"][1].tz_localize("UTC")


def test_a_stored_row_that_is_recorded_counts_once(plain):
    rows = burst(3)
    plain.write(rows[:2], "payments_new.csv").set(decisions=COUNTING).rescore(accept=True)
    scorer = Scorer("pay", plain.folder)
    assert [scorer.record(rows[at : at + 1])["rule"].item() for at in range(3)] == ["1 today", "2 today", "3 today"]


def test_an_old_row_gets_the_past_of_its_own_time(plain):
    scorer, old = Scorer("pay", plain.folder), ROWS.iloc[[900]]
    scorer.record(SENT[:5])
    assert scorer.score(old)["probability"].item() == plain.table("scores").loc[old["id"].item(), "probability"]
    assert scorer.score(SENT[5:9]).equals(Scorer("pay", plain.folder).score(SENT[5:9]))


def test_posted_labels_reach_history_at_once_for_stored_and_recorded_rows(plain):
    rules = [{"name": f"{n} bad", "when": f"card_bad_14d = {n}", "then": "review"} for n in range(4)]
    scorer, rows = Scorer("pay", plain.set(decisions={"rules": rules}).folder), burst(5, card=8.0)
    stored = ROWS[:-HELD_BACK].query("card == 8").iloc[-1]
    found = [scorer.record(rows[:1])]
    scorer.record_labels({"id": stored["id"], "verdict": "bad", "at": "2024-06-30 20:01"})
    found.append(scorer.record(rows[1:2]))
    scorer.record_labels(pd.DataFrame({"id": [90_000], "verdict": "bad", "at": rows["at"][2], "note": None}))
    found += [scorer.record(rows[2:3]), Scorer("pay", plain.folder).record(rows[3:4])]
    scorer.record_labels([{"id": "90000", "verdict": "reversed", "at": "2024-06-30 20:16"}])
    found = pd.concat([*found, scorer.record(rows[4:])])
    assert found["rule"].tolist() == ["0 bad", "1 bad", "2 bad", "2 bad", "1 bad"]
    plain.write(rows, "payments_new.csv").rescore(accept=True)
    assert plain.results["scores"].figures["live_rows_that_differ"] == 0


def test_score_sees_chargebacks_that_came_after_the_night(rich):
    scorer, live = Scorer("pay", rich.folder), RICH_ROWS[-HELD_BACK:]
    before = scorer.score(live)
    after = [rich.write(CHARGEBACKS, "chargebacks.csv").score(live), scorer.score(live)]
    rich.raw("chargebacks.csv").write_text("id,repo")  # as while it is being written
    after.append(scorer.score(live))
    rich.write(CHARGEBACKS, "chargebacks.csv").write(RICH_ROWS).rescore()
    night = rich.table("scores").loc[live["id"], "probability"].tolist()
    assert [each["probability"].tolist() for each in after] == [night] * 3 and before["probability"].tolist() != night


def test_child_rows_come_with_the_request_and_the_answer_says_when_there_are_none(rich):
    rich.set(
        decisions={"rules": [{"name": str(n), "when": f"logins_tries_sum = {n}", "then": "review"} for n in (7, 12)]}
    )
    scorer, row = Scorer("pay", rich.folder), as_json(RICH_ROWS[-1:])[0] | {"card": 500}
    logins = [{"when": "2024-06-01T10:00:00", "tries": 3}, {"when": "2024-06-02T10:00:00", "tries": 4}]
    later = {"when": "2024-07-09T10:00:00", "tries": 5}
    assert scorer.score(row)["no_rows_in"].item() == scorer.score(row | {"logins": []})["no_rows_in"].item() == "logins"
    nested = scorer.score(row | {"logins": [*logins, later]})
    assert nested["rule"].item() == "7" and nested["no_rows_in"].isna().all()
    assert scorer.score(pd.DataFrame([row]), {"logins": pd.DataFrame(logins).assign(card=500)}).equals(nested)
    # The table now has the first of them, and another. What is in both counts once.
    rich.write(
        pd.concat(
            [LOGINS, pd.DataFrame({"card": 500, "when": [pd.Timestamp(logins[0]["when"])] * 2, "tries": [3, 5]})]
        ),
        "logins.csv",
    )
    assert scorer.record([row | {"logins": logins}, row | {"logins": logins, "id": 5}])["rule"].tolist() == ["12"] * 2
    for child, message in {"'tries'": [{"when": later["when"]}], "'when'": [{"tries": 1}], "list of rows": [3]}.items():
        with pytest.raises(UserError, match=child):
            scorer.score(row | {"logins": message})
    with pytest.raises(UserError, match="'login' is not the name of a joined table"):
        scorer.score(row | {"login": logins})


def test_the_command_takes_child_rows_from_a_file_and_counts_the_rows_that_have_none(rich, monkeypatch):
    rich.set(decisions={"rules": [{"name": "tried", "when": "logins_tries_sum = 7", "then": "review"}]})
    rich.write(RICH_ROWS[-2:].assign(card=[500, 501]), "new.csv").write(LOGINS[:1].assign(card=500, tries=7), "own.csv")
    monkeypatch.chdir(rich.folder)
    done = CliRunner().invoke(main, "score pay data/raw/new.csv --with logins data/raw/own.csv --out out.csv")
    assert "1 of them found no row in logins" in done.output
    found = pd.read_csv("out.csv").fillna("")
    assert found["rule"][0] == "tried" and found["no_rows_in"].tolist() == ["", "logins"]


def test_a_bad_row_keeps_nothing_of_its_batch(plain):
    scorer, rows = Scorer("pay", plain.folder), as_json(burst(2))
    for fault, message in [({"amount": "much"}, "item 2.*'amount'"), ({"id": None}, "row 2 has no value in 'id'")]:
        with pytest.raises(UserError, match=message):
            scorer.record([rows[0], rows[1] | fault])
    with pytest.raises(UserError, match="no column 'signal'"):
        scorer.record(burst(2).drop(columns="signal"))
    assert not Results("pay", plain.folder).log()["live"].any() and scorer.record(burst(0)).empty


def test_whatever_a_column_without_a_type_held_later_rows_are_scored(plain):
    """Once the column has numbers, a row with a word in it is left out of history, and the others still count."""
    plain.write(ROWS[:-HELD_BACK].assign(branch=None)).set(decisions=COUNTING).rescore(accept=True)
    *rows, last = [row | {"branch": branch} for row, branch in zip(as_json(burst(4)), [1, "north", 3, 4], strict=True)]
    for row in rows:
        Scorer("pay", plain.folder).record(row)
    assert plain.score(last)["rule"].item() == "4 today"
    plain.write(ROWS[:-HELD_BACK].assign(branch=ROWS["id"] % 5)).rescore(accept=True)
    assert plain.score(last)["rule"].item() == "3 today"


@pytest.mark.parametrize(("at", "fault"), [("1970-01-01T10:00", "before 2024-01"), ("2124-06-30T10:00", "to come")])
def test_a_row_that_no_night_could_store_is_not_recorded(plain, at, fault):
    with pytest.raises(UserError, match=f"column 'at'.*{fault}"):
        Scorer("pay", plain.folder).record(as_json(burst(1))[0] | {"at": at})
    assert not Results("pay", plain.folder).log()["live"].any()


def test_threads_and_scorers_that_send_the_same_rows_all_get_one_answer(plain):
    scorers, answers = [Scorer("pay", plain.folder) for _ in range(2)], []

    def send(number):
        answers.append(pd.concat([scorers[number % 2].record(row | {"amount": number}) for row in as_json(SENT[:25])]))

    threads = [threading.Thread(target=send, args=[number]) for number in range(4)]
    [[getattr(thread, step)() for thread in threads] for step in ("start", "join")]
    assert len(answers) == 4 and all(each.equals(answers[0]) for each in answers)
    assert Results("pay", plain.folder).log()["live"].sum() == 25


def test_a_scorer_outlives_a_broken_workflow_file_and_takes_up_a_new_version(plain):
    scorer, rows = Scorer("pay", plain.folder), burst(3)
    assert scorer.record(rows[:1])["model_version"].item() == 1
    (plain.folder / "workflows" / "pay.yaml").write_text("recipe: [")
    assert scorer.record(rows[1:2])["model_version"].item() == 1
    plain.set(history={"windows": ["1d", "5d"]}, decisions=COUNTING, model_version=None).run()
    answer = Scorer("pay", plain.set(model_version=2).folder).score(rows[2:])
    assert scorer.record(rows[2:]).equals(answer) and answer[["model_version", "rule"]].to_numpy().tolist() == [
        [2, "3 today"]
    ]
    plain.write(rows, "payments_new.csv").rescore(accept=True)
    assert plain.results["scores"].figures["live_rows_compared"] == 3


def test_a_card_without_time_or_id_records_every_row(tmp_path):
    rows = ROWS.drop(columns=["id", "at", "card"])
    settings = dict.fromkeys(["id", "entities", "ignore", "models", "derive"]) | UNTIMED
    project = Project(tmp_path, rows, recipe="scorecard", **settings)
    del project.settings["label"]["known_after"]
    scorer = Scorer("pay", project.set().run().folder)
    answers = pd.concat([scorer.record(rows[:1]), scorer.record(as_json(rows[:2]))])
    assert answers["score"].tolist() == project.table("scores")["score"].iloc[[0, 0, 1]].tolist()
    project.rescore()
    assert pd.read_parquet(project.store / "log")["live"].sum() == 3
