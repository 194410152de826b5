"""Scoring from Python, for notebooks and services."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.reading.manifest import MAIN
from risk_pipeline.pipeline.scoring.new_rows import score_table
from risk_pipeline.pipeline.session import Session
from risk_pipeline.tables.cells import Cells
from risk_pipeline.tables.columns import typed
from risk_pipeline.tables.keys import to_frame
from risk_pipeline.workflow.load import load, workflow_files


class Scorer:
    """A workflow's current model and stored history. Make a new one to take up a later run."""

    def __init__(self, name: str, project: str | Path = ".") -> None:
        files = workflow_files(Path(project))
        if name not in files:
            raise UserError(f"There is no workflow '{name}' in {project}. {suggestion(name, files)}")
        self._session = Session(Path(project).resolve(), name, load(files[name]))
        self._session.read_only = True
        versions.chosen(self._session)

    def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        """What `risk-pipeline score` gives for a file of these rows."""
        session, where = self._session, "the data frame"
        hints = session.inputs[MAIN].hints(session.manifest.main)
        try:
            table = pa.Table.from_pandas(rows, preserve_index=False)
        except (pa.ArrowException, ValueError) as error:
            raise UserError(f"{where} cannot be read: {error}. Give each column one type.") from None
        table = typed(table, hints, Cells(where, session.workflow.table[0], hints.zone))
        return to_frame(score_table(session, table, where)[0])
