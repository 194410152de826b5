"""A column means one thing: what is settled from the first files is imposed on all that comes later."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import derived_column
from risk_pipeline.inputs import intake
from risk_pipeline.inputs.contract import Contract
from risk_pipeline.inputs.delivery import Delivery
from risk_pipeline.inputs.manifest import Manifest
from risk_pipeline.inputs.row_reader import RowReader
from risk_pipeline_tests.inputs.feed import Feed

TIMED = {"time": "at", "months": "2024-01..2024-12", "label": {"column": "bad", "known_after": "1d"}}
REPORTED = TIMED | {"label": {"known_after": "1d", "reports": {"table": "side*", "time": "on", "absent": "good"}}}


@pytest.fixture
def feed(tmp_path):
    return lambda **keys: Feed(tmp_path, **keys)


def test_whole_numbers_saved_as_floats_change_nothing(feed):
    made = feed(derive={"shop": "'mcc-' || mcc"}).add(mcc=[5411, 7995]).night()
    before = made.manifest.main.contract
    made.add(id=[8.0, 9.0], mcc=[5411, None]).add(suffix="parquet", id=[10.0], mcc=np.float32([742])).night()
    assert made.manifest.main.contract.columns == before.columns
    assert list(map(repr, made.column("mcc"))) == ["5411", "7995", "5411", "None", "742"]


@pytest.mark.parametrize("keys", [{"derive": {"a": "x + 1", "b": "'n' || a"}}, {"entities": {"client": ["x"]}}])
def test_a_fraction_is_refused_where_it_would_respell_the_others(feed, keys):
    made = feed(**keys).add(x=[1, 2]).night().add(x=[3, 4.5])
    with pytest.raises(UserError, match=r"main_2.csv, row 2 under the header, column 'x': 4.5 is not a whole number"):
        made.night()


def test_an_amount_that_was_whole_so_far_may_get_cents(feed):
    made = feed(derive={"cents": "x - floor(x)"}).add(x=[1, 2]).night()
    before = made.manifest.main.contract
    assert made.accept("x", [2.5]) == [2.5]
    assert made.add(x=[4.5]).night().column("x") == [1, 2, 4.5]
    assert made.manifest.main.contract.grew_from(before) and not before.grew_from(made.manifest.main.contract)


@pytest.mark.parametrize(
    ("first", "later", "wanted"),
    [
        (["001", "310"], [1, 310, 7, 1234], ["001", "310", "007", "1234"]),
        (["001", "310"], [1.0, None], ["001", None]),
        (["001", "A10"], ["1", "00001", "B2"], ["001", "001", "B2"]),
        (["0101", "010121", "7"], [101, 10121, 7], ["0101", "010121", "7"]),
        (["2.50", "2.75", "3.10", "beta", "beta"], [2.5, 3.1], ["2.50", "3.10"]),
        (["1", "2", "3+", "3+"], ["01", "3+"], ["1", "3+"]),
        (["11", "14", "AB", "AB"], ["0", "5", "011"], ["0", "5", "11"]),
        ([7, 120], ["007", "0120"], [7, 120]),
    ],
)
def test_a_code_is_spelled_as_it_first_was(feed, first, later, wanted):
    made = feed().add(code=first).night()
    assert made.accept("code", later) == wanted
    assert made.add(code=later).night().column("code") == first + wanted


@pytest.mark.parametrize(("first", "later"), [([True, False], [1, 0]), ([1, 0], [True, False])])
def test_a_flag_among_the_categories_may_come_as_words_or_numbers(feed, first, later):
    made = feed(categories=["x"]).add(x=first).night()
    assert made.accept("x", later) == made.column("x")


def test_a_key_that_only_looks_like_a_date_is_text(feed):
    assert feed(entities={"c": ["k"]}).add(k=["10-11-12", "10-11-13"]).night().column("k") == ["10-11-12", "10-11-13"]


def test_a_row_without_its_time_of_day_keeps_its_date(feed):
    made = feed(**TIMED | {"time": {"column": "at", "time_of_day": "hour"}})
    made.add(at=["2024-01-05"] * 2, hour=["09:30", None]).night()
    assert made.column("_time") == [datetime(2024, 1, 5, 9, 30), datetime(2024, 1, 5)]


def test_files_that_lost_their_zeros_are_mended_on_the_first_run_too(feed):
    made = feed().add(code=[1, 310]).add(code=["001", "020"]).night()
    assert made.column("code") == ["001", "310", "001", "020"]
    assert "code" in made.manifest.main.contract.remarks()[0]


def test_zeros_that_may_count_are_asked_about(feed):
    with pytest.raises(UserError, match=r"both '007' and '7'.*spelling: \{client: loose\}"):
        feed(entities={"c": ["client"]}).add(client=["007", "7", "12"]).night()
    for choice, wanted in {"loose": ["007", "007", "12"], "exact": ["007", "7", "12"]}.items():
        made = feed(entities={"c": ["client"]}, table={"path": "main*", "spelling": {"client": choice}}).night()
        assert made.column("client") == wanted
    with pytest.raises(UserError, match="zeros count"):
        made.accept("client", [7])


@pytest.mark.parametrize("first", [[7, 8], ["007", "008"]])
def test_a_later_file_with_both_spellings_of_a_number_is_refused(feed, first):
    made = feed(entities={"c": ["client"]}).add(client=first).night().add(client=["7", "007"])
    with pytest.raises(UserError, match=r"main_2.csv, column 'client' holds both"):
        made.night()


@pytest.mark.parametrize(
    ("ours", "theirs", "wanted"),
    [
        (["tx1", "tx2"], ["TX1", " tx2"], ["tx1", "tx2"]),
        (["007", "012"], [7, 12], ["007", "012"]),
        ([7, 12], ["007", "A1"], ["7", "A1"]),
        (["Acme Ltd", "Bolt"], ["ACME LTD", "bolt"], ["Acme Ltd", "Bolt"]),
    ],
)
def test_a_joined_table_takes_our_spelling_of_the_key(feed, ours, theirs, wanted):
    made = feed(join=[{"table": "side*", "key": "k", "their_key": "j"}]).add(k=ours).add("side", j=theirs).night()
    assert (made.column("k"), made.column("j", "join_1")) == (ours, wanted)


@pytest.mark.parametrize("first", [["ann@x.org", "bo@x.org"], ["Ann@x.org", "bo@X.org"]])
def test_letter_case_never_splits_a_client(feed, first):
    made = feed(entities={"c": ["mail"]}).add(mail=first).night()
    assert made.accept("mail", ["ANN@X.ORG"]) == first[:1]
    new = made.add(mail=["BO@X.ORG", "Cy@x.org"]).night().add(mail=["cY@x.org"]).night().column("mail")
    assert new[2] == first[1] and new[3] == new[4]
    assert "@" not in made.manifest.main.contract.model_dump_json()


def test_many_keys_in_two_cases_are_asked_about_unless_they_are_random_tokens(feed, tmp_path):
    mails = [f"user{n}@x.org" for n in range(50)]
    with pytest.raises(UserError, match="20 keys differ from another only in letter case"):
        feed(entities={"c": ["k"]}).add(k=mails + [each.upper() for each in mails[:20]]).night()
    assert len(set(feed(entities={"c": ["k"]}).add(k=[*mails, "User1@x.org"]).night().column("k"))) == 50
    tokens = [f"0015g00000Xy{a}{b}" for a in "aAbBcC" for b in "aAbBcC"]
    assert feed(entities={"c": ["k"]}).add(k=tokens).night().column("k") == tokens


CARDS = 4111110000000000 + np.arange(1, 40) * 1237


@pytest.mark.parametrize(
    ("suffix", "cards"),
    [
        ("csv", [f"{card:.5E}" for card in CARDS]),
        ("csv", ["1.23457E+11", "123456789"]),
        ("csv", CARDS // 10 * 10),
        ("xlsx", CARDS // 10 * 10),
        ("parquet", (CARDS * 100).astype(float)),
        ("parquet", (CARDS // 10**6).astype(np.float32)),
    ],
)
def test_keys_that_have_lost_digits_are_refused(feed, suffix, cards):
    with pytest.raises(UserError, match=r"column 'card'.*lost its last digits"):
        feed(entities={"c": ["card"]}).add(suffix=suffix, card=cards).night()


def test_long_keys_that_are_whole_pass(feed):
    made = feed(entities={"c": ["card"]}).add(card=CARDS).night().add(card=["1e+05"]).night()
    assert made.column("card") == [*CARDS, 100_000]


RATES = np.random.default_rng(0).uniform(5, 30, 200).round(2)


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("percent", ["as_written", "fraction"])
def test_a_percentage_is_the_same_from_text_a_sheet_and_a_frame(feed, count, percent):
    made = feed(table={"path": "main*", "percent": percent}).add(rate=[f"{rate}%" for rate in RATES]).night()
    wanted = made.column("rate")[:count]
    assert wanted[0] == pytest.approx(RATES[0] / (100 if percent == "fraction" else 1))
    fractions = (RATES[:count] / 100).round(4)
    assert made.accept("rate", RATES[:count]) == made.accept("rate", fractions) == wanted
    assert made.add(suffix="xlsx", rate=fractions).night().column("rate")[200:] == wanted


@pytest.mark.parametrize("scale", [1, 100])
def test_a_percent_sign_that_comes_later_gives_the_first_scale(feed, scale):
    made = feed().add(rate=(RATES / scale).round(4)).night()
    assert made.accept("rate", [f"{RATES[0]}%"]) == made.column("rate")[:1]


def test_a_percentage_that_fits_both_scales_is_refused_unless_something_tells(feed, tmp_path):
    made = feed().add(used=[f"{n / 2}%" for n in range(200)], rate=[f"{rate}%" for rate in RATES]).night()
    with pytest.raises(UserError, match=r"it, row 1, column 'used': this could be 0.8 or 80"):
        made.accept("used", [0.8])
    both = pd.DataFrame({"id": [1], "used": [0.8], "rate": [0.1447]})
    assert intake.accept(made.bound(), both, "it").to_pylist() == [{"id": 1, "used": 80, "rate": 14.47}]
    assert RowReader(made.bound())({"id": 1, "used": 0.8})["used"] == 0.8
    book = openpyxl.Workbook()
    for row in (["id", "used"], [1, 0.8]):
        book.active.append(row)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "one.xlsx")
    assert intake.accept_file(made.bound(), tmp_path / "one.xlsx")["used"].to_pylist() == [80]


def test_many_small_percentages_are_not_taken_for_fractions(feed):
    made = feed().add(used=[f"{n / 2}%" for n in range(200)]).night()
    low = [n / 10 for n in range(40)]
    assert made.accept("used", low) == low


def test_words_that_turn_into_numbers_are_refused(feed):
    made = feed().add(owner=["Y", "N"] * 20).night()
    assert made.accept("owner", [1]) == ["1"]
    with pytest.raises(UserError, match="column 'owner' holds only values such as true, where earlier rows had words"):
        made.accept("owner", [True] * 20)


def test_a_value_that_pandas_reads_as_empty_is_not_lost(feed):
    made = feed().add(arrears=["None", "Some"]).night()
    with pytest.raises(UserError, match=r"row 1, column 'arrears' is empty.*keep_default_na=False"):
        intake.accept(made.bound(), pd.read_csv(made.last), "it")
    assert made.accept("arrears", ["None", None]) == ["None", None]


def test_a_rounded_number_is_refused_where_a_key_is_derived_from_it(feed):
    with pytest.raises(UserError, match=r"column 'card no'.*lost its last digits"):
        feed(derive={"k": '"card no" || 1'}, entities={"c": ["k"]}).add(**{"card no": ["4.11111E+15"]}).night()


def test_another_currency_is_refused(feed):
    made = feed().add(fee=["$5.50", "$7.00"]).night()
    assert made.accept("fee", ["USD 3", "4"]) == [3, 4]
    with pytest.raises(UserError, match="row 1, column 'fee': '€3' is in €, where other values are in \\$"):
        made.accept("fee", ["€3"])


def test_a_word_for_no_value_keeps_the_meaning_that_it_first_had(feed, tmp_path):
    made = feed().add(suffix="parquet", name=["Null", "Smith"]).night()
    assert made.add(name=["Null", "N/A"]).night().column("name") == ["Null", "Smith", "Null", None]
    made = feed(table="main_9*")
    made.files = 8
    made.add(name=["N/A", "Smith"], land=["FR", "DE"]).night()
    assert made.accept("name", ["N/A", "nan", "Null"]) == [None, None, "Null"]
    assert made.add("main_9", id=[5], name=["NA"], land=["NA"]).night().column("land")[-1] == "NA"
    assert made.column("name")[-1] is None


def test_the_order_of_dates_and_the_decimal_mark_are_guessed_once(feed, tmp_path):
    (tmp_path / "main_1.csv").write_text("id;day;x\n1;01/02/2024;1.234\n")
    (tmp_path / "main_2.csv").write_text("id;day;x\n2;13/02/2024;0,5\n")
    made = feed().night()
    (tmp_path / "main_3.csv").write_text("id;day;x\n3;03/04/24;2.500\n")
    assert made.night().column("day") == [datetime(2024, 2, 1), datetime(2024, 2, 13), datetime(2024, 4, 3)]
    assert made.column("x") == [1234, 0.5, 2500]
    assert made.accept("x", ["1,234"]) == [1.234]


def test_two_digit_years_follow_the_first_files(feed):
    made = feed().add(opened=["1958-03-14", "1999-01-01"], ends=["2050-01-31", "2030-01-31"]).night()
    assert (made.accept("opened", ["14-Mar-58"])[0].year, made.accept("ends", ["14-Mar-58"])[0].year) == (1958, 2058)


@pytest.mark.parametrize(
    ("label", "first", "fine", "new"),
    [
        ("bad", [0, 0], ["1", "True", "0.0", None], "Y"),
        ({"column": "bad", "bad": ["Default", "Late"]}, ["Paid", "Default"], ["LATE", "paid "], "pending"),
    ],
)
def test_a_new_label_value_stops_a_night_but_no_request(feed, label, first, fine, new):
    made = feed(label=label).add(bad=first).night().add(bad=fine).night().add(bad=[fine[0], new])
    with pytest.raises(UserError, match=f"main_3.csv, row 2 .* column 'bad': the label '{new}' has never been seen"):
        made.night()
    assert made.accept("bad", [new]) == [None]
    assert new in made.night(anew=True).manifest.main.contract.columns["bad"].values


def test_the_words_that_a_label_is_derived_from_are_watched_too(feed):
    made = feed(derive={"bad": "status in ('Default', 'Late')"}).add(status=["Paid", "Default"]).night()
    with pytest.raises(UserError, match="column 'status': the label 'Charged Off'"):
        made.add(status=["Late", "Charged Off"]).night()


def test_a_word_among_arrears_is_not_advised_to_be_missing(feed):
    performance = {"table": "side*", "month": "month", "days_past_due": "dpd"}
    made = feed(**TIMED | {"label": {"performance": performance}}).add(at=["2024-01-05"])
    with pytest.raises(UserError, match=r"'Charged off' is not a number. Give its days under .*buckets`"):
        made.add("side", id=0, month=range(4), dpd=[0, 30, 60, "Charged off"]).night()


def test_codes_and_times_have_their_types_before_they_have_values(feed):
    made = feed(**REPORTED, categories=["code"]).add(at=["2024-01-05"], code=[None]).add("side", id=[], on=[]).night()
    assert (made.manifest.main.types["code"], made.manifest.tables["reports"].types["_time"]) == (
        "string",
        "timestamp[us]",
    )
    made.add(at=["2024-01-06"], code=["007"]).add("side", id=[0], on=["2024-01-09"]).night()
    assert (made.column("code"), made.bound("reports").contract.grain) == ([None, "007"], "day")


def test_one_time_among_dates_leaves_the_others_dates(feed):
    made = feed(**REPORTED).add(at=["2024-01-05 09:00"]).add("side", id=[0, 0], on=["2024-01-05", "2024-01-06"]).night()
    for anew in (False, True):
        made.add("side", id=[0] * 4, on=["2024-01-07 14:03"] * 3 + ["2024-01-08"]).night(anew)
        instants = np.array(made.column("_time", "reports"), "datetime64[us]")
        assert made.bound("reports").date_only(instants)[:6].tolist() == [True, True, False, False, False, True]


def test_a_date_among_times_is_known_when_its_day_ends(feed):
    made = feed(**REPORTED).add(at=["2024-01-05 09:00"]).add("side", id=[0], on=["2024-01-05 10:00"]).night()
    made.add("side", id=[0, 0], on=["2024-01-06", "2024-01-07 00:00"]).night()
    assert made.column("_time", "reports")[1:] == [datetime(2024, 1, 6, 23, 59, 59, 999999), datetime(2024, 1, 7)]


def test_rows_that_have_lost_their_time_of_day_are_refused(feed):
    made = feed(**TIMED).add(at=["2024-01-05 09:00"]).night().add(at=["2024-01-06"] * 20)
    with pytest.raises(UserError, match=r"main_2.csv, column 'at' has only dates"):
        made.night()


def test_times_keep_their_instant_when_an_offset_comes_or_goes(feed):
    made = feed(**TIMED | {"time": {"column": "at", "zone": "Asia/Tokyo"}})
    made.add(at=["2024-01-05 09:00"], paid=["2024-01-05T00:00Z"]).night()
    made.add(at=["2024-01-05T00:00Z"], paid=["2024-01-05 09:00"]).night()
    assert [set(made.column(name)) for name in ("at", "paid", "_time")] == [
        {datetime(2024, 1, 5, 9)},
        {datetime(2024, 1, 5, tzinfo=UTC)},
        {datetime(2024, 1, 5)},
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("time", "columns", "source"),
    [
        ({}, {"at": [1719831909000]}, {}),
        ({}, {"at": [1719831909000000000]}, {}),
        ({}, {"at": [1719831909]}, {"date_format": "unix"}),
        ({}, {"at": [20240701130509]}, {}),
        ({"time_of_day": "hour"}, {"at": ["2024-07-01"], "hour": ["1:05:09 PM"]}, {}),
        ({"since": "2024-01-01", "unit": "days"}, {"at": [182 + 47109 / 86400]}, {}),
        ({"since": "2024-07-01T13:00:00", "unit": "milliseconds"}, {"at": [309000]}, {}),
    ],
)
def test_each_way_to_say_when(feed, suffix, time, columns, source):
    keys = {"time": {"column": "at", "zone": "Europe/Paris"} | time, "table": {"path": "main*"} | source}
    made = feed(**TIMED | keys).add(suffix=suffix, **columns).night()
    assert made.column("_time") == [datetime(2024, 7, 1, 11, 5, 9)]
    if "since" in time:
        counts = made.bound().clock.counted(np.array(made.column("_time"), "datetime64[us]"))
        assert counts == pytest.approx(columns["at"])


@pytest.mark.parametrize("formula", ["make_date(y, m, 5)", "y || '-0' || m || '-05'"])
def test_the_time_may_be_derived(feed, formula):
    made = feed(**TIMED, derived=derived_column, derive={"at": formula}).add(y=[2024, 2024], m=[1, 3]).night()
    assert made.manifest.main.months == ["2024-01", "2024-03"]
    assert RowReader(made.bound())({"id": 1, "y": 2024.0, "m": "4"})["_time"] == datetime(2024, 4, 5)


def test_two_roles_of_the_same_parties_share_one_spelling(feed):
    made = feed(**TIMED, entities={"from": ["a"], "to": ["b"]}, history={"roles": [["from", "to"]]})
    made.add(at=["2024-01-05"] * 2, a=["007", "012"], b=[12, 7]).night()
    assert made.column("b") == ["012", "007"]


def test_an_ignored_column_may_come_to_hold_anything(feed):
    made = feed(ignore=["note", "tags"]).add(suffix="parquet", note=[1], tags=[["a"]]).night()
    assert made.accept("note", ["see above"]) == [None]
    assert made.add(note=["see above"], tags=["x"]).night().column("note") == ["1", "see above"]


def test_only_new_files_are_read_even_when_the_contract_is_settled_anew(feed, monkeypatch):
    made, read = feed().add(x=[1], y=[None]).night(), []
    real = Delivery._stage
    monkeypatch.setattr(Delivery, "_stage", lambda *given: read.append(given[1].name) or real(*given))
    made.night(anew=True).add(x=[1.5], y=["a"], z=["007"]).night().night()
    assert read == ["main_2.csv"]


def test_settling_again_from_more_rows_of_the_same_kind_changes_no_meaning(feed):
    made = feed().add(x=[1.5], name=["Al"]).night()
    before = made.manifest.main.contract
    assert made.add(x=[900.5], name=["N/A"]).night(anew=True).manifest.main.contract.grew_from(before)
    assert not made.add(x=["5%"], name=["Bo"]).night(anew=True).manifest.main.contract.grew_from(before)


def test_a_table_that_was_stored_without_a_contract_gets_one_that_changes_no_row(feed):
    exact = {"path": "main*", "spelling": {"mail": "exact"}}
    made = feed(table=exact, entities={"c": ["mail"]}).add(code=["001", "310"], mail=["Al", "al"], bad=[0, 1]).night()
    record = json.loads(made.manifest.model_dump_json(exclude={"tables": {"table": {"contract", "timing"}}}))
    made.manifest = old = Manifest.model_validate(record)
    assert made.night().manifest.contents == old.contents
    assert made.accept("code", [1]) == ["001"] and made.accept("mail", ["al"]) == ["al"]
    assert not made.inputs["table"].fits(made.manifest.main.contract)


def test_rows_go_back_to_an_older_contract(feed):
    columns = {"rate": ["14.47%", "5%"], "code": [1, 20]}
    old = feed().add(**columns).night()
    new = feed(table={"path": "main*", "percent": "fraction"}, categories=["code"]).night()
    rows = new.staging.read(new.manifest.main, "all", "UTC")
    wanted = old.staging.read(old.manifest.main, "all", "UTC")
    assert rows != wanted and intake.translated(rows, new.manifest.main.contract, old.bound()) == wanted


def test_the_contract_is_shown_in_words(feed):
    contract = feed(**TIMED).add(id=["tx1"], at=["2024-01-05"], rate=["5%"], bad=[1]).night().manifest.main.contract
    assert Contract.model_validate_json(contract.model_dump_json()) == contract
    assert contract.as_frame().to_numpy().tolist() == [
        ["id", "text, key", "", "lower case", ""],
        ["at", "time", "", "", ""],
        ["rate", "number" if contract.types["rate"] == "double" else "whole number", "%", "", ""],
        ["bad", "text", "", "", "holds 1"],
        ["(the row's time)", "date", "", "", ""],
    ]


def test_a_frame_may_hold_its_values_in_any_of_pandas_forms(feed):
    made = feed().add(x=[1.5, 2.5], flag=[True, False], code=["001", "002"]).night()
    frame = pd.DataFrame(
        {
            "X": [Decimal("1.5"), "2.5"],
            "flag": pd.array([True, None]),
            "code": pd.Categorical([1, 2]),
            "extra": [[1], [2]],
        },
        pd.Index([5, 6], name="id"),
    )
    rows = intake.completed(made.bound(), intake.accept(made.bound(), frame, "it"))
    assert rows.to_pydict() == {"id": [5, 6], "x": [1.5, 2.5], "flag": [1, None], "code": ["001", "002"]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    keys = TIMED | {"time": {"column": "at", "zone": "Europe/Paris"}, "entities": {"c": ["mail"], "f": ["firm"]}}
    made = Feed(tmp_path_factory.mktemp("served"), **keys).add(
        suffix="parquet",
        at=pd.to_datetime(["2024-01-05 09:00"] * 2),
        n=[1, 2],
        x=[1.5, 2.5],
        small=np.float32([0.1, 0.2]),
        code=["001", "310"],
        mail=["a@x", "b@x"],
        firm=["Acme", "Bolt"],
        bad=[0, 1],
    )
    return made.night().bound()


TEXTS = ["7", "007", "7.0", " A@X", "ACME", "bolt", "N/A", "", "1,234.5", "4.1E+15", "é", "e\u0301", "True", "1", "5%"]
VALUES = st.sampled_from([*TEXTS, None, True, 0, 1, 7, 7.0, 0.1, -2.5, float("nan"), 2**53 + 1, 10**30, [1]])
MOMENTS = ["2024-03-31T02:30", "2024-10-27 02:30:00", "2024-05-01T10:00:00.25+08:00", "2024-05-01", "1 May 2024", 5]
MOMENTS += [1719831909123]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(
        st.sampled_from(["n", "x", "small", "code", "mail", "firm", "bad", "N", "other"]), VALUES, max_size=2
    ),
    st.sampled_from(
        [*MOMENTS, *["2024-05-01T10:00:00"] * 10, datetime(2024, 5, 1, 10), datetime(2024, 5, 1, tzinfo=UTC)]
    ),
)
def test_one_row_reads_as_a_table_of_it_does(served, values, at):
    def outcome(read):
        try:
            return repr(read({"id": 5, "at": at, **values})).replace("zoneinfo.ZoneInfo(key='UTC')", "UTC")
        except UserError as error:
            return str(error)

    reader = RowReader(served)
    assert outcome(reader) == outcome(lambda row: intake.accept(served, [row], "the request").to_pylist()[0])


def test_an_ordinary_request_needs_no_table(served, monkeypatch):
    reader = RowReader(served)
    monkeypatch.setattr("risk_pipeline.inputs.row_reader.accept", None)
    row = reader({"id": 5, "at": "2024-05-01T10:00:00", "n": 3.0, "code": 1, "mail": "A@X", "firm": "ACME"})
    assert list(row.values())[2:] == [3, "001", "a@x", "Acme", datetime(2024, 5, 1, 8)]
    assert reader.as_table([row]).schema == intake.completed(served, pa.table({})).schema
