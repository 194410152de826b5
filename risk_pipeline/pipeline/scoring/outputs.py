"""What is made from the stored scores: the review queue, a submission and the published tables."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.evaluation.queue import review_queue
from risk_pipeline.names import LABEL, TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.chains import rankings
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring.scores import SCORES, client_key
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import WHOLE, signature
from risk_pipeline.tables.export import csv_bytes
from risk_pipeline.tables.keys import to_frame

Parts = dict[str, tuple[str, Callable[[], pd.DataFrame]]]  # by month: a digest, and how to load it
Publication = tuple[Parts, list[str], list[str]]  # with the table's key and indexes


def scored_months(session: Session) -> list[str]:
    """The months that hold scores, and whose scores are up to date."""
    return [m for m in session.months if SCORES.is_fresh(session, m) and SCORES.ensure(session, m)["rows"]]


def scores_with(session: Session, month: str, columns: list[str]) -> pd.DataFrame:
    """A month's scores, with these columns of its rows."""
    scores = SCORES.read(session, month)
    rows = ROWS.read(session, month, [name for name in columns if name not in scores.column_names])
    return to_frame(pa.Table.from_arrays(scores.columns + rows.columns, scores.column_names + rows.column_names))


def write_queue(session: Session) -> pd.DataFrame:
    """The queue of each day in the latest month."""
    workflow, queue = session.workflow, pd.DataFrame()
    for month in scored_months(session)[-1:]:
        frame = to_frame(SCORES.read(session, month).drop_columns(["trained_on", "flagged"]))
        rows = to_frame(ROWS.read(session, month, [TIME, *client_key(session), *filter(None, [workflow.amount])]))
        frame["day"] = session.clock.local(rows[TIME].to_numpy()).astype("datetime64[D]")
        if workflow.amount:
            frame["amount"] = rows[workflow.amount]
        taken = {*frame.columns, "rank", "rows", "amount", "expected_loss"} - set(workflow.id)
        client = {f"client_{name}" if name in taken else name: rows[name] for name in client_key(session)}
        queue = review_queue(frame.assign(**client), workflow.evaluation.daily_reviews, list(client))
    session.store.write(session.store / "queue.csv", csv_bytes(queue))
    return queue


def write_submission(session: Session) -> pd.DataFrame:
    workflow = session.workflow
    column = "client_probability" if workflow.client_mean else "probability"
    frames = (scores_with(session, month, [LABEL]) for month in session.months)
    rows = pd.concat(frame.loc[np.isnan(frame[LABEL]), [*workflow.id_columns, column]] for frame in frames)
    rows = rows.rename(columns={column: workflow.label.column or "probability"})
    session.store.write(session.store / "submission.csv", csv_bytes(rows))
    return rows


def _stored_scores(session: Session, month: str) -> pd.DataFrame:
    return to_frame(session.store.read_month("scores", month))


def publications(session: Session) -> dict[str, Publication]:
    stamps = {month: session.store.stamp("scores", month) for month in session.months}
    scores: Parts = {
        m: (stamp["inputs"], functools.partial(_stored_scores, session, m)) for m, stamp in stamps.items() if stamp
    }
    found = {"scores": (scores, session.workflow.id_columns, ["score"])}
    version = versions.chosen(session)
    if (card := version.folder / "card" / "card.parquet").exists():
        digest = signature(version.number, version.record["digest"])
        found["card"] = (
            {WHOLE: (digest, lambda: pd.read_parquet(card).assign(model_version=version.number))},
            [],
            [],
        )
    return found | (rankings.publications(session) if session.workflow.recipe == "supply_chain" else {})


def publish(session: Session, tables: dict[str, Publication]) -> pd.DataFrame:
    from risk_pipeline.tables.publish import Publisher  # SQLAlchemy loads only where there is a database

    assert session.workflow.publish
    publisher = Publisher(session.workflow.publish, session.store / "results.sqlite", session.name, session.project)
    done = [publisher.publish(name, *publication) for name, publication in tables.items()]
    columns = ["database", "table", "rows", "rows written"]
    return pd.DataFrame([(publisher.place, each.table, each.rows, each.rows_written) for each in done], columns=columns)
