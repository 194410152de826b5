"""Drafts of generated files whose column names say nothing, so that each finding must come from the values."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.draft.drafting import draft
from risk_pipeline.workflow.load import parse
from risk_pipeline_tests.projects import Project

ROWS, START = 6000, pd.Timestamp("2024-01-01")


def moments(random, days=200, rows=ROWS):
    return START + pd.to_timedelta(np.sort(random.integers(0, days * 86400, rows)), "s")


def text_of(folder, main, label="y", **children):
    for name, table in ({"main": main} | children).items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    return draft(folder / "main.csv", folder, label, children=[folder / f"{name}.csv" for name in children])


def rows_under(folder, text):
    """The rows and features that the draft gives, which shows that it runs."""
    project = Project(folder)
    (folder / "workflows" / "pay.yaml").write_text(text.replace("-01..\n", "-01..2024-08\n"))
    return pd.read_parquet(project.run("rows", "features").store / "features")


def shop(random):
    """Some cards are stolen for good. `d` is a card's street, and `e` and `f` are a size and a count."""
    card = random.integers(0, 400, ROWS)
    home = random.uniform([40, -100], [48, -80], (400, 2))[card]
    near = home + random.uniform(-0.5, 0.5, (ROWS, 2))
    return {
        "k": random.permutation(ROWS),
        "t": moments(random),
        "c": card,
        "d": [f"{number} Elm Street" for number in card],
        "e": random.lognormal(3, 1, ROWS).round(2),
        "f": random.geometric(0.03, ROWS),
        "g": (pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 15000, 400), "D"))[card],
        **dict(zip("hijl", np.c_[home, near].round(5).T, strict=True)),
        "y": (random.random(ROWS) < np.where(random.random(400) < 0.08, 0.7, 0.01)[card]).astype(int),
    }


def test_a_client_its_details_and_its_travels_are_found(tmp_path):
    workflow = parse(text := text_of(tmp_path, columns := shop(np.random.default_rng(0))))
    assert (workflow.recipe, workflow.id, workflow.time.column, workflow.amount) == ("fraud", ["k"], "t", "e")
    assert list(workflow.entities.values()) == [["c"]]
    assert {"c", "d", "h", "i"} <= set(workflow.ignore) and "f" not in workflow.ignore
    first, second = rows_under(tmp_path, text).query("c == 7").iloc[:2].itertuples()
    assert first.age == pytest.approx((first.t - columns["g"][list(columns["c"]).index(7)]).days / 365.25, abs=0.01)
    assert 0 < first.distance_km < 80 and np.isnan(first.speed_kmh)
    assert 0 < second.speed_kmh * (second.t - first.t).total_seconds() / 3600 < 160


def test_later_labels_change_nothing(tmp_path):
    columns = shop(np.random.default_rng(1))
    flipped = np.where(np.arange(ROWS) < ROWS / 2, columns["y"], 1 - columns["y"])
    assert text_of(tmp_path, columns) == text_of(tmp_path, columns | {"y": flipped})


def test_a_recurring_address_is_an_entity_and_a_case_number_is_a_leak(tmp_path):
    random = np.random.default_rng(0)
    bad = random.random(ROWS) < 0.08
    host = np.where(bad, random.integers(0, 40, ROWS), random.integers(40, 3000, ROWS))
    addresses = [f"{1 + n % 200}.{n // 200}.{n % 7}.9" for n in host]
    cases = np.where(bad, [f"X{n:03}" for n in random.integers(0, 100, ROWS)], "")
    text = text_of(tmp_path, {"t": moments(random), "a": addresses, "b": cases, "y": bad * 1})
    assert [key[0][0] for key in parse(text).entities.values()][:1] == ["a"]
    assert "to give it away: b." in text


@pytest.mark.parametrize("are_the_same", [True, False])
def test_two_columns_of_small_numbers_are_roles_only_if_they_name_the_same_accounts(tmp_path, are_the_same):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 500, (2, ROWS))
    if are_the_same:  # a fifth of the payments are paid back
        back = np.flatnonzero(random.random(ROWS) < 0.2)[1:]
        a[back], b[back] = b[back - 1], a[back - 1]
    bad = (random.random((2, 500)) < 0.05).astype(int)
    workflow = parse(text_of(tmp_path, {"t": moments(random), "a": a, "b": b, "y": bad[0, a] | bad[1, b]}))
    assert sorted(workflow.entities) == ["a", "b"]
    assert workflow.history.roles == ([["a", "b"]] if are_the_same else [])


