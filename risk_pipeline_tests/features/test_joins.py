import numpy as np
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline_tests.features.assembling import assembled

DAY = pd.Timedelta(days=1)
SUMMARIES = {
    "count": lambda rows: rows["v"].count(),
    "sum": lambda rows: rows["v"].sum(),
    "mean": lambda rows: rows["v"].mean(),
    "deviation": lambda rows: rows["v"].std(),
    "min": lambda rows: rows["v"].min(),
    "max": lambda rows: rows["v"].max(),
    "distinct": lambda rows: rows["v"].nunique(),
    "last": lambda rows: rows["v"].dropna().iloc[-1] if rows["v"].count() else np.nan,
}


def slope(rows):
    rows = rows.dropna(subset="v")
    days = (rows["at"] - rows["at"].min()) / DAY
    return np.polyfit(days, rows["v"], 1)[0] if days.nunique() > 1 else np.nan


def events(rows, random, timed=False):
    hours = random.integers(0, 9, rows) * 24 + timed * random.choice([9, 10], rows)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    values = {"k": random.choice([1, 2, 3, 4, np.nan], rows), "v": random.choice([1, 2.5, 7, np.nan], rows)}
    return pd.DataFrame({"at": at.as_unit("us"), **values})


@pytest.fixture
def joined(tmp_path):
    def joined(ours, theirs, **settings):
        join = {"table": "other.parquet", "key": "k"} | ({} if "as_of" in settings else {"static": True}) | settings
        timing = {"time": "at", "months": "2024-01..2024-01"} if "at" in ours else {}
        done = assembled(tmp_path, ours.drop(columns="v", errors="ignore"), {"other": theirs}, join=[join], **timing)
        return done.rows.to_pandas().assign(met=done.met["join_1"])

    return joined


def known_to(row, theirs, ours_timed, theirs_timed, strictly):
    theirs = theirs[theirs["k"] == row["k"]].sort_values("at", kind="stable")
    if not theirs_timed and (ours_timed or strictly):
        return theirs[theirs["at"] < row["at"].normalize()]
    return theirs[theirs["at"] < row["at"]] if strictly else theirs[theirs["at"] <= row["at"]]


@pytest.mark.parametrize("seed", range(4))
def test_undated_summaries_match_a_loop_over_rows(joined, seed):
    random = np.random.default_rng(seed)
    ours, theirs = events(25, random), events(1 + seed * 12, random).drop(columns="at")
    found = joined(ours, theirs, aggregate={"v": list(SUMMARIES)})
    for position, row in ours.iterrows():
        seen = theirs[theirs["k"] == row["k"]]
        assert (found["other_rows"][position], found["met"][position]) == (len(seen), len(seen) > 0)
        for name, summary in SUMMARIES.items():
            assert found[f"other_v_{name}"][position] == pytest.approx(summary(seen), nan_ok=True)


@pytest.mark.parametrize("ours_timed", [False, True])
@pytest.mark.parametrize("theirs_timed", [False, True])
def test_summaries_in_windows_and_subsets_match_a_loop_over_rows(joined, ours_timed, theirs_timed):
    random = np.random.default_rng(ours_timed + 2 * theirs_timed)
    ours, theirs, summaries = (
        events(15, random, ours_timed),
        events(70, random, theirs_timed),
        SUMMARIES | {"trend": slope},
    )
    settings = {"over": ["3d", "all"], "derive": {"twice": "2 * v"}, "subsets": {"large": "twice > 2"}}
    found = joined(ours, theirs, as_of="at", aggregate={"v": list(summaries)}, where="v is distinct from 7", **settings)
    for position, row in ours.iterrows():
        known = known_to(row, theirs[theirs["v"] != 7], ours_timed, theirs_timed, strictly=True)
        ends = known["at"] if theirs_timed else known["at"] + DAY - pd.Timedelta(1, "us")
        for span, within in (("", known), ("_3d", known[ends > row["at"] - 3 * DAY])):
            for subset, seen in (("other", within), ("other_large", within[within["v"] > 1])):
                assert found[f"{subset}_rows{span}"][position] == len(seen)
                for name, summary in summaries.items():
                    expected = pytest.approx(summary(seen), nan_ok=True, abs=1e-6)
                    assert found[f"{subset}_v_{name}{span}"][position] == expected


@pytest.mark.parametrize("ours_timed", [False, True])
@pytest.mark.parametrize("theirs_timed", [False, True])
def test_as_of_takes_the_latest_row_known_at_our_time(joined, ours_timed, theirs_timed):
    random = np.random.default_rng(0)
    ours, theirs = events(40, random, ours_timed), events(25, random, theirs_timed)
    found = joined(ours, theirs, as_of="at")
    for position, row in ours.iterrows():
        seen = known_to(row, theirs, ours_timed, theirs_timed, strictly=False)
        expected = [seen["v"].iloc[-1], (row["at"] - seen["at"].iloc[-1]) / DAY] if len(seen) else [np.nan] * 2
        np.testing.assert_array_equal(found.loc[position, ["v", "other_days_since"]].astype(float), expected)


