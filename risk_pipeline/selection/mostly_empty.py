"""Columns that are mostly missing."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.mostly_empty_settings import MostlyEmpty

SHOWN = 40


def select(sample: Sample, settings: MostlyEmpty) -> Selection:
    missing = {name: np.average(column.isna(), weights=sample.weight) for name, column in sample.X.items()}
    reasons = {name: f"{share:.1%} missing" for name, share in missing.items() if share > settings.above}
    emptiest = (
        pd.DataFrame(missing.items(), columns=["column", "missing"]).nlargest(SHOWN, "missing").query("missing > 0")
    )
    note = f"The {len(emptiest)} columns with the most missing values. Those above {settings.above:.0%} are dropped."
    chart = Chart("Missing values by column", "ranking", emptiest, "column", ["missing"], note, percent=["missing"])
    blocks: list[ReportBlock] = [chart] if len(emptiest) else []
    return Selection.dropping(sample.columns, reasons, {"missing": list(missing.values())}, blocks=blocks)
