from datetime import timedelta

import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.features.history import plan
from risk_pipeline.workflow.load import parse

HEAD = """
recipe: fraud
table: t.csv
time: when
months: 2024-01..2024-03
label: {column: y, known_after: 7d}
amount: amount
entities: {card: [card_id], device: [make, serial]}
"""


def planned(history="{}", columns=("amount",)):
    return plan(parse(f"{HEAD}history: {history}"), dict.fromkeys(columns, "number"))


def test_default_windows_are_bounded_and_reach_past_the_label_delay():
    assert planned().reach == timedelta(days=90 + 7)
    assert planned("{label_windows: []}").reach == timedelta(days=30)
    assert not planned().looks_ahead


def test_a_link_adds_its_window_to_the_reach():
    linked = planned("{links: [{between: [card, device], over: 5d}]}")
    assert linked.reach == timedelta(days=90 + 7 + 5)
    assert linked.origins["device_card_distinct_5d"].inputs == ("make", "serial", "card_id")
    assert linked.origins["card_device_bad_rate_90d_mean_5d"].kind == "label_history"


def test_an_ignored_amount_gets_no_automatic_features():
    assert planned(columns=()).reads == ["card_id", "make", "serial"]


def test_aggregates_are_named_and_put_in_words():
    found = planned("{automatic: false, aggregates: [{by: card, of: x, statistics: max, over: [1h, 2w]}]}")
    assert {name: origin.words for name, origin in found.origins.items()} == {
        "card_x_max_1h": "highest x of the card in 1 hour",
        "card_x_max_14d": "highest x of the card in 14 days",
    }


def test_labels_never_look_ahead():
    features = planned("{whole_table: true}").features
    assert {(each.reads_labels, each.looks_ahead) for each in features} == {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("{aggregates: [{by: card, of: y, statistics: mean}]}", "label"),
        ("{aggregates: [{by: crad}]}", "Did you mean 'card'"),
        ("{aggregates: [{by: card, statistics: mean}]}", "name the columns"),
        ("{whole_table: true, aggregates: [{by: card, of: x, statistics: last}]}", "has no 'last'"),
        ("{windows: [0d]}", "cannot be empty"),
    ],
)
def test_mistakes_are_named(history, message):
    with pytest.raises(UserError, match=message):
        planned(history)
