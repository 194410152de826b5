from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association

from risk_pipeline.core import stored
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.selection.correlation import associations
from risk_pipeline.selection.permutation_importance import loss_rises
from risk_pipeline.selection.permutation_importance_settings import PermutationImportance
from risk_pipeline.selection.shared.tree_trials import Judge
from risk_pipeline.workflow.registry import kinds
from risk_pipeline.workflow.step import SelectionSettings

ROWS = 9000
TIME = np.datetime64("2024-01-01", "us") + np.arange(ROWS) * np.timedelta64(14, "m")  # January to March
LATE = np.arange(ROWS) >= ROWS // 2
SIGNAL = ["strong", "gappy", "text"]
NOISE = ["noise_1", "noise_2", "noise_3", "noise_text"]
WRAPPERS = ["forward_selection", "recursive_elimination", "permutation_importance"]
FILTERS = ["usable", "leaks", "time_consistency", "columns", "correlation", "thinning", "client_consistency"]
EVERY = [*FILTERS, *WRAPPERS, "adversarial_validation", "scoring_distribution"]


def run(kind, sample, **settings):
    module = kinds(SelectionSettings)[kind].model_construct().code
    return module.select(sample, kinds(SelectionSettings)[kind](**settings))


def dropped(selection):
    return set(selection.verdicts["column"]) - set(selection.kept)


def planted(seed=0):
    random = np.random.default_rng(seed)
    strong, gappy, *noise = random.normal(size=(5, ROWS))
    level = random.integers(0, 30, ROWS)
    y = (random.random(ROWS) < expit(-2 + 1.2 * strong + gappy + 1.5 * (level % 3 == 0))).astype(int)
    frame = pd.DataFrame(
        {
            "strong": strong,
            "gappy": np.where(random.random(ROWS) < 0.3, np.nan, gappy),
            "text": np.where(level == 1, None, level.astype(str)),
            **dict(zip(NOISE, noise, strict=False)),
            "noise_text": random.integers(0, 1500, ROWS).astype(str),
        }
    )
    return frame, y, random


def test_time_consistency_drops_reversals_only():
    frame, y, random = planted()
    frame["reversing"] = random.normal(np.where(LATE, -0.6, 0.6) * y)
    frame["reversing_text"] = np.where(frame.reversing > 0, "up", "down")
    frame["starts_late"] = np.where(LATE, random.normal(y), np.nan)
    for number in range(10):
        frame[f"comes_to_matter_{number}"] = random.normal(2 * LATE * y)
    sample = Sample.of(frame, y, random.uniform(0.5, 2, ROWS), time=TIME)
    assert dropped(run("time_consistency", sample)) == {"reversing", "reversing_text"}
    published = run("time_consistency", sample, rule="published")
    assert {"reversing", "starts_late"} <= dropped(published) and set(SIGNAL) <= set(published.kept)


def test_chance_fails_half_of_the_noise_under_the_published_rule_only():
    _, y, random = planted()
    sample = Sample.of(pd.DataFrame(random.normal(size=(ROWS, 100))).add_prefix("n"), y, time=TIME)
    assert not dropped(run("time_consistency", sample))
    assert 35 < len(dropped(run("time_consistency", sample, rule="published"))) < 65


def test_a_few_clients_are_no_reversal():
    random = np.random.default_rng(0)
    client = np.arange(ROWS) // 150
    frame = pd.DataFrame(random.integers(0, 2, (60, 30))[client]).add_prefix("n")
    sample = Sample.of(frame, client % 3 == 0, time=TIME)
    assert dropped(run("time_consistency", sample))
    assert not dropped(run("time_consistency", replace(sample, client=client)))


@pytest.mark.parametrize("rule", ["significant", "published"])
def test_a_group_can_reverse_where_no_member_does(rule):
    frame, _, random = planted()
    y = random.random(ROWS) < np.where((frame.noise_1 * frame.noise_2 > 0) ^ LATE, 0.4, 0.1)
    sample = Sample.of(frame[["noise_1", "noise_2"]], y, time=TIME)
    assert not dropped(run("time_consistency", sample))
    assert dropped(run("time_consistency", sample, rule=rule, groups=["noise_*"])) == {"noise_1", "noise_2"}


