"""The `scores` stage: every stored row's score, from the version that scores."""

from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.names import TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.chains import columns as chains
from risk_pipeline.pipeline.features import FEATURES
from risk_pipeline.pipeline.monthly import Built, Monthly
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring import log
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import signature
from risk_pipeline.tables.keys import key_codes, to_frame
from risk_pipeline.workflow.sections.scores import Reasons

BATCH = 250_000  # the most rows typed and scored at once, which bounds memory


def columns_read(session: Session) -> list[str]:
    bundles = (version.bundle for version in versions.scoring(session).values())
    read = [column for bundle in bundles for column in bundle.reads]
    return list(dict.fromkeys([*session.workflow.id_columns, *read, *chains.flags_read(session)]))


def scored(session: Session, features: pa.Table, reasons: Reasons) -> pa.Table:
    """The one way in which rows get their scores, stored or new."""
    batches, reasons = [], chains.worded(session, reasons)
    size = len(features) // (len(features) // BATCH + 1) + 1
    for start in range(0, max(len(features), 1), size):
        batch = features.slice(start, size)
        frame, columns = to_frame(batch), {name: batch[name] for name in session.workflow.id_columns}
        for prefix, version in versions.scoring(session).items():
            scores = version.bundle.score(frame, reasons if not prefix else Reasons(count=0))
            scores = scores.assign(**chains.beside_the_score(session, batch, scores["band"].array))
            for name in scores.columns if not prefix else ("probability", "score"):
                columns[prefix + name] = _stored(scores[name])
            columns[f"{prefix}model_version"] = np.full(len(batch), version.number)
        batches.append(pa.table(columns))
    return pa.concat_tables(batches)


def _stored(column: pd.Series) -> pa.Array:
    """Text gets one type in every month, whatever its values, so that the months read as one table."""
    values = pa.array(column)
    if pa.types.is_dictionary(values.type):
        return values.cast(pa.dictionary(pa.int32(), pa.string(), values.type.ordered))
    return values if pa.types.is_primitive(values.type) and column.dtype != object else values.cast(pa.string())


def features_for_scoring(session: Session, month: str, read: list[str] | None = None) -> pa.Table:
    read = read or columns_read(session)
    stored = [name for name in read if name in session.layout.origins or name in session.layout.carried]
    features = FEATURES.read(session, month, stored)
    for name in [name for name in read if name not in stored]:  # an ignored column that an encoding reads
        features = features.append_column(name, ROWS.read(session, month, [name])[name])
    return features


def months_averaged(session: Session, first: np.datetime64, last_month: str) -> list[str]:
    """The months that a client's mean reaches, for rows from `first` to the end of `last_month`."""
    window = session.workflow.client_mean
    if not isinstance(window, timedelta):
        return session.months if window else []
    return [
        month
        for month in session.months
        if session.clock.month_of(first - np.timedelta64(window)) <= month <= last_month
    ]


def client_key(session: Session) -> list[str]:
    return next(iter(session.workflow.entities.values()), [])


def client_rows(session: Session, month: str) -> pa.Table:
    """A month's ids, clients, times and probabilities."""

    def predicted() -> pa.Table:
        probability = (
            versions.scoring(session)[""].bundle.predict(to_frame(features_for_scoring(session, month)))
            if ROWS.ensure(session, month)["rows"]
            else np.empty(0)
        )
        return ROWS.read(session, month, [*session.workflow.id_columns, *client_key(session), TIME]).append_column(
            "_probability", pa.array(probability)
        )

    return session.remember(("client rows", month), predicted)


def client_means(session: Session, rows: pa.Table) -> np.ndarray:
    from risk_pipeline.features.smoothing import client_mean

    window, order = session.workflow.client_mean, np.argsort(rows[TIME].to_numpy(), kind="stable")
    means, rows = np.empty(len(rows)), rows.take(order)
    codes, window = (
        key_codes(rows.select(client_key(session))),
        window if isinstance(window, timedelta) else None,
    )
    means[order] = client_mean(rows["_probability"].to_numpy(), codes, rows[TIME].to_numpy(), window)
    return means


def _averaged(session: Session, month: str) -> list[str]:
    return months_averaged(session, session.clock.bounds(month)[0], month) if session.workflow.client_mean else []


def _signature(session: Session, month: str) -> str:
    models = [(version.number, version.record["digest"]) for version in versions.scoring(session).values()]
    features = [FEATURES.signature(session, each) for each in (month, *_averaged(session, month))]
    return signature(features, models, session.workflow.settings("reasons", "client_mean"))


def _build(session: Session, month: str) -> Built:
    workflow, version = session.workflow, versions.scoring(session)[""]
    scores = scored(session, features_for_scoring(session, month), workflow.reasons)
    if months := _averaged(session, month):
        parts = [client_rows(session, each) for each in months]
        first = sum(len(part) for part in parts[: months.index(month)])
        means = client_means(session, pa.concat_tables(parts))[first : first + len(scores)]
        scores = scores.append_column("client_probability", pa.array(means))
    scores = scores.append_column(
        "trained_on", pa.array(version.trained_on(session, partial(ROWS.read, session, month)))
    )
    log.append(session, month, scores)  # first, so that no score is ever out that the log lacks
    return scores, {"model_version": version.number, "flagged": int(scores["flagged"].to_numpy().sum())}


SCORES = Monthly("scores", _signature, _build)
