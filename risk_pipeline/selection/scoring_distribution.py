"""Columns whose distribution differs between training and the unlabelled scoring rows."""

import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.drift import expected_of
from risk_pipeline.selection.scoring_distribution_settings import ScoringDistribution
from risk_pipeline.selection.shared.verdicts import SAW_SCORING_ROWS, untested


def select(sample: Sample, settings: ScoringDistribution) -> Selection:
    scoring = sample.scoring_X
    if scoring is None or len(scoring) == 0:
        return untested(sample, "there are no scoring rows to compare with")
    moves = in_threads(lambda name: expected_of(sample.X[name], sample.weight).psi(scoring[name]), sample.columns)
    reasons = {
        name: f"distributed differently in the scoring rows: PSI {move:.2f}"
        for name, move in zip(sample.columns, moves, strict=True)
        if move > settings.above
    }
    largest = pd.DataFrame({"column": sample.columns, "PSI": moves}).nlargest(20, "PSI")
    chart = Chart("Training against scoring rows", "ranking", largest, "column", ["PSI"])
    return Selection.dropping(sample.columns, reasons, {"psi": moves}, blocks=[SAW_SCORING_ROWS, chart])
