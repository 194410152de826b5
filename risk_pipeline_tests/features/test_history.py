"""The engine against a reference that filters the whole table again for every row."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.features import history, timeline
from risk_pipeline.features.plans import OF_LABELS, OF_VALUES, Condition, Entity, Feature, Plan
from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME

HOUR = timedelta(hours=1)
DAY = np.timedelta64(1, "D")
GOOD_FROM, BAD_FROM = "good_from", "bad_from"  # earlier verdicts, as the reference reads them
DELAY = 3 * HOUR
CARD, PAIR, DEVICE = (
    Entity("card", ("card",)),
    Entity("pair", ("card", "shop")),
    Entity("device", ("device",)),
)
MET, MET_BACK = Entity("met", ("card", "device")), Entity("back", ("device", "card"))
AT_A = Condition("at_a", "shop = 'a'")
WINDOWS = [HOUR, 5 * HOUR, 24 * HOUR]


def every_feature(windows):
    features = [Feature(CARD, "mean", 5 * HOUR, Feature(DEVICE, "bad_rate", 5 * HOUR))]
    features.append(Feature(CARD, "mean", 5 * HOUR, Feature(DEVICE, "age", 5 * HOUR, role=CARD), role=DEVICE))
    for scope in ({"role": DEVICE}, {"where": AT_A}, {"role": DEVICE, "where": AT_A}):
        for window in windows[1::2]:
            features += [Feature(CARD, name, window, **scope) for name in ("count", "since", "age", *OF_LABELS)]
            features += [Feature(CARD, name, window, "x", **scope) for name in OF_VALUES]
    features += [Feature(MET, name, windows[-1], role=MET_BACK) for name in ("count", "bad")]
    for entity in (CARD, PAIR):
        features.append(Feature(entity, "max", HOUR, "x", usual_in=30 * HOUR))
        for window in windows:
            features += [Feature(entity, name, window) for name in ("count", "since", "age", *OF_LABELS)]
            features += [Feature(entity, name, window, "x") for name in OF_VALUES]
            features += [Feature(entity, "distinct", window, other) for other in ("shop", DEVICE)]
    return Plan(features, DELAY, prior=0.1, smoothing=2)


BOUNDED, UNBOUNDED = every_feature(WINDOWS), every_feature([*WINDOWS, None])


def table(seed, count=70):
    """Whole hours, so that ties and rows exactly on an edge are common. Odd seeds have reported times."""
    rng = np.random.default_rng(seed)

    def gappy(values):
        return pd.Series(values).mask(rng.random(count) < 0.15)

    hours = np.sort(rng.integers(0, rng.choice([6, 50, 150]), count))
    time = np.datetime64("1969-12-30", "us") + hours * np.timedelta64(1, "h")
    rows = pd.DataFrame({TIME: time, LABEL: gappy(rng.integers(0, 2, count)).astype("float32")})
    rows["card"], rows["device"] = gappy(rng.integers(0, 3, count)), gappy(rng.integers(0, 6, count))
    rows["shop"] = gappy(rng.choice(["a", "b"], count))
    rows[AT_A.column] = rows["shop"] == "a"
    rows["x"] = gappy(rng.choice([0.1, 0.7, -3.3, 0.0, 1e6 + 0.01, np.inf], count))
    rows[KNOWN_AT] = rows[TIME] + DELAY
    if seed % 2:
        reported = rows[TIME] + rng.integers(-1, 12, count) * np.timedelta64(1, "h")
        rows[GOOD_FROM] = rows[KNOWN_AT].where((rows[LABEL] == 1) & (reported > rows[KNOWN_AT]))
        rows[KNOWN_AT] = reported.where(rows[LABEL] == 1, rows[KNOWN_AT])
        rows[BAD_FROM] = (rows[TIME] + HOUR).where((rows[LABEL] == 0) & (rng.random(count) < 0.4))  # then reversed
        passed, accused = (rows[name].dt.strftime("%Y-%m-%dT%H:%M:%S.%f") for name in (GOOD_FROM, BAD_FROM))
        rows[EARLIER] = (passed + " good").fillna(accused + " bad")
    return rows


def reference(rows, feature):
    if feature.usual_in:
        usual = reference(rows, Feature(feature.entity, "mean", feature.usual_in, feature.of))
        return reference(rows, replace(feature, usual_in=None)) / np.where(usual == 0, np.nan, usual)
    time, label, known_at = (rows[name].to_numpy() for name in (TIME, LABEL, KNOWN_AT))
    never = np.full(len(rows), "NaT", "M8[us]")
    good_from, bad_from = (rows[name].to_numpy() if name in rows else never for name in (GOOD_FROM, BAD_FROM))
    keys, past_keys = (
        rows[list(key)].astype(object).fillna("?").astype(str).replace(r"\.0$", "", regex=True).sum(axis=1).to_numpy()
        for key in (feature.entity.key, feature.past_key)
    )
    counts = rows[feature.where.column].to_numpy() if feature.where else True
    if isinstance(feature.of, Feature):
        values = reference(rows, feature.of).astype(np.float32)
    elif feature.of:
        values = rows[getattr(feature.of, "name", feature.of)].to_numpy()
        if feature.statistic != "distinct":
            values = np.where(np.isinf(values), np.nan, values)

    def since(now, mask, pick=np.max):
        return (now - pick(time[mask])) / DAY if mask.any() else np.nan

    def one(row):
        now = time[row]
        among = (past_keys == keys[row]) & counts
        earlier = among & (time < now)
        if feature.window:
            earlier &= time > now - np.timedelta64(feature.window + DELAY * feature.reads_labels)
        if feature.of:
            present = earlier & ~pd.isna(values)
            return of_values(feature.statistic, values[row], among[row], values[present], (time[present] - now) / DAY)
        bad = earlier & np.where(known_at <= now, label == 1, bad_from <= now)
        good = earlier & (((label == 0) & (known_at <= now)) | (good_from <= now))
        return {
            "count": earlier.sum() + among[row],
            "since": since(now, earlier),
            "age": since(now, earlier, np.min),
            "known": (bad | good).sum(),
            "bad": bad.sum(),
            "bad_rate": (bad.sum() + 0.2) / ((bad | good).sum() + 2),
            "since_bad": since(now, bad),
            "since_good": since(now, good),
        }[feature.statistic]

    return np.array([one(row) if keys[row].strip("?") else np.nan for row in range(len(rows))], dtype=float)


def of_values(statistic, own, is_among, earlier, times):
    every = [*earlier, own] if is_among and not pd.isna(own) else [*earlier]
    if statistic == "trend":
        days = np.array([*times, 0][: len(every)])
        return np.cov(days, every)[0, 1] / days.var(ddof=1) if len(set(days)) > 1 else np.nan
    if statistic in ("count", "distinct", "sum"):
        return {"count": len, "distinct": lambda items: len(set(items)), "sum": sum}[statistic](every)
    if statistic == "deviation":
        return np.std(every, ddof=1) if len(every) > 1 else np.nan
    if statistic in ("mean", "min", "max"):
        return getattr(np, statistic)(every) if every else np.nan
    if not len(earlier):
        return np.nan
    last, usual = max(zip(times, earlier, strict=True))[1], np.mean(earlier)
    ratio = own / usual if usual else np.nan
    return {"last": last, "change": own - last, "excess": own - usual, "ratio": ratio}[statistic]


def assert_same_bits(found, expected, rows=slice(None)):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name][rows], err_msg=name, strict=True)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(history, "COMPILE_FROM", 0)


@pytest.mark.parametrize("seed", range(4))
def test_every_statistic_matches_the_reference(seed):
    rows = table(seed)
    found = history.compute(UNBOUNDED, rows)
    for feature in UNBOUNDED.features:
        expected = reference(rows, feature)
        atol = 0.1 if feature.statistic == "trend" else 1e-7  # its values are in the millions
        np.testing.assert_allclose(found[feature.name], expected, rtol=1e-5, atol=atol, err_msg=feature.name)


@pytest.mark.parametrize("seed", range(4))
def test_compiled_loops_and_small_pieces_give_the_same_bits(seed, monkeypatch):
    rows = table(seed)
    plain = history.compute(UNBOUNDED, rows, compile=False)
    monkeypatch.setattr(timeline, "PIECE_ROWS", 16)
    assert_same_bits(history.compute(UNBOUNDED, rows, compile=True), plain)


@pytest.mark.parametrize("seed", range(8))
def test_a_row_needs_only_the_rows_in_reach(seed, compiled):
    rows = table(seed, 300)
    rng = np.random.default_rng(seed)
    rows["x"] = rng.choice([1e17, -1e17, 0.1, 3.3], len(rows))  # any other order of sums would show
    whole = history.compute(BOUNDED, rows)
    for row in rng.choice(len(rows), 4):
        new, now = rows.iloc[[row]], rows[TIME][row]
        past = rows[(rows[TIME] < now) & (rows[TIME] > now - BOUNDED.reach)]
        alone = pd.concat([past, new])
        assert_same_bits(history.compute(BOUNDED, alone, slice(-1, None)), whole, [row])
    scattered = rng.choice(len(rows), 25)
    assert_same_bits(history.compute(BOUNDED, rows, scattered), whole, scattered)
    shuffled = rows.sample(frac=1, random_state=seed).sort_values(TIME, kind="stable")
    assert_same_bits(history.compute(BOUNDED, shuffled), whole, shuffled.index)


@pytest.mark.parametrize("seed", range(6))
def test_labels_not_yet_known_change_nothing(seed, compiled):
    rows = table(2 * seed, 300)
    now = rows[TIME][200]
    flipped = rows.assign(**{LABEL: rows[LABEL].where(rows[KNOWN_AT] <= now, 1 - rows[LABEL])})
    so_far = np.flatnonzero(rows[TIME] <= now)
    assert_same_bits(history.compute(UNBOUNDED, flipped, so_far), history.compute(UNBOUNDED, rows), so_far)


def test_a_label_known_at_once_is_hidden_from_its_own_instant():
    time = np.array(["2024-01-01", "2024-01-01", "2024-01-01T00:00:00.000001"], "M8[us]")
    rows = pd.DataFrame({TIME: time, KNOWN_AT: time, LABEL: 1.0, "card": 1})
    assert history.compute(Plan([Feature(CARD, "bad", HOUR)]), rows)["card_bad_1h"].tolist() == [0, 0, 2]


@pytest.mark.parametrize("kind", ["Int64", "float32", "str", "category", "object"])
def test_the_type_of_a_key_changes_nothing(kind, compiled):
    rows = table(0)
    assert_same_bits(
        history.compute(BOUNDED, rows.astype({"card": kind, "device": kind})), history.compute(BOUNDED, rows)
    )


@pytest.mark.parametrize("step", [1, 2**61])
def test_whole_numbers_are_keys_however_far_apart(step, compiled):
    rows = table(0).fillna({"card": 0, "device": 0})
    whole = rows.assign(**{name: (rows[name].astype("int64") % 3 - 1) * step for name in ("card", "device")})
    rows["device"] %= 3
    assert_same_bits(history.compute(BOUNDED, whole), history.compute(BOUNDED, rows))


def test_text_has_the_same_number_in_any_batch():
    rows, plan = table(2).assign(card=1), Plan([Feature(CARD, "mean", HOUR, "shop")])
    alone = history.compute(plan, rows[rows["shop"] == "b"])["card_shop_mean_1h"]
    assert set(alone) == {history.compute(plan, rows)["card_shop_mean_1h"][rows["shop"] == "b"][0]}


def test_equal_values_have_no_deviation_at_all():
    rows = table(1).assign(x=1e9 + 0.1)
    assert np.nanmax(history.compute(BOUNDED, rows)["card_x_deviation_1d"]) == 0


@pytest.mark.parametrize("rows", [table(1)[:0], table(1).assign(card=None, device=None, shop=None, x=None)])
def test_no_rows_or_no_keys(rows):
    for values in history.compute(UNBOUNDED, rows).values():
        assert len(values) == len(rows)
        assert np.isnan(values).all()


def test_one_key_with_many_ties(compiled):
    """Time that grew with the square of the rows would take minutes here."""
    day = np.arange(300_000) // 100_000
    time = np.datetime64("2024-01-01", "us") + day * DAY
    rows = pd.DataFrame({TIME: time, "card": 1, "x": np.arange(len(day))})
    plan = Plan([Feature(CARD, name, 48 * HOUR, "x") for name in ("count", "distinct", "min")])
    assert [values[-1] for values in history.compute(plan, rows).values()] == [100_001, 100_001, 100_000]


def test_a_few_rows_do_not_import_numba():
    script = (
        "import sys; from risk_pipeline_tests.features.test_history import *;"
        "history.compute(BOUNDED, table(0)); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("seed", range(4))
def test_both_ways_of_sorting_ties_give_the_same_bits(seed, monkeypatch):
    found = []
    for length in (0, 10**6):
        monkeypatch.setattr(timeline, "LONG_TIES", length)
        found.append(history.compute(BOUNDED, table(seed)))
    np.testing.assert_equal(*found)


def test_plain_loops_count_more_bad_rows_than_a_byte_holds():
    days = pd.date_range("2020-01-01", periods=300)
    rows = pd.DataFrame({"card": 1, LABEL: 1.0, TIME: days, KNOWN_AT: days})
    [bad] = history.compute(Plan([Feature(Entity.of("card"), "bad", None)]), rows, compile=False).values()
    assert bad.tolist() == list(range(300))
