"""The asset `review_queue`: each day's flagged clients in the latest month."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.types import as_text
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.queue import review_queue
from risk_pipeline.names import TIME
from risk_pipeline.pipeline.node import Node, Request, Result
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.scoring.reason_wording import masked
from risk_pipeline.scoring.score_months import SCORES, client_key
from risk_pipeline.workflow.schema import Workflow


def nodes(workflow: Workflow) -> Iterator[Node]:
    if workflow.time and workflow.entities and workflow.runs_nightly:
        about = "Each day's clients to review in the latest month: those with a flagged row, by expected loss."
        yield Node("review_queue", about, ["scores"], write_queue, "nightly")


def write_queue(request: Request) -> Result:
    snapshot, path = request.snapshot, request.snapshot.store / "queue.csv"
    today = snapshot.clock.month_of(snapshot.newest)  # a stray row from the future does not move it
    latest = [month for month in snapshot.months if month <= today and snapshot.manifest.main.rows(month)][-1:]
    if latest and not SCORES.is_fresh(snapshot, latest[0]):
        return Result(f"left as it was, since the scores of {latest[0]} are out of date", path=path)
    queue = _queue_of(snapshot, latest[0]) if latest else pd.DataFrame()
    snapshot.store.write(path, csv_bytes(queue))
    return Result(f"{len(queue):,} lines", {"dagster/row_count": len(queue)}, path=path)


def _queue_of(snapshot: Snapshot, month: str) -> pd.DataFrame:
    workflow, scores = snapshot.workflow, SCORES.read(snapshot, month)
    wanted = scores["flagged"]
    if "decision" in scores.column_names:  # a declined row needs no review
        wanted = pc.equal(scores["decision"].cast(pa.string()), "review")
    frame = to_frame(scores.filter(wanted).drop_columns(["trained_on", "flagged"]))
    read = [TIME, *client_key(snapshot), *filter(None, [workflow.amount])]
    rows = to_frame(ROWS.read(snapshot, month, read).filter(wanted))
    frame["day"] = snapshot.clock.local(rows[TIME].to_numpy()).astype("datetime64[D]")
    if workflow.amount:
        frame["amount"] = rows[workflow.amount]
    taken = {*frame.columns, "rank", "rows", "amount", "expected_loss"} - set(workflow.id)
    client = {f"client_{name}" if name in taken else name: rows[name] for name in client_key(snapshot)}
    queue = review_queue(frame.assign(**client), workflow.evaluation.daily_reviews, list(client))
    shown = {name: _without_card_numbers(queue[name]) for name in client if name not in workflow.id}
    return queue.assign(**shown).round({"expected_loss": 2, "amount": 2, "probability": 6, "score": 1})


def _without_card_numbers(column: pd.Series) -> pd.Series:
    """The file is passed around, and the row's id is enough to find a card."""
    texts = as_text(pa.array(column, from_pandas=True)).to_pylist()
    return pd.Series([text and masked(text) for text in texts], column.index, "str")
