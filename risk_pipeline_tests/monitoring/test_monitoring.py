import json

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import dumps, loads
from risk_pipeline.core.types import Types
from risk_pipeline.evaluation.metrics import Ranking, auc
from risk_pipeline.monitoring.causes import Lineage
from risk_pipeline.monitoring.chance import design_effect, surprise
from risk_pipeline.monitoring.monitoring_page import verdict
from risk_pipeline.monitoring.reference import reference
from risk_pipeline.monitoring.standing import episodes
from risk_pipeline.monitoring.watching import Scored, watch
from risk_pipeline.workflow.sections.evaluation import Monitoring

ORIGINS = {"rows_ever": Origin("history"), "mean_30d": Origin("history"), "weekday": Origin("calendar")}


def generated(month, rows, seed=0):
    """Rows of the month with this number. Only `rows_ever` and `weekday` change, and by construction."""
    random = np.random.default_rng([seed, month])
    frame = pd.DataFrame(random.normal(size=(rows, 12))).add_prefix("x")
    return frame.assign(
        amount=random.lognormal(3, 1, rows),
        flag=random.random(rows) < 0.02,
        income=np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
        country=random.choice(["de", "fr", "it"], rows, p=[0.7, 0.29, 0.01]),
        shop=random.zipf(1.2, rows).astype(str),
        rows_ever=random.poisson(2 + 2 * month, rows),
        mean_30d=random.normal(size=rows),
        weekday=random.integers(month % 7 + 1, size=rows),
        luck=random.random(rows),
    )


def risk(frame):
    return expit(1.5 * frame["x0"].to_numpy() - 2.5)


@pytest.fixture(scope="module")
def watcher():
    frames = [generated(0, 8000), generated(1, 4000)]
    types = Types.fit(frames[0].drop(columns="luck"))
    train, test = (
        Sample(
            types.impose(frame),
            (frame["luck"] < risk(frame)).to_numpy(np.int8),
            np.ones(len(frame)),
            dict.fromkeys(frame, Origin()) | ORIGINS,
            time=np.full(len(frame), np.datetime64("2023-12-15", "us")),
        )
        for frame in frames
    )
    kept = loads(
        dumps(reference(train, train.columns, test, risk(frames[1])).with_test(Ranking(test.y, risk(frames[1]))))
    )

    def run(frame, month="2024-06", y=None, earlier=None, settings=None, client=None, **more):
        p = risk(frame)
        y = (frame["luck"] < p).to_numpy(float) if y is None else y
        band = pd.cut(p, [0, 0.05, 0.2, 1], labels=["low", "medium", "high"])
        scored = Scored(types.impose(frame), p, band, y, None, client)
        return watch(kept, month, scored, settings or Monitoring(), earlier, **more)

    return run


def year(watcher, sizes, seed=0, change=lambda frame, month: frame):
    months = {}
    for month, rows in enumerate(sizes, 1):
        name = f"2024-{month:02}"
        months[name] = watcher(change(generated(month, rows, seed), month), name, earlier=months)
    return months


@pytest.mark.parametrize("sizes", [[4000] * 12, [3000, 40, 0, 1, 5, 12, 3000, 25, 100, 2, 300, 60]])
def test_twelve_stable_months_raise_nothing(watcher, sizes):
    months = year(watcher, sizes)
    assert [alarm for result in months.values() for alarm in result.alarms] == []
    assert months["2024-12"].columns.set_index("column")["psi"]["rows_ever"] > 1  # shown all the same
    json.dumps([result.figures for result in months.values()], allow_nan=False)
    assert verdict("t", months, []).headline == "No alarm stands in 2024-12."
    [works] = verdict("t", months, []).answers["Does it still work?"]
    assert f"labelled rows of 2024-{12 if sizes[-1] > 100 else 11}" in works


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("x3", lambda f: f["x3"] + 0.5, "has moved"),
        ("amount", lambda f: f["amount"] * 100, "has moved"),
        ("income", lambda f: f["income"].where(f["x5"] < 1.2), "is missing"),
        ("country", lambda f: f["country"].where(f["x5"] < 1.3, "es"), "new category"),
        ("flag", lambda f: f["x5"] > 0.8, "has moved"),
        ("mean_30d", lambda f: f["mean_30d"] * np.nan, "is missing"),
        ("mean_30d", lambda f: f["mean_30d"] + 1, "suddenly"),
    ],
)
def test_planted_drift_is_named_in_its_first_month(watcher, column, change, words):
    months = year(watcher, [6000] * 3, change=lambda f, month: f.assign(**{column: change}) if month == 3 else f)
    assert months["2024-02"].alarms == []
    [alarm] = months["2024-03"].alarms
    assert f"'{column}'" in alarm.text and words in alarm.text