def test_time_consistency_follows_the_weights():
    _, y, random = planted()
    counted = random.random(ROWS) < 0.3
    frame = pd.DataFrame({"x": random.normal(np.where(LATE & counted, -1, 1) * y)})
    assert run("time_consistency", Sample.of(frame, y, time=TIME)).kept == ["x"]
    assert run("time_consistency", Sample.of(frame, y, counted, time=TIME)).kept == []


@pytest.mark.parametrize(
    "kind", ["time_consistency", "adversarial_validation", "client_consistency", "scoring_distribution"]
)
def test_a_step_that_cannot_test_says_so(kind):
    frame, y, _ = planted()
    found = run(kind, Sample.of(frame, y))
    assert found.kept == list(frame) and "untested" in found.blocks[0].text


def test_correlation_keeps_the_better_of_each_pair():
    frame, y, random = planted()
    frame.insert(0, "blurred", -frame.strong + random.normal(0, 0.4, ROWS))
    frame["text_again"] = "x" + frame.text
    frame["region"] = frame.text.str.len().astype(str)
    frame["curved"] = np.exp(3 * frame.noise_1)
    frame["seldom_filled"] = frame.noise_2.where(random.random(ROWS) < 0.05)
    sample = Sample.of(frame, y)
    assert dropped(run("correlation", sample)) == {"blurred", "text_again"}
    assert dropped(run("correlation", sample, method="spearman")) == {"blurred", "text_again", "curved"}


def test_associations_match_pandas_and_scipy_on_repeated_rows():
    frame, y, random = planted()
    frame["far"] = (1e9 + frame.strong + frame.gappy).where(frame.noise_1 < 1.5)
    frame["p"] = pd.qcut(frame.strong, 3, labels=list("abc"))
    frame["q"] = pd.qcut(frame.strong + frame.noise_1, 3, labels=list("xyz"))
    weight = random.integers(0, 4, ROWS)
    found = associations(Sample.of(frame, y).X, weight)
    repeated = frame.loc[frame.index.repeat(weight)].reset_index()
    expected = repeated[["strong", "gappy", "far"]].corr().abs()
    np.testing.assert_allclose(found.loc[expected.index, expected.index] + np.eye(3), expected, atol=1e-5)
    assert found.at["p", "q"] == pytest.approx(association(pd.crosstab(repeated.p, repeated.q).to_numpy()))


def test_thinning_keeps_the_richest_of_each_cluster():
    frame, y, random = planted()
    first, second = random.random((2, ROWS)) < 0.6
    frame["V1"], frame["V2"] = frame.noise_1.round().where(first), frame.noise_1.where(first)
    frame["V3"], frame["V4"] = frame.noise_2.where(first), frame.noise_1.where(second)
    frame["V5"] = frame.noise_3.where(random.random(ROWS) < 0.004)
    frame["copy"] = frame.strong
    sample = Sample.of(frame, y)
    assert dropped(run("thinning", sample, columns="V*")) == {"V1", "V5"}
    assert dropped(run("thinning", sample)) == {"V1", "V5", "copy"}
    summary = Sample.of(frame[["V1", "V2"]], y, origins={"V2": Origin("history")})
    assert run("thinning", summary).kept == ["V1"]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("kind", WRAPPERS)
def test_wrappers_keep_the_signal_and_drop_the_noise(kind, timed):
    frame, y, random = planted(int(timed))
    sample = Sample.of(frame, y, random.uniform(0.5, 2, ROWS), time=TIME if timed else None)
    assert run(kind, sample, max_class_rows=3000).kept == SIGNAL


@pytest.mark.parametrize("kind", WRAPPERS)
def test_groups_stay_or_go_together(kind):
    frame, y, _ = planted()
    sample = Sample.of(frame, y, time=TIME)
    assert run(kind, sample, groups=[["strong", "noise_1"], "noise_[23]"]).kept == [*SIGNAL, "noise_1"]
    sample = Sample.of(frame.assign(rider=frame.noise_3.where(frame.gappy.notna())), y, time=TIME)
    assert run(kind, sample, groups="missing_pattern").kept == [*SIGNAL, "rider"]


@pytest.mark.parametrize("kind", ["forward_selection", "recursive_elimination"])
def test_a_duplicate_adds_nothing_and_a_count_is_obeyed(kind):
    frame, y, _ = planted()
    sample = Sample.of(frame.assign(copy=frame.strong), y, time=TIME)
    assert run(kind, sample).kept == SIGNAL
    assert run(kind, sample, count=1).kept == ["strong"]


