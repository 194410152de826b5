"""The master scale of the scoring model: its anchor, its grades, and their back-tests on the test rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.grade_tests import ALL, SHARES, back_test, explanation, period_names, warnings
from risk_pipeline.scorecard.card import card_table
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training.fitting import training
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import read_features
from risk_pipeline.training.split import split
from risk_pipeline.workflow.sections.scores import Reasons

CROWDED = 0.3  # a grade with a larger share of the rows tells too few of them apart


def master_scale(snapshot: Snapshot) -> Part:
    """Its state holds the whole tables, by the names of their files."""
    return snapshot.remember("master scale", lambda: _worked_out(snapshot))


def model_blocks(snapshot: Snapshot, name: str) -> list[ReportBlock]:
    """What a model's fit has to show. An anchored card is printed with the base points that it scores with."""
    fitting, settings = training(snapshot), snapshot.workflow.master_scale
    fitted = fitting.fitted(name)
    if not (settings and settings.long_run_rate and isinstance(fitted.model, PointsModel)):
        return fitted.blocks
    bundle = fitting.bundle(name)
    assert isinstance(bundle.model, PointsModel)
    card = card_table(
        bundle.model, {key: fill for each in reversed(bundle.transforms) for key, fill in each.fills().items()}
    )
    card = replace(card, note=f"{card.note} The base points are anchored to the long-run default rate.")
    return [card if isinstance(block, Table) and block.title == card.title else block for block in fitted.blocks]


def _scored(snapshot: Snapshot, bundle: Bundle, rows: RowSet) -> pd.DataFrame:
    scores = bundle.score(to_frame(read_features(snapshot, rows, bundle.reads)), Reasons(count=0))
    frame = scores[["probability", "score"]].assign(grade=scores["band"], y=rows.y, weight=rows.weight)
    if rows.time is not None and snapshot.workflow.master_scale:
        frame["period"] = period_names(snapshot.clock.local(rows.time), snapshot.workflow.master_scale)
    return frame


def _worked_out(snapshot: Snapshot) -> Part:
    workflow, settings, chosen = snapshot.workflow, snapshot.workflow.master_scale, split(snapshot)
    assert settings
    bundle = training(snapshot).bundle(workflow.model)
    train, test = _scored(snapshot, bundle, chosen.train), _scored(snapshot, bundle, chosen.test)

    def tested(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
        return back_test(rows, list(by), settings, workflow.weight_counts_rows)

    rate, mean = (float(np.average(train[name], weights=train["weight"])) for name in ("y", "probability"))
    text = f"The training rows have a default rate of {rate:.2%} and a mean PD of {mean:.2%}."
    if settings.long_run_rate:
        text += f" PDs are anchored to the long-run rate of {settings.long_run_rate:.2%}, by moving every score alike."
    by_grade = pd.concat([tested(test, "grade").astype({"grade": str}), tested(test.assign(grade=ALL), "grade")])
    scale = _grades(bundle, settings.grades, test)
    blocks: list[ReportBlock] = [
        Note(text),
        *warnings(by_grade, "In the test"),
        Table("Grades", scale, "Shares are of the test rows.", ["PD up to", "share"]),
        Table("Back-test by grade", by_grade, explanation(settings), SHARES),
        Chart("PD and default rate in the test", "bar", by_grade[["grade", *SHARES]], "grade", SHARES, percent=SHARES),
    ]
    if settings.grades and (fullest := scale.loc[scale["share"].idxmax()])["share"] > CROWDED:
        blocks.append(
            Note(f"Grade {fullest['grade']} holds {fullest['share']:.0%} of the rows. Consider splitting it.")
        )
    tables = {"grades": scale, "test_by_grade": by_grade}
    if "period" in test:
        both = pd.concat([train.assign(side="training"), test.assign(side="test")])
        periods = tested(both, "period", "side").sort_values(["period", "side"], ascending=[True, False])
        tables["test_by_period_and_grade"] = cells = tested(test, "period", "grade")
        blocks.append(Table("Back-test by period", periods, "The model learned from the training periods.", SHARES))
        blocks.append(Table("Back-test by period and grade", cells, "On the test rows.", SHARES))
    figures = {"long_run_rate": settings.long_run_rate, "training_rate": rate, "mean_pd": mean}
    return Part(tables, blocks, {"master_scale": figures | {"back_test": by_grade.to_dict("records")}})


def _grades(bundle: Bundle, bounds: dict[str, float], rows: pd.DataFrame) -> pd.DataFrame:
    shares = rows.groupby("grade", observed=False)["weight"].sum() / rows["weight"].sum()
    table = pd.DataFrame({"grade": shares.index.astype(str)})
    if bounds:
        table["PD up to"] = table["grade"].map(bounds)
    lowest = {name: score for name, score in bundle.bands.items() if score > min(bundle.bands.values())}
    return table.assign(**{"lowest score": table["grade"].map(lowest), "share": shares.to_numpy()})