def test_one_time_of_day_among_dates_shows_no_row_its_own_case(joined):
    ours = pd.DataFrame({"k": 1, "at": pd.to_datetime(["2024-01-02 15:00", "2024-01-03 09:00"])})
    days = ["2024-01-02 00:00"] * 30 + ["2024-01-20 14:03"]
    found = joined(ours, pd.DataFrame({"k": 1, "at": pd.to_datetime(days)}), as_of="at", aggregate=True)
    assert found["other_rows"].tolist() == [0, 30]


def test_keys_meet_across_types_and_exact_repeats_do_not_multiply_rows(joined):
    theirs = pd.DataFrame({"k": ["7", "7", "A7", None], "v": [1, 1, 2, 3]})
    np.testing.assert_array_equal(joined(pd.DataFrame({"k": [7.0, 8, np.nan]}), theirs)["v"], [1, np.nan, np.nan])


def test_a_repeated_key_is_an_error_that_names_it(joined):
    with pytest.raises(UserError, match=r"other has different rows for k = 7.*as_of"):
        joined(pd.DataFrame({"k": [7]}), pd.DataFrame({"k": [7, 7], "v": [1, 2]}))


@pytest.mark.parametrize(("ours", "theirs", "misspelt"), [("C{}", "C-{}", 50), ("C{}", "{}", 100), ("C{}", "C-{}", 5)])
def test_keys_that_fail_by_spelling_are_refused_unless_they_are_few(joined, ours, theirs, misspelt):
    rows = pd.DataFrame({"k": [ours.format(100 + n) for n in range(100)]})
    other = pd.DataFrame({"k": [(theirs if n < misspelt else ours).format(100 + n) for n in range(100)], "v": 1})
    if misspelt < 10:
        assert joined(rows, other)["met"].sum() == 100 - misspelt
    else:
        with pytest.raises(UserError, match=rf"{misspelt} keys miss the table other only by their spelling"):
            joined(rows, other)


def test_a_table_about_other_firms_is_no_misspelling(joined):
    rows, other = (pd.DataFrame({"k": [f"C{n}" for n in numbers], "v": 1}) for numbers in (range(99), range(200, 299)))
    assert not joined(rows, other)["met"].any()


@pytest.mark.parametrize("as_addresses", [False, True])
def test_a_range_join_finds_the_range_that_holds_an_address(joined, as_addresses):
    ends = {"low": ["10.0.1.0", "10.0.0.0", "200.0.0.0"], "high": ["10.0.1.9", "10.0.0.255", "255.255.255.255"]}
    numbers = {"low": [167772416, 167772160, 3355443200], "high": [167772425, 167772415, 2**32 - 1]}
    theirs = pd.DataFrame({"v": [1, 2, 3]} | (ends if as_addresses else numbers))
    ours = pd.DataFrame(
        {"ip": ["10.0.0.0", "10.0.0.255", "10.0.1.9", "10.0.1.10", "9.0.0.1", "255.1.1.1", "::1", None]}
    )
    found = joined(ours, theirs, key=[], range={"column": "ip", "between": ["low", "high"]})
    assert found["v"].fillna(0).tolist() == [2, 2, 1, 0, 0, 3, 0, 0]


def test_bands_by_key_may_touch_and_be_open_but_not_overlap(joined):
    bands = pd.DataFrame({"k": [1, 1, 2], "low": [0, 10, 5], "high": [10, None, 8], "v": [1, 2, 3]})
    ours, by_range = (
        pd.DataFrame({"k": [1, 1, 1, 2, 2], "x": [3, 10, 99, 3, 8]}),
        {"column": "x", "between": ["low", "high"]},
    )
    assert joined(ours, bands, range=by_range)["v"].fillna(0).tolist() == [1, 2, 2, 0, 3]
    with pytest.raises(UserError, match="ranges that overlap: low = 0"):
        joined(ours, bands.assign(k=1), range=by_range)


def test_a_key_may_be_derived(tmp_path):
    ours, theirs = pd.DataFrame({"mail": ["a@X.org", "b@y.org"]}), pd.DataFrame({"domain": ["x.org"], "v": [1]})
    settings = {"join": [{"table": "other.parquet", "key": "domain"}]}
    settings["derive"] = {"v2": "v * 2", "tidy": "trim(mail)", "domain": "email_domain(tidy)"}
    assert assembled(tmp_path, ours, {"other": theirs}, **settings).rows["v2"].to_pylist() == [2, None]
