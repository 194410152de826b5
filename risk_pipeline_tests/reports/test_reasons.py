import re
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.scoring.reason_wording import Phrase, Wording, language_file
from risk_pipeline.scoring.reasons import reason_columns, reasons_of_row, usual_values
from risk_pipeline.workflow.sections.scores import Reasons


@dataclass
class Given(Model):
    columns: list[str]
    pushes: np.ndarray

    def contributions(self, X):
        return self.pushes[X["at"].astype(int)]


def said(value, usual=(), origin=None, column="x", **settings):
    origins = {column: origin or Origin()}
    return Wording(origins, dict.fromkeys(origins, usual) if usual != () else {}, Reasons(**settings)).sentence(
        column, value
    )


def test_a_reason_gives_the_value_and_what_is_usual():
    assert said(1234.56, 52.26) == "x is 1,235; usually 52.3"
    assert said(np.float32(0.7), 0.00001234) == "x is 0.7; usually 0.0000123"
    assert said(-0.0, 0) == "x is 0"
    assert said(np.nan, 3) == "x is missing; usually 3"
    assert said("web", None) == "x is web; usually missing"
    assert said("(unseen)") == "x has a value that training did not see"
    assert said(3, 14, Origin("calendar"), "hour") == "the time of day is 03:00 to 03:59"
    assert said(7, 1, Origin("history", words="rows so far")) == "rows so far: 7; usually 1"
    assert said(7, names={"x": {"en": "the {age}"}}) == "the {age} is 7"


def test_history_features_read_as_sentences_in_both_languages():
    def feature(statistic, window="1h", **more):
        return Origin("history", entity="card", statistic=statistic, window=window, **more)

    assert said(8, 1, feature("count"), noun="payment") == "8 payments of the card in an hour; usually 1"
    assert said(0.0083, 3.2, feature("since", "30d")) == "12 minutes since the card's previous row; usually 3 days"
    assert said(None, 3.2, feature("since", "30d")) == "no earlier row of the card in 30 days; usually 3 days"
    assert said(0.6667, 0.0204, feature("bad_rate", "")) == "the card's bad rate so far is 67%; usually 2%"
    for language in ("en", "zh"):
        for statistic, value in product(language_file("en")["phrases"], (0, 1, 5, None)):
            origins, settings = (
                {"x": feature(statistic, of="amount")},
                Reasons(names={"card": "卡", "amount": "金额", "x": {}}),
            )
            text = Wording(origins, {"x": 2}, settings, language).sentence("x", value)
            assert "{" not in text and (language == "en" or not re.search("[a-z]{3}", text)), text


def test_the_users_words_stand_as_written():
    assert said(48, 180, wording={"x": "Short {credit} history"}) == "Short {credit} history"
    assert said(48, 180, wording={"x": "{value} months, not {usual}"}) == "48 months, not 180"


@pytest.mark.parametrize("number", ["4111111111111234", "4111 1111 1111 1234", "378282246311234", 4111111111111234.0])
def test_no_reason_holds_a_card_number(number):
    assert said(number) in ("x is …1234", "x is …")


def test_usual_values_are_those_of_good_rows_by_weight():
    frame = pd.DataFrame(
        {"n": [1, 2, 3, 99], "gaps": [None, None, 1, 1], "c": list("aabb"), "mixed": list("abcc")}
    ).astype({"gaps": float})
    assert usual_values(Sample.of(frame, [0, 0, 0, 1]), list(frame)) == {"n": 2, "gaps": None, "c": "a"}
    heavy = usual_values(Sample.of(frame, [0, 0, 0, 1], [1, 1, 5, 1]), list(frame))
    assert heavy == {"n": 3, "gaps": 1, "c": "b", "mixed": "c"}


@pytest.mark.parametrize("grouped", [False, True])
def test_a_batch_equals_its_rows_alone_and_a_plain_ranking(grouped):
    random, rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "a": random.lognormal(0, 5, rows).astype(np.float32),
            "b": random.choice([0, 1, 2, np.nan], rows),
            "c": random.choice(["x", "y", None], rows),
            "d": random.normal(size=rows),
        }
    )
    columns, X = list(frame), Sample.of(frame.assign(at=range(rows)), np.zeros(rows)).X
    pushes, explained = random.normal(size=(rows, 4)), random.random(rows) < 0.8
    wording = Wording(dict.fromkeys(columns, Origin()), {"a": 1.0, "b": None})
    if grouped:
        wording = replace(wording, phrases={"d": Phrase("b", "d is {value}", "no d", convert=np.exp)})
    batch = pd.DataFrame(reason_columns(Given(columns, pushes), X, X, explained, Reasons(), wording))
    assert batch[~explained].isna().all(axis=None)
    for row in np.flatnonzero(explained):
        alone = reasons_of_row(columns, pushes[row], X.iloc[row].to_dict(), 3, wording)
        assert {name: text for name, text in alone.items() if text} == batch.iloc[row].dropna().to_dict()
        sums = pd.Series(pushes[row]).groupby(list("abcb") if grouped else columns).sum()
        assert batch.iloc[row].filter(like="code_").dropna().tolist() == list(sums[sums > 0].nlargest(3).index)


def test_a_model_may_word_its_own_reasons():
    class ByBin(Model):
        def own_reasons(self, X, settings):
            labels = [("A1", "Too young"), ("A2", "Age not stated"), ("B1", "Arrears")]
            return np.array([[5.0, 9], [3, 0]]), np.array([[0, 2], [1, 2]]), labels

    X = pd.DataFrame(index=range(2))
    found = pd.DataFrame(reason_columns(ByBin(), X, X, np.ones(2, bool), Reasons(count=2), Wording({}, {})))
    assert found.iloc[0].tolist() == ["Arrears", "Too young", "B1", "A1"]
    assert found.iloc[1].dropna().tolist() == ["Age not stated", "A2"]
