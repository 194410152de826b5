"""Scoring from Python, for notebooks and services."""

from pathlib import Path

import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.latest import Latest
from risk_pipeline.scoring.route import ready_to_score, score_frame


class Scorer:
    """A workflow's current model and stored history. It takes up each night and each new version by itself."""

    def __init__(self, name: str, project: str | Path = ".") -> None:
        self._latest = Latest(Path(project).resolve(), name, ready_to_score)

    def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        """What `risk-pipeline score` gives for a file of these rows."""
        return self._latest.use(lambda snapshot: to_frame(score_frame(snapshot, rows)))
