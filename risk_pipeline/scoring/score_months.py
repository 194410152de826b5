"""The `scores` stage: every stored row's score, from the version that scores."""

import re
from collections.abc import Callable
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
from risk_pipeline.scoring.stored_columns import Column, Columns, Fetch, stored_fetch, table_of
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.sections.scores import Reasons

STANDING = ("model_version", "probability", "decision", "rule")
OF_CHALLENGER = re.compile(r"probability|score|decision|rule|(reason|code)_.*|model_version")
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
    return list(_read_by(snapshot, versions.scoring(snapshot)[""]))


def _read_by(view: Snapshot, version: versions.Version) -> list[str]:
    return view.remember(
        ("columns read", version.number),
        lambda: list(dict.fromkeys([*view.workflow.id_columns, *version.bundle.reads, *flags_read(view)])),
    )


def in_batches(
    view: Snapshot,
    version: versions.Version,
    rows: Columns,
    facts: Columns,
    rules: Policy,
    reasons: Reasons,
    issued: pa.Table | None = None,
) -> dict[str, Column]:
    """One version's columns of the scores. `facts` are what the rules read."""
    rows, wording = table_of(rows), wording_for(view, version.bundle)
    facts, batches, size = table_of(facts) if rules.reads else rows, [], len(rows) // (len(rows) // BATCH + 1) + 1
    for start in range(0, max(len(rows), 1), size):
        batch, before = rows.slice(start, size), issued and issued.slice(start, size)
        scores = _decided(version, batch, reasons, wording, rules, facts.slice(start, size), before)
        scores |= beside_the_score(view, batch, scores["band"])
        scores["model_version"] = np.full(len(batch), version.number)
        batches.append(pa.table({name: _stored(values) for name, values in scores.items()}))
    table = pa.concat_tables(batches)
    return dict(zip(table.column_names, table.columns, strict=True))


def scored(
    snapshot: Snapshot,
    fetch: Fetch,
    reasons: Reasons,
    issued: dict[str, pa.Table] | None = None,
    by_version: Callable[..., dict[str, Column]] = in_batches,
) -> dict[str, Column]:
    """The one way in which rows get their scores and decisions, stored or new.

    `issued` has, by each version's prefix, what `_standing` gives.
    """
    columns: dict[str, Column] = {}
    for prefix, version in versions.scoring(snapshot).items():
        view, rules = version.view(snapshot), policy(snapshot, version)
        rows = fetch(view, _read_by(view, version))
        facts = policy_columns(view, rules.reads, fetch) if rules.reads else rows
        scores = by_version(view, version, rows, facts, rules, reasons, issued and issued[prefix])
        if prefix:
            columns |= {prefix + name: values for name, values in scores.items() if OF_CHALLENGER.fullmatch(name)}
        else:
            columns = {name: rows[name] for name in snapshot.workflow.id_columns} | scores
    return columns


def _decided(
    version: versions.Version,
    rows: pa.Table,
    reasons: Reasons,
    wording: Wording,
    rules: Policy,
    facts: pa.Table,
    before: pa.Table | None,
) -> dict[str, Any]:
    """A decision stands for as long as the score that it was made on. One that was issued live has been acted on."""
    decided: dict[str, Any] = {}

    def flag(probability: np.ndarray, score: np.ndarray) -> np.ndarray:
        decided.update(rules.decide(facts, probability, score))
        if before:
            number, earlier, was_live = (before[name].to_numpy() for name in (*STANDING[:2], score_log.LIVE))
            stands = was_live | ((number == version.number) & (earlier == probability))
            for name in STANDING[2:]:
                decided[name] = _with_earlier(decided[name], before[name], stands)
        return decided["decision"] != "approve"

    scores = list(version.bundle.columns(to_frame(rows), reasons, wording, flag).items())
    if not len(rows):
        flag(np.empty(0), np.empty(0))
    after = [name for name, _ in scores].index("flagged") + 1
    return dict([*scores[:after], *decided.items(), *scores[after:]])


def _standing(snapshot: Snapshot, month: str) -> dict[str, pa.Table]:
    """For each version that scores: each row's last entry in the log, and whether the row was decided live."""
    ids, prefixes = ROWS.read(snapshot, month, snapshot.workflow.id), versions.scoring(snapshot)
    last = score_log.last_entries(snapshot, month, ids, [prefix + name for prefix in prefixes for name in STANDING])
    was_live = score_log.were_live(snapshot, month, ids)
    return {
        prefix: pa.table({name: last[prefix + name] for name in STANDING} | {score_log.LIVE: was_live & (not prefix)})
        for prefix in prefixes
    }


def _with_earlier(now: pd.Categorical, earlier: pa.ChunkedArray, stands: np.ndarray) -> pd.Categorical:
    kept = pc.dictionary_encode(earlier.filter(stands).cast(pa.string())).to_pandas().array
    now = now.add_categories(kept.categories.difference(now.categories))
    now[stands] = kept.set_categories(now.categories)
    return now


def _stored(column: Any) -> pa.Array:
    """Text gets one type in every month, whatever its values, so that the months read as one table."""
    values = pa.array(column, from_pandas=True)
    if pa.types.is_dictionary(values.type):
        codes, texts = values.indices.cast(pa.int32()), values.dictionary.cast(pa.string())
        return pa.DictionaryArray.from_arrays(codes, texts, ordered=values.type.ordered, safe=False)
    return (
        values
        if pa.types.is_primitive(values.type) and getattr(column, "dtype", None) != "O"
        else values.cast(pa.string())
    )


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
    is_issued = workflow.id and not decide_again and score_log.files(snapshot, month)
    issued = _standing(snapshot, month) if is_issued else None
    scores = pa.table(scored(snapshot, stored_fetch(snapshot, month), workflow.reasons, issued))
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
