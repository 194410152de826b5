"""The card, its SQL in four engines and its PMML give every row the same score, reasons and decision."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale
from risk_pipeline.core.types import Types
from risk_pipeline.decisions.policy import Limits, Policy, Threshold
from risk_pipeline.features import derive
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.scorecard.deployment import Deployment
from risk_pipeline.scorecard.pmml import card_pmml
from risk_pipeline.scorecard.segments import segmented
from risk_pipeline.scorecard.sql import card_query
from risk_pipeline.scoring.reason_wording import Wording
from risk_pipeline.scoring.reasons import reason_columns
from risk_pipeline.workflow.sections.decisions import Rule
from risk_pipeline.workflow.sections.scores import Reasons
from risk_pipeline_tests.scorecard.test_sql import (
    DERIVE,
    KINDS,
    ODD_NAME,
    SERVERS,
    applications,
    database,
    with_derived,
)

REASONS = Reasons(
    count=4,
    wording={
        "narrow": "It's too high",
        "doubled": "It's too high",
        "flag": "It's too high",
        "town": "Lives in {value}",
    },
    bins={"code": {"missing": "No code \\ 没有"}},
)
RULES = [
    Rule(name="it's big", when="debt > 7 AND score < 640", then="decline"),
    Rule(name="unknown is false", when="ratio > 2.5 AND probability < 0.6", then="approve"),
]
CASES = {
    "two-way tables": ({}, "safer", "best"),
    "segments": ({"segments": {"column": "flag"}}, "riskier", "average"),
    "segments of categories": ({"segments": {"column": "code", "groups": [["1", "30"]]}}, "safer", "best"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A model, its deployment, awkward rows, and what the pipeline gives them."""
    given, higher_is, against = CASES[request.param]
    frame, y = applications(12_000, seed=0)
    chance = np.random.default_rng(1).random(len(y))
    y |= (frame["narrow"] > 0.65) & (frame[ODD_NAME] > 1) & (chance < 0.8)
    y |= (frame["flag"] | (frame["code"] == 30)) & (chance > 0.6)
    inputs, scale = with_derived(frame), Scale(600, 10, 15, higher_is)
    sample = Sample.of(inputs, y, special_values={ODD_NAME: [0, -9.9]}, scale=scale)
    edges = {"narrow": {"edges": [0.1, 0.3, 0.7, 0.9]}, ODD_NAME: {"edges": [0.7, 1.5]}}
    settings = Card(bins={"columns": edges}, **given)
    model = segmented(sample, fit_card(sample, fit_bins(sample, settings.bins), settings), settings)
    assert len(model.cards) > 2 if given else {table.both for table in model.tables} == {True, False}

    new, _ = applications(400, seed=1)
    spellings = [" ÉCOLE\t", "o'brien\xa0", "РУБЛЬ", "Ecole ", "écolé", "never seen", "", "  ", None, "Nat"]
    new.loc[: len(spellings) - 1, "town"] = spellings
    near = [np.nextafter(0.7, 0), float(np.float32(0.7)), float(np.float32(-9.9)), np.nextafter(1.5, 0), 1e300]
    new.loc[: len(near) - 1, ODD_NAME] = near
    new.loc[0, ["code", "narrow"]] = 4, np.nan
    X, reasons = Types.fit(inputs).impose(with_derived(new)), REASONS.model_copy(update={"against": against})
    score, probability = model.points(X), model.probability(X)
    limits = [
        Limits(Threshold("score", float(np.median(score))), None, "count = 1"),
        Limits(Threshold("probability", np.sort(probability)[100]), Threshold("probability", 0.8)),
    ]
    policy = Policy(limits, RULES, ["debt", "ratio", "count"], higher_is)
    rows = pa.Table.from_pandas(new)
    rows = rows.append_column("ratio", derive.evaluate(DERIVE["ratio"], "ratio", rows))
    ours = {"score": score, "probability": probability, **model.details(X), **policy.decide(rows, probability, score)}
    ours |= reason_columns(model, X, X, np.ones(len(X), bool), reasons, Wording({}, {}))
    return model, Deployment(DERIVE, ["id"], known=KINDS, reasons=reasons, policy=policy, version=7), new, ours


def assert_same(got, ours, names):
    assert got["probability"].tolist() == pytest.approx(ours["probability"], rel=1e-12)
    assert got["score"].tolist() == ours["score"].tolist()
    for name in set(names) - {"score", "probability"}:
        assert (
            got[name].astype("str").fillna("-").tolist() == pd.Series(ours[name]).astype("str").fillna("-").tolist()
        ), name


@pytest.mark.parametrize("server", SERVERS)
def test_sql_gives_our_scores_reasons_and_decisions(server, case, request):
    model, deployment, new, ours = case
    with database(server, new, request) as (table, run):
        got = run(card_query(model, server, deployment, table)).sort_values("id")
    assert_same(got, ours, ours)
    assert got["decision"].nunique() == 3 and got["rule"].nunique() == 2 and set(got["model_version"]) == {7}
    base = got.get("segment", got["id"].map(lambda _: "")).map(lambda name: model.cards[name].base_points)
    assert (base + got.filter(like="points_").sum(axis=1)).tolist() == got["score"].tolist()


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Scores rows with JPMML, the reference evaluator, in a Java process of its own."""
    jpmml = pytest.importorskip("jpmml_evaluator")
    if not shutil.which("java"):
        pytest.skip("PMML is evaluated in Java, which is not installed")
    backend, path = jpmml.make_backend("py4j"), tmp_path_factory.mktemp("pmml") / "card.pmml"

    def evaluate(pmml, rows):
        path.write_text(pmml, encoding="utf-8")
        results = jpmml.make_evaluator(str(path), backend=backend).evaluateAll(
            rows.astype(object).where(rows.notna(), None)
        )
        assert "errors" not in results, results["errors"].dropna().iloc[0]
        return results

    yield evaluate
    backend.destroyGateway()


def test_pmml_gives_our_scores_and_reasons(case, evaluated):
    model, deployment, new, ours = case
    got = evaluated(card_pmml(model, deployment), new)
    assert_same(got, ours, [name for name in ours if name.startswith("reason_")])


EXPRESSIONS = [
    "(debt + 1) / count", "ln(debt) - sqrt(count - 1)", "coalesce(debt / nullif(count, 2), -1)", "debt > count",
    "case when debt / count > 2 then 1 when narrow is null then 5 else abs(-debt) end",
    "if(narrow is not null, floor(debt / 2), ceil(debt * 0.3))", "debt % 3",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_pmml_computes_derived_columns_or_asks_for_them(expression, evaluated):
    rows = applications(600, seed=0)[0][["debt", "count", "narrow"]].astype(float)
    rows.loc[::7, "narrow"] = rows.loc[::11, "debt"] = np.nan
    made = derive.evaluate(expression, "made", pa.Table.from_pandas(rows)).to_pandas().astype(float).to_frame("made")
    sample = Sample.of(made, np.random.default_rng(0).random(600) < made["made"].rank(pct=True).fillna(0.9))
    card = fit_card(sample, fit_bins(sample), Card())
    deployment = Deployment({"made": expression}, fills={"made": 1.0} if "ln" in expression else {})
    pmml, is_input = card_pmml(card, deployment), "%" in expression
    assert ("derived columns are inputs" in pmml) == is_input
    got = evaluated(pmml, (made if is_input else rows)[:150])
    assert got["score"].tolist() == card.points(sample.X[:150].fillna(deployment.fills)).tolist()
    assert got["score"].nunique() > 1
