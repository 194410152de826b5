import numpy as np
import pytest

from risk_pipeline.training.coverage import coverage
from risk_pipeline.training.split import split
from risk_pipeline_tests.projects import UNTIMED, Project, payments


def sides(folder, rows, **settings):
    project = Project(folder, rows, entities=None, **UNTIMED).set(**settings).run("sources", "rows", "features")
    chosen = split(snapshot := project.snapshot())
    return rows.iloc[chosen.train.position], rows.iloc[chosen.test.position], snapshot


@pytest.mark.parametrize("share", [0.15, 0.6])
def test_many_identical_rows_stay_on_one_side(tmp_path, share):
    rows = payments(2000)
    rows.loc[: 2000 * share, ["amount", "signal", "channel"]] = [1.0, 9.0, "web"]
    train, test, _ = sides(tmp_path, rows)
    assert (train["signal"] == 9).any() and not (test["signal"] == 9).any()
    assert len(test) / len(rows) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("firms", [[0] * 30 + list(range(1, 71)), list(range(6))])
def test_a_second_entity_that_ties_many_rows_stays_on_one_side(tmp_path, firms):
    rows = payments(2000).assign(person=np.arange(2000) // 2, firm=np.resize(np.repeat(firms, 2), 2000))
    train, test, _ = sides(tmp_path, rows, entities={"person": ["person"], "firm": ["firm"]})
    assert set(train["firm"]).isdisjoint(test["firm"]) and 0.15 < len(test) / len(rows) < 0.25


def test_an_entity_that_ties_all_rows_is_reported(tmp_path):
    *_, snapshot = sides(tmp_path, payments(2000), entities={"card": ["card"], "channel": ["channel"]})
    assert any("'channel' ties nearly all rows" in getattr(block, "text", "") for block in coverage(snapshot).blocks)