def test_a_moved_score_is_named_and_training_months_and_muted_columns_are_not(watcher):
    frame = generated(3, 3000).assign(x0=lambda f: f["x0"] + 1)
    [alarm] = watcher(frame).alarms
    assert alarm.columns == ["x0"] and "The score has moved with it" in alarm.text
    assert [alarm.kind for alarm in watcher(frame, settings=Monitoring(mute="x0")).alarms] == ["score"]
    trained_on = watcher(frame, "2023-12", in_training=True)
    assert trained_on.alarms == [] and "trained" in trained_on.figures["score_excuse"]


def test_columns_are_grouped_by_cause_and_causes_ranked_by_effect(watcher):
    frame = generated(3, 6000)
    dead = dict.fromkeys(["x6", "x7", "x8"], np.nan)
    frame = frame.assign(
        **dead, x1=frame["x1"] + 1, x2=frame["x2"] + 0.5, amount=frame["amount"] * 9, x9=frame["x9"] + 2
    )
    effects = {"x2": 9.0, "x6": 2.0, "x7": 2.0, "amount": 3.0, "x1": 0.1}
    alarms = watcher(frame, lineage=Lineage({"x9": {"amount"}}), effects=lambda: effects).alarms
    assert [sorted(alarm.columns) for alarm in alarms] == [["x2"], ["x6", "x7", "x8"], ["amount", "x9"], ["x1"]]


def test_a_joined_table_that_fewer_rows_meet_is_one_alarm_for_as_long_as_it_lasts(watcher):
    joined, months = ["x5", "x6", "x7", "income"], {}
    for number, columns in enumerate((joined, joined[1:]), 1):
        frame = generated(number, 6000).assign(x1=lambda f: f["x1"] + 1)
        frame.loc[frame.index % 5 == 0, columns] = np.nan
        months[f"2024-0{number}"] = watcher(frame, lineage=Lineage({}, dict.fromkeys(joined, "bureau")))
    [table, _] = episodes(months, [])
    assert table.alarm.text.startswith("Fewer rows have values from the table 'bureau': 80.0%, against the usual 100")
    assert (table.first, table.last, table.ended) == ("2024-01", "2024-02", None)


def test_a_change_in_the_mix_of_rows_is_one_cause():
    def mixed(seed, web):
        random = np.random.default_rng(seed)
        is_web = random.random(20_000) < web
        frame = pd.DataFrame(random.normal(size=(20_000, 4)) + is_web[:, None] * [2, -3, 4, 0], columns=list("abcd"))
        return frame.assign(channel=np.where(is_web, "web", "shop"))

    usual, later = Sample.of(mixed(0, 0.2), np.zeros(20_000)), mixed(1, 0.6).assign(d=lambda f: f["d"] + 0.5)
    p, X = np.full(20_000, 0.1), Types.fit(usual.X).impose(later)
    kept = reference(usual, usual.columns, usual.take(np.arange(9000)), p[:9000])
    alarms = watch(kept, "2024-01", Scored(X, p, p, p * np.nan), Monitoring()).alarms
    assert [sorted(alarm.columns) for alarm in alarms] == [["a", "b", "c", "channel"], ["d"]]