def test_a_client_without_an_id_is_found_from_several_columns(tmp_path):
    random = np.random.default_rng(0)
    client, time = random.integers(0, 1500, 2 * ROWS), moments(random, rows=2 * ROWS)
    columns = {
        "t": time,
        "a": random.integers(0, 12, 1500)[client],
        "b": (time - START).days + random.geometric(0.02, 1500)[client],
        "c": random.integers(0, 40, 2 * ROWS),
        "y": (random.random(1500) < 0.06)[client] * 1,
    }
    text = text_of(tmp_path, columns)
    assert parse(text).entities["client"] == ["a", "day_minus_b"] and not parse(text).amount
    assert rows_under(tmp_path, text).groupby(["a", "day_minus_b"]).ngroups <= 1500


def time_columns(form, time):
    day, clock = time.strftime("%Y-%m-%d"), time.strftime("%H:%M:%S")
    seconds = (time - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    return {
        "three forms": {"a": day, "b": clock, "c": seconds},
        "two columns": {"a": day, "b": clock},
        "milliseconds": {"a": seconds * 1000},
        "four parts": {"a": time.year, "b": time.month, "c": time.day, "d": clock},
        "after a sign-up": {"a": time - pd.to_timedelta(seconds % 977, "h"), "b": time},
    }[form]


@pytest.mark.parametrize("days", [9, 100])
@pytest.mark.parametrize("form", ["three forms", "two columns", "milliseconds", "four parts", "after a sign-up"])
def test_the_finest_time_is_found_however_short_the_file(tmp_path, form, days):
    random = np.random.default_rng(0)
    time = moments(random, days, 1500) + pd.Timedelta(days=22)
    text = text_of(tmp_path, time_columns(form, time) | {"x": random.normal(size=1500), "y": random.random(1500) < 0.1})
    assert rows_under(tmp_path, text.replace("-01..2024-01", "-01..2024-08"))["hour"].tolist() == time.hour.tolist()
    assert parse(text).label.known_after >= timedelta(days=30)


def test_a_file_that_is_sorted_by_an_amount_has_no_time(tmp_path):
    random = np.random.default_rng(0)
    text = text_of(tmp_path, {"x": np.sort(random.integers(11, 900, ROWS)) * 100, "y": random.random(ROWS) < 0.2})
    assert parse(text).time is None and "No column seems to say when" in text


def test_two_years_of_loans_are_drafted_as_a_lender_would(tmp_path):
    random = np.random.default_rng(0)
    columns = {
        "loan_id": range(ROWS),
        "opened": (moments(random, 730) + (pd.Timestamp.now() - START - pd.Timedelta(days=800))).normalize(),
        "age": random.integers(18, 80, ROWS),
        "zip_code": random.integers(10000, 10300, ROWS),
        "income": random.integers(20, 200, ROWS) * 1000,
        "status": random.choice(["Past Due (91-120 days)", "Current", "Cancelled"], ROWS, p=[0.1, 0.8, 0.1]),
    }
    workflow = parse(text := text_of(tmp_path, columns, None))
    assert (workflow.recipe, workflow.protected, workflow.ignore) == ("scorecard", ["age"], ["zip_code"])
    assert (workflow.label.bad, workflow.label.good) == (["Past Due (91-120 days)"], ["Current"])
    assert (workflow.label.known_after.days, workflow.gap.days, workflow.months.last) == (365, 0, None)
    assert "CHECK which are bad" in text and not workflow.entities


def test_further_files_get_their_keys_dates_and_ranges(tmp_path):
    random = np.random.default_rng(0)
    owner, bad = random.permutation(9000)[:1000], random.random(1000) < 0.2
    main = {"k": range(1000), "o": owner, "t": moments(random, rows=1000).normalize(), "y": bad * 1}
    main["ip"] = [f"10.{n}.0.1" for n in random.integers(0, 50, 1000)]
    parent = random.integers(0, 1000, 20_000)
    moves = {
        "n": range(20_000),
        "who": owner[parent],
        "on": main["t"][parent] - pd.to_timedelta(random.integers(-20, 300, 20_000), "D"),
        "size": random.normal(size=20_000).round(2),
        "sort": np.where(random.random(20_000) < 0.02 + 0.1 * bad[parent], "fee", random.choice(["in", "out"], 20_000)),
    }
    lands = {"from": [f"10.{n}.0.0" for n in range(50)], "to": [f"10.{n}.255.255" for n in range(50)], "land": "x"}
    orders, stray = (
        {"o": owner[parent[:3000]], "sum": moves["size"][:3000]},
        {"z": [f"q{n}" for n in range(50)], "w": 1},
    )
    text = text_of(tmp_path, main, moves=moves, lands=lands, orders=orders, stray=stray)
    by_key, by_range = parse(text).join
    assert (by_key.key, by_key.their_key, by_key.as_of, by_key.subsets["fee"]) == (["o"], ["who"], "on", "sort = 'fee'")
    assert list(by_key.aggregate) == ["size", "sort"] and parse(text).history.search
    assert (by_range.range.column, by_range.range.between, by_range.static) == ("ip", ["from", "to"], True)
    assert "# join" in text and "orders.csv" in text and "no key was found by which to join stray.csv" in text
    assert set(rows_under(tmp_path, text)["land"]) == {"x"}


@pytest.mark.parametrize(("unit", "seconds"), [("hours", 3600), ("minutes", 60), ("seconds", 1)])
def test_a_counter_without_a_name_shows_its_unit_by_the_daily_rhythm(tmp_path, unit, seconds):
    random = np.random.default_rng(0)
    clock = random.integers(0, 30, ROWS) * 86400 + random.normal(13, 4, ROWS) % 24 * 3600
    columns = {
        "a": np.sort(clock // seconds).astype(int),
        "b": random.geometric(0.01, ROWS),
        "y": np.arange(ROWS) % 9 == 0,
    }
    time = parse(text_of(tmp_path, columns)).time
    assert (time.column, time.unit) == ("a", unit)


def test_whole_amounts_and_addresses_that_were_saved_as_floats_are_found(tmp_path):
    random = np.random.default_rng(0)
    host = random.integers(0, 900, ROWS)
    columns = {"t": moments(random), "a": random.uniform(1e7, 4e9, 900)[host], "b": random.integers(18, 90, ROWS)}
    columns |= {"c": random.gamma(3, 20, ROWS).astype(int) + 5, "y": host < 60}
    workflow = parse(text := text_of(tmp_path, columns))
    assert (workflow.amount, workflow.entities) == ("c", {"a": ["a"]})
    assert rows_under(tmp_path, text)["a_count_30d"].max() > 3


def test_an_instalment_counts_once_it_is_due_and_paid_and_by_the_share_that_was_paid(tmp_path):
    random = np.random.default_rng(0)
    bad, parent = random.random(1000) < 0.2, random.integers(0, 1000, 8000)
    main = pd.DataFrame({"k": range(1000), "o": range(5000, 6000), "t": moments(random, rows=1000).normalize()})
    applied = main["t"][parent].to_numpy()
    due = applied - pd.to_timedelta(random.integers(-5, 200, 8000), "D")
    paid = (due + pd.to_timedelta(random.integers(-20, 15, 8000), "D")).where(random.random(8000) < 0.9)
    owed = random.lognormal(5, 1, 8000).round(2)
    given = (owed * (1 - 0.1 * bad[parent] * random.random(8000))).round(2)
    parts = {"o": parent + 5000, "a": due, "b": paid, "c": owed, "d": given}
    text = text_of(tmp_path, main.assign(y=bad * 1), parts=parts)
    assert {"c_per_d", "d_per_c"} & set(parse(text).join[0].aggregate)
    found = rows_under(tmp_path, text.replace("search: true", "search: false")).sort_values("k")
    assert found["parts_rows"].tolist() == np.bincount(parent, (due < applied) & (paid < applied)).tolist()


@pytest.mark.parametrize(("years_ago", "is_final"), [(1, False), (9, True)])
def test_only_an_old_files_latest_labels_are_taken_as_final(tmp_path, years_ago, is_final):
    columns = shop(np.random.default_rng(0))
    columns["t"] += pd.Timestamp.now().normalize() - START - pd.Timedelta(days=365 * years_ago)
    text = text_of(tmp_path, {name: columns[name] for name in "ktcey"})
    assert bool(parse(text).label.as_of) == ("CHECK as_of" in text.replace("\n# ", " ")) == is_final
