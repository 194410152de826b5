"""Why a stored row got its score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.errors import UserError
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.chains.columns import worded
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring import log
from risk_pipeline.pipeline.scoring.scores import features_for_scoring
from risk_pipeline.pipeline.session import Session
from risk_pipeline.supply_chain.parts import ChainCard
from risk_pipeline.tables.keys import key_hashes, to_frame
from risk_pipeline.workflow.sections.scores import Reasons


@dataclass(frozen=True)
class Explanation:
    summary: str
    caption: str
    columns: pd.DataFrame  # the model's columns, those that moved the score most first
    issued: pd.DataFrame  # the row's entries in the log


def explanation(session: Session, id: list[str]) -> Explanation:
    key, version = session.workflow.id_columns, versions.scoring(session)[""]
    if len(id) != len(key):
        raise UserError(f"The id has {len(key)} part{'s' * (len(key) > 1)}: give {' '.join(key)}.")
    wanted, shown = (
        key_hashes(pa.table([[value] for value in id], key))[0],
        ", ".join(map(" = ".join, zip(key, id, strict=True))),
    )
    for month in reversed(session.months):
        if (found := np.flatnonzero(key_hashes(ROWS.read(session, month, key)) == wanted)).size:
            break
    else:
        raise UserError(f"{session.name} has no row with {shown}. Check the id, or use `score` for a new row.")
    bundle, features = version.bundle, to_frame(features_for_scoring(session, month).take(found))
    score, X = bundle.score(features, Reasons(count=0)).iloc[0], bundle.transformed(bundle.typed(features))
    summary = "{}: probability {probability:.4g}, score {score:.0f}, band {band}, by version {}."
    summary = summary.format(shown, version.number, **score)
    names, pushes = bundle.model.columns, bundle.model.contributions(X)
    columns = pd.DataFrame({
        "column": names,
        "value": [features[name].iloc[0] if name in features else X[name].iloc[0] for name in names],
        "towards bad": np.nan if pushes is None else pushes[0],
        "meaning": [bundle.words(name, worded(session, session.workflow.reasons)) for name in names],
    })  # fmt: skip
    unit = "points lost against the best bin" if bundle.model.points(X) is not None else "the model's own contributions"
    unit = "points" if isinstance(bundle.model, ChainCard) else unit
    columns = columns.sort_values("towards bad", key=abs, ascending=False, kind="stable")
    return Explanation(summary, f"What moved it most ({unit})", columns, _issued(session, wanted))


def _issued(session: Session, wanted: np.uint64) -> pd.DataFrame:
    key, entries = session.workflow.id_columns, []
    for path in log.files(session):
        if set(key) <= set(pq.read_schema(path).names):
            mask = key_hashes(pq.read_table(path, columns=key)) == wanted
            if mask.any():
                entries.append(pq.read_table(path).filter(mask).drop_columns(key).to_pandas())
    if not entries:
        return pd.DataFrame(columns=["issued_at"])
    issued = pd.concat(entries).sort_values("issued_at")
    issued.insert(0, "issued_at", issued.pop("issued_at").dt.strftime("%Y-%m-%d %H:%M UTC"))
    return issued.dropna(axis="columns", how="all")
