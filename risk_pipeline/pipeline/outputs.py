"""What is made from the stored scores: the review queue, a submission and the published tables."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.names import LABEL
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.publishing.publisher import Publisher
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.score_months import SCORES
from risk_pipeline.store.folder import WHOLE, signature
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.sections.publish import Publish

Parts = dict[str, tuple[str, Callable[[], pd.DataFrame]]]  # by month: a digest, and how to load it
Publication = tuple[Parts, list[str], list[str]]  # with the table's key and indexes


def scores_with(snapshot: Snapshot, month: str, columns: list[str]) -> pd.DataFrame:
    """A month's scores, with these columns of its rows."""
    scores = SCORES.read(snapshot, month)
    rows = ROWS.read(snapshot, month, [name for name in columns if name not in scores.column_names])
    return to_frame(pa.Table.from_arrays(scores.columns + rows.columns, scores.column_names + rows.column_names))


def write_submission(snapshot: Snapshot) -> pd.DataFrame:
    workflow = snapshot.workflow
    column = "client_probability" if workflow.client_mean else "probability"
    frames = (scores_with(snapshot, month, [LABEL]) for month in snapshot.months)
    rows = pd.concat(frame.loc[np.isnan(frame[LABEL]), [*workflow.id_columns, column]] for frame in frames)
    rows = rows.rename(columns={column: workflow.label.column or "probability"})
    snapshot.store.write(snapshot.store / "submission.csv", csv_bytes(rows))
    return rows


def _stored_scores(snapshot: Snapshot, month: str) -> pd.DataFrame:
    return to_frame(snapshot.store.read_month("scores", month))


@overridable("graph_steps")
def recipe_publications(snapshot: Snapshot) -> dict[str, Publication]:
    return {}


def publications(snapshot: Snapshot) -> dict[str, Publication]:
    # Months that `months` no longer holds stay published. Only retention removes any.
    stamps = {
        path.stem: snapshot.store.stamp("scores", path.stem)
        for path in sorted((snapshot.store / "scores").glob("*.parquet"))
    }
    scores: Parts = {
        m: (stamp["inputs"], functools.partial(_stored_scores, snapshot, m)) for m, stamp in stamps.items() if stamp
    }
    found = {"scores": (scores, snapshot.workflow.id_columns, ["score"])}
    version = versions.chosen(snapshot)
    if (card := version.folder / "card" / "card.parquet").exists():
        digest = signature(version.number, version.record["digest"])
        found["card"] = (
            {WHOLE: (digest, lambda: pd.read_parquet(card).assign(model_version=version.number))},
            [],
            [],
        )
    return found | recipe_publications(snapshot)


def publisher(workspace: Workspace) -> Publisher:
    settings = workspace.workflow.publish or Publish()
    return Publisher(settings, workspace.store / "results.sqlite", workspace.name, workspace.project)


def publish(snapshot: Snapshot, tables: dict[str, Publication]) -> pd.DataFrame:
    target = publisher(snapshot)
    done = [target.publish(name, *publication) for name, publication in tables.items()]
    columns = ["database", "table", "rows", "rows written"]
    return pd.DataFrame([(target.place, each.table, each.rows, each.rows_written) for each in done], columns=columns)
