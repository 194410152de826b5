"""The `scores` stage: every stored row's score, from the version that scores."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.code import code_digest
from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.decisions.policy import Policy
from risk_pipeline.names import TIME
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.scoring.deciding import policy, policy_columns
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.reason_wording import Wording
from risk_pipeline.scoring.stored_columns import Fetch, stored_fetch
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.sections.scores import Reasons

STANDING = ("model_version", "probability", "decision", "rule")
BATCH = 250_000  # the most rows typed and scored at once, which bounds memory


@overridable("score_columns")
def beside_the_score(snapshot: Snapshot, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    """A recipe's further columns for these rows' scores."""
    return {}


@overridable("score_columns")
def flags_read(snapshot: Snapshot) -> list[str]:
    """The columns that `beside_the_score` reads."""
    return []


def columns_read(snapshot: Snapshot) -> list[str]:
    """What the version that scores needs of each row."""
    read = versions.scoring(snapshot)[""].bundle.reads
    return list(dict.fromkeys([*snapshot.workflow.id_columns, *read, *flags_read(snapshot)]))


def scored(snapshot: Snapshot, fetch: Fetch, reasons: Reasons, issued: pa.Table | None = None) -> pa.Table:
    """The one way in which rows get their scores and decisions, stored or new.

    `issued` has each row's last entry in the log. A decision stands for as long as the score that it was made on.
    """
    features = fetch(snapshot, columns_read(snapshot))
    columns = {name: features[name] for name in snapshot.workflow.id_columns}
    for prefix, version in versions.scoring(snapshot).items():
        view, rules = version.view(snapshot), policy(snapshot, version)
        own = fetch(view, [*view.workflow.id_columns, *version.bundle.reads]) if prefix else features
        facts = policy_columns(view, rules.reads, fetch) if rules.reads else own
        batches, size = [], len(own) // (len(own) // BATCH + 1) + 1
        for start in range(0, max(len(own), 1), size):
            before = issued and issued.slice(start, size).select([prefix + name for name in STANDING])
            batch = own.slice(start, size)
            scores = _decided(
                version, batch, reasons, wording_for(view, version.bundle), rules, facts.slice(start, size), before
            )
            if prefix:
                scores = scores.filter(regex="^(probability|score|decision|rule|(reason|code)_.*)$")
            else:
                scores = scores.assign(**beside_the_score(view, batch, scores["band"].array))
            scores["model_version"] = np.int64(version.number)
            batches.append(pa.table({prefix + name: _stored(scores[name]) for name in scores}))
        table = pa.concat_tables(batches)
        columns |= dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(columns)


def _decided(
    version: versions.Version,
    rows: pa.Table,
    reasons: Reasons,
    wording: Wording,
    rules: Policy,
    facts: pa.Table,
    before: pa.Table | None,
) -> pd.DataFrame:
    decided: dict[str, Any] = {}

    def flag(probability: np.ndarray, score: np.ndarray) -> np.ndarray:
        decided.update(rules.decide(facts, probability, score))
        if before:
            number, earlier = (column.to_numpy() for column in before.columns[:2])
            stands = (number == version.number) & (earlier == probability)
            for name, column in zip(STANDING[2:], before.columns[2:], strict=True):
                decided[name] = _with_earlier(decided[name], column, stands)
        return decided["decision"] != "approve"

    scores = version.bundle.score(to_frame(rows), reasons, wording, flag)
    if not len(rows):
        flag(np.empty(0), np.empty(0))
    for name in ("rule", "decision"):
        scores.insert(scores.columns.get_loc("flagged") + 1, name, decided[name])
    return scores


def _with_earlier(now: pd.Categorical, earlier: pa.ChunkedArray, stands: np.ndarray) -> pd.Categorical:
    kept = pc.dictionary_encode(earlier.filter(stands).cast(pa.string())).to_pandas().array
    now = now.add_categories(kept.categories.difference(now.categories))
    now[stands] = kept.set_categories(now.categories)
    return now


def _stored(column: pd.Series) -> pa.Array:
    """Text gets one type in every month, whatever its values, so that the months read as one table."""
    values = pa.array(column)
    if pa.types.is_dictionary(values.type):
        return values.cast(pa.dictionary(pa.int32(), pa.string(), values.type.ordered))
    return values if pa.types.is_primitive(values.type) and column.dtype != object else values.cast(pa.string())


def features_for_scoring(snapshot: Snapshot, month: str, read: list[str] | None = None) -> pa.Table:
    return FEATURES.read(snapshot, month, read or columns_read(snapshot))


def months_averaged(snapshot: Snapshot, first: np.datetime64, last_month: str) -> list[str]:
    """The months that a client's mean reaches, for rows from `first` to the end of `last_month`."""
    window = snapshot.workflow.client_mean
    if not isinstance(window, timedelta):
        return snapshot.history_months if window else []
    return [
        month
        for month in snapshot.history_months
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
    """The policy is no part of it, since a change of policy leaves issued decisions as they are."""
    in_use = versions.scoring(snapshot).values()
    models = [(each.number, each.record["digest"], FEATURES.signature(each.view(snapshot), month)) for each in in_use]
    averaged = [FEATURES.signature(snapshot, each) for each in _averaged(snapshot, month)]
    # Without an id nothing is issued, since no row can be told again.
    settings = snapshot.workflow.settings("reasons", "client_mean", *["decisions"] * (not snapshot.workflow.id))
    return signature(models, averaged, settings)


def made_by(snapshot: Snapshot) -> dict[str, Any]:
    """What bears on every score at once. A month's stamp keeps it, so that a plan can say why scores move."""
    erased = snapshot.manifest.main.erased
    return {"model_version": versions.scoring(snapshot)[""].number, "code": code_digest(), "erased": erased}


def _build(snapshot: Snapshot, month: str, decide_again: bool = False) -> Built:
    workflow, version = snapshot.workflow, versions.scoring(snapshot)[""]
    issued = None
    if workflow.id and not decide_again and score_log.files(snapshot, month):
        columns = [prefix + name for prefix in versions.scoring(snapshot) for name in STANDING]
        issued = score_log.last_entries(snapshot, month, ROWS.read(snapshot, month, workflow.id), columns)
    scores = scored(snapshot, stored_fetch(snapshot, month), workflow.reasons, issued)
    if months := _averaged(snapshot, month):
        parts = [client_rows(snapshot, each) for each in months]
        first = sum(len(part) for part in parts[: months.index(month)])
        means = client_means(snapshot, pa.concat_tables(parts))[first : first + len(scores)]
        scores = scores.append_column("client_probability", pa.array(means))
    trained_on = version.trained_on(snapshot, partial(ROWS.read, snapshot, month))
    stamp = made_by(snapshot) | {"features": FEATURES.signature(snapshot, month)}
    stamp["flagged"] = int(scores["flagged"].to_numpy().sum())
    return scores.append_column("trained_on", pa.array(trained_on)), stamp


# Logged first, so that no score is ever out that the log lacks.
SCORES = Monthly("scores", _signature, _build, before_writing=score_log.append)
DECIDED_AGAIN = replace(SCORES, build=partial(_build, decide_again=True))
