"""The `scores` stage: every stored row's score, from the version that scores."""

from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.names import TIME
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.sections.scores import Reasons

BATCH = 250_000  # the most rows typed and scored at once, which bounds memory


@overridable("score_columns")
def beside_the_score(snapshot: Snapshot, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    """A recipe's further columns for these rows' scores."""
    return {}


@overridable("score_columns")
def flags_read(snapshot: Snapshot) -> list[str]:
    """The columns that `beside_the_score` reads."""
    return []


@overridable("score_columns")
def worded(snapshot: Snapshot, reasons: Reasons) -> Reasons:
    """The settings of reasons, with a recipe's own wording."""
    return reasons


def columns_read(snapshot: Snapshot) -> list[str]:
    bundles = (version.bundle for version in versions.scoring(snapshot).values())
    read = [column for bundle in bundles for column in bundle.reads]
    return list(dict.fromkeys([*snapshot.workflow.id_columns, *read, *flags_read(snapshot)]))


def scored(snapshot: Snapshot, features: pa.Table, reasons: Reasons) -> pa.Table:
    """The one way in which rows get their scores, stored or new."""
    batches, reasons = [], worded(snapshot, reasons)
    size = len(features) // (len(features) // BATCH + 1) + 1
    for start in range(0, max(len(features), 1), size):
        batch = features.slice(start, size)
        frame, columns = to_frame(batch), {name: batch[name] for name in snapshot.workflow.id_columns}
        for prefix, version in versions.scoring(snapshot).items():
            scores = version.bundle.score(frame, reasons if not prefix else Reasons(count=0))
            scores = scores.assign(**beside_the_score(snapshot, batch, scores["band"].array))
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


def features_for_scoring(snapshot: Snapshot, month: str, read: list[str] | None = None) -> pa.Table:
    read = read or columns_read(snapshot)
    stored = [name for name in read if name in snapshot.layout.origins or name in snapshot.layout.carried]
    features = FEATURES.read(snapshot, month, stored)
    for name in [name for name in read if name not in stored]:  # an ignored column that an encoding reads
        features = features.append_column(name, ROWS.read(snapshot, month, [name])[name])
    return features


def months_averaged(snapshot: Snapshot, first: np.datetime64, last_month: str) -> list[str]:
    """The months that a client's mean reaches, for rows from `first` to the end of `last_month`."""
    window = snapshot.workflow.client_mean
    if not isinstance(window, timedelta):
        return snapshot.months if window else []
    return [
        month
        for month in snapshot.months
        if snapshot.clock.month_of(first - np.timedelta64(window)) <= month <= last_month
    ]


def client_key(snapshot: Snapshot) -> list[str]:
    return next(iter(snapshot.workflow.entities.values()), [])


def client_rows(snapshot: Snapshot, month: str) -> pa.Table:
    """A month's ids, clients, times and probabilities."""

    def predicted() -> pa.Table:
        probability = (
            versions.scoring(snapshot)[""].bundle.predict(to_frame(features_for_scoring(snapshot, month)))
            if ROWS.ensure(snapshot, month)["rows"]
            else np.empty(0)
        )
        return ROWS.read(snapshot, month, [*snapshot.workflow.id_columns, *client_key(snapshot), TIME]).append_column(
            "_probability", pa.array(probability)
        )

    return snapshot.remember(("client rows", month), predicted)


def client_means(snapshot: Snapshot, rows: pa.Table) -> np.ndarray:
    from risk_pipeline.features.smoothing import client_mean

    window, order = snapshot.workflow.client_mean, np.argsort(rows[TIME].to_numpy(), kind="stable")
    means, rows = np.empty(len(rows)), rows.take(order)
    codes, window = (
        key_codes(rows.select(client_key(snapshot))),
        window if isinstance(window, timedelta) else None,
    )
    means[order] = client_mean(rows["_probability"].to_numpy(), codes, rows[TIME].to_numpy(), window)
    return means


def _averaged(snapshot: Snapshot, month: str) -> list[str]:
    return months_averaged(snapshot, snapshot.clock.bounds(month)[0], month) if snapshot.workflow.client_mean else []


def _signature(snapshot: Snapshot, month: str) -> str:
    models = [(version.number, version.record["digest"]) for version in versions.scoring(snapshot).values()]
    features = [FEATURES.signature(snapshot, each) for each in (month, *_averaged(snapshot, month))]
    return signature(features, models, snapshot.workflow.settings("reasons", "client_mean"))


def _build(snapshot: Snapshot, month: str) -> Built:
    workflow, version = snapshot.workflow, versions.scoring(snapshot)[""]
    scores = scored(snapshot, features_for_scoring(snapshot, month), workflow.reasons)
    if months := _averaged(snapshot, month):
        parts = [client_rows(snapshot, each) for each in months]
        first = sum(len(part) for part in parts[: months.index(month)])
        means = client_means(snapshot, pa.concat_tables(parts))[first : first + len(scores)]
        scores = scores.append_column("client_probability", pa.array(means))
    scores = scores.append_column(
        "trained_on", pa.array(version.trained_on(snapshot, partial(ROWS.read, snapshot, month)))
    )
    score_log.append(snapshot, month, scores)  # first, so that no score is ever out that the log lacks
    return scores, {"model_version": version.number, "flagged": int(scores["flagged"].to_numpy().sum())}


SCORES = Monthly("scores", _signature, _build)