@pytest.mark.parametrize("column", ["x3", "mean_30d"])
def test_an_alarm_stands_until_a_month_with_enough_rows_ends_it(watcher, column):
    def standing(sizes, drifting):
        change = lambda f, month: f.assign(**{column: f[column] + (month in drifting)})  # noqa: E731
        return [(e.first, e.last, e.ended) for e in episodes(year(watcher, sizes, change=change), [])]

    assert standing([6000] * 5, {3, 4, 5}) == [("2024-03", "2024-05", None)]
    assert standing([6000] * 3 + [8], {3, 4}) == [("2024-03", "2024-03", None)]
    assert standing([6000] * 4, {3}) == [("2024-03", "2024-03", "2024-04")]


def test_an_acknowledgement_covers_only_the_alarm_as_it_was(watcher):
    def still_open(shifts):
        months = year(watcher, [4000] * len(shifts), change=lambda f, m: f.assign(x3=f["x3"] + shifts[m - 1]))
        seen = {"month": "2024-01", "alarm": vars(months["2024-01"].alarms[0])}
        return any(episode.is_open for episode in episodes(months, [seen]))

    assert not still_open([0.5, 0.55])
    assert still_open([0.5, 1.5]) and still_open([0.5, 0, 0.5])


def test_mature_labels_show_a_lost_ranking_and_a_wrong_level(watcher):
    frame = generated(3, 5000)
    y = (frame["luck"] < risk(frame)).to_numpy(float)
    [alarm] = watcher(frame, y=y[::-1]).alarms
    assert alarm.text.startswith("AUC is 0.")
    [alarm] = watcher(frame, y=(frame["luck"] < 1.6 * risk(frame)).to_numpy(float)).alarms
    assert alarm.text.startswith("The bad rate")


def test_the_estimate_without_labels_is_near_the_later_truth(watcher):
    frame = generated(3, 40_000)
    figures, y = watcher(frame, y=np.full(len(frame), np.nan)).figures, frame["luck"] < risk(frame)
    assert figures["auc"] is None and figures["labelled"] == 0
    assert figures["estimated_auc"] == pytest.approx(auc(y, risk(frame)), abs=0.01)
    assert figures["estimated_bad_rate"] == pytest.approx(y.mean(), abs=0.005)


def test_a_few_busy_clients_are_not_a_large_sample(watcher):
    client = np.repeat(np.arange(30), 100)
    frame = generated(3, 30).iloc[client].reset_index(drop=True)
    assert watcher(frame).alarms
    assert watcher(frame, client=client).alarms == []
    assert design_effect(client % 3, np.ones(3000), client) == pytest.approx(100)


def test_volume_alarms_on_request_and_allows_for_a_month_still_filling(watcher):
    earlier, settings, few = year(watcher, [3000] * 2), Monitoring(volume_change=2), generated(3, 300)
    assert watcher(few, earlier=earlier, settings=settings).alarms[0].text.startswith("Volume is 10.0 rows a day")
    assert watcher(few.head(0), earlier=earlier, settings=settings).alarms[0].text.startswith("Volume is 0.0")
    assert watcher(few, earlier=earlier, settings=settings, days=3).alarms == []


@pytest.mark.parametrize("rows", [3, 20, 500])
def test_surprise_is_cautious(rows):
    random, shares = np.random.default_rng(0), np.array([0.6, 0.3, 0.05, 0.04, 0.009, 0.001])
    draws = zip(random.multinomial(2000, shares, 2000), random.multinomial(rows, shares, 2000), strict=True)
    assert np.mean([surprise(a / 2000, 2000, b / rows, rows) > np.log(100) for a, b in draws]) < 0.01


def test_the_estimate_allows_for_a_model_that_was_too_sure_in_the_test():
    tested, later = generated(1, 40_000), generated(2, 40_000)
    test = Sample.of(tested[["x0"]], tested["luck"] < risk(tested))
    too_sure = [expit(3 * frame["x0"].to_numpy() - 4) for frame in (tested, later)]
    estimate = (
        reference(test, ["x0"], test, too_sure[0])
        .with_test(Ranking(test.y, too_sure[0]))
        .estimated_auc(too_sure[1], np.ones(len(later)))
    )
    assert estimate == pytest.approx(auc(later["luck"] < risk(later), too_sure[1]), abs=0.015)