def test_permutation_shortcut_equals_predicting_again():
    frame, y, random = planted()
    groups = [["strong", "text"], ["gappy"], *([name] for name in NOISE)]
    judge = Judge(Sample.of(frame, y), groups, PermutationImportance(trees={"depth": 6, "count": 30}))
    trees, split = judge.fit(range(len(groups))).trees[0], judge.splits[0]
    X, y = split.held_X, split.held_y
    shuffle = random.permutation(len(y))
    found = loss_rises(trees, split, judge.owner, [shuffle])
    for group in range(len(groups)):
        shuffled = np.where(judge.owner == group, X[shuffle], X)
        before, after = (np.log(np.abs(1 - y - expit(split.log_odds(trees, each)))) for each in (X, shuffled))
        np.testing.assert_allclose(found[:, group], before - after, atol=1e-4)


def test_adversarial_validation_drops_drifting_columns():
    frame, y, random = planted()
    frame["drifting"] = random.normal(np.arange(ROWS) / 1500)
    frame["new_codes"] = np.where(np.arange(ROWS) > 0.6 * ROWS, "v2", random.choice(["v0", "v1"], ROWS))
    sample = Sample.of(frame, y, time=TIME)
    assert dropped(run("adversarial_validation", sample, max_share=0.9)) == {"drifting", "new_codes"}
    capped = run("adversarial_validation", sample, max_share=0.1)
    assert dropped(capped) == {"new_codes"} and capped.blocks[-1].warning


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("scoring_distribution", {}), ("adversarial_validation", {"against": "scoring", "max_share": 0.9})],
)
def test_moves_in_the_scoring_rows_are_found(kind, settings):
    frame, y, _ = planted()
    later = planted(1)[0].assign(noise_1=lambda f: f.noise_1 + 2, noise_2=np.nan)
    sample = Sample.of(frame, y)
    scoring = Types.fit(frame).impose(later)
    found = run(kind, replace(sample, scoring_X=scoring), **settings)
    assert dropped(found) == {"noise_1", "noise_2"}
    assert kinds(SelectionSettings)[kind](**settings).sees_scoring_rows
    assert any("scoring rows" in getattr(block, "text", "") for block in found.blocks)


def test_client_consistency_drops_what_only_names_the_client():
    random = np.random.default_rng(0)
    client = random.integers(0, 1200, ROWS)
    income, tag = random.normal(size=(2, 1200))
    y = (random.random(1200) < expit(income - 1.5))[client]
    frame = pd.DataFrame(
        {
            "income": income[client],
            "tag": tag[client],
            "name": client.astype(str),
            "noise": random.random(ROWS),
        }
    )
    assert run("client_consistency", Sample.of(frame, y, client=client)).kept == ["income", "noise"]


def test_columns_by_name():
    frame, y, _ = planted()
    sample = Sample.of(frame, y)
    assert run("columns", sample, keep=["Strong", "noise_*"], drop="*_[2t]*").kept == [
        "strong",
        "noise_1",
        "noise_3",
    ]
    assert run("columns", sample, keep="noise_1", among="noise*").kept == [*SIGNAL, "noise_1"]
    [warning] = run("columns", sample, drop="strng").blocks
    assert warning.warning and "Did you mean 'strong'" in warning.text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", EVERY)
@pytest.mark.parametrize("columns", [slice(None), slice(1), slice(2, 3), slice(-1, None)])
def test_every_step_copes_with_awkward_columns_and_repeats_itself(kind, columns):
    frame, y, random = planted()
    frame = frame.assign(constant=1, flag=frame.strong > 2, huge=frame.noise_1 * 1e60, no_text=None, empty=np.nan)
    sample = Sample.of(frame[:300].iloc[:, columns], y[:300], random.integers(0, 3, 300), time=TIME[::30])
    sample = replace(sample, client=random.integers(-1, 50, 300), scoring_X=sample.X[:100])
    settings = {"trees": {"count": 3}} if "trees" in kinds(SelectionSettings)[kind].model_fields else {}
    found = stored.loads(stored.dumps(run(kind, sample, **settings)))
    assert found.verdicts["column"].tolist() == sample.columns
    pd.testing.assert_frame_equal(found.verdicts, run(kind, sample, **settings).verdicts)


def test_too_few_bad_rows_to_hold_out():
    with pytest.raises(UserError, match="forward_selection"):
        run("forward_selection", Sample.of(planted()[0], np.arange(ROWS) == 5))
