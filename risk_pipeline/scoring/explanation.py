"""Why a stored row got its score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import key_hashes, to_frame
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.score_months import features_for_scoring
from risk_pipeline.workflow.sections.scores import Reasons


@dataclass(frozen=True)
class Explanation:
    summary: str
    caption: str
    columns: pd.DataFrame  # the model's columns, those that moved the score most first
    issued: pd.DataFrame  # the row's entries in the log


def explanation(snapshot: Snapshot, id: list[str]) -> Explanation:
    key, version = snapshot.workflow.id_columns, versions.scoring(snapshot)[""]
    if len(id) != len(key):
        raise UserError(f"The id has {len(key)} part{'s' * (len(key) > 1)}: give {' '.join(key)}.")
    wanted, shown = (
        key_hashes(pa.table([[value] for value in id], key))[0],
        ", ".join(map(" = ".join, zip(key, id, strict=True))),
    )
    for month in reversed(snapshot.months):
        if (found := np.flatnonzero(key_hashes(ROWS.read(snapshot, month, key)) == wanted)).size:
            break
    else:
        raise UserError(f"{snapshot.name} has no row with {shown}. Check the id, or use `score` for a new row.")
    bundle, features = version.bundle, to_frame(features_for_scoring(snapshot, month).take(found))
    typed, wording = bundle.typed(features), wording_for(snapshot, bundle)
    score, X = bundle.score_typed(typed, Reasons(count=0)).iloc[0], bundle.transformed(typed)
    summary = "{}: probability {probability:.4g}, score {score:.0f}, band {band}, by version {}."
    summary = summary.format(shown, version.number, **score)
    names, pushes = bundle.model.columns, bundle.model.contributions(X)
    columns = pd.DataFrame({
        "column": names,
        "value": [(features if name in features else X)[name].tolist()[0] for name in names],
        "towards bad": np.nan if pushes is None else pushes[0],
        "meaning": [wording.sentence(name, typed[name].iloc[0]) for name in names],
    })  # fmt: skip
    columns = columns.sort_values("towards bad", key=abs, ascending=False, kind="stable")
    return Explanation(summary, f"What moved it most ({bundle.model.unit})", columns, _issued(snapshot, wanted))


def _issued(snapshot: Snapshot, wanted: np.uint64) -> pd.DataFrame:
    key, entries = snapshot.workflow.id_columns, []
    for path in score_log.files(snapshot):
        if set(key) <= set(pq.read_schema(path).names):
            mask = key_hashes(pq.read_table(path, columns=key)) == wanted
            if mask.any():
                entries.append(pq.read_table(path).filter(mask).drop_columns(key).to_pandas())
    if not entries:
        return pd.DataFrame(columns=["issued_at"])
    issued = pd.concat(entries).sort_values("issued_at")
    issued.insert(0, "issued_at", issued.pop("issued_at").dt.strftime("%Y-%m-%d %H:%M UTC"))
    reasons = issued.filter(regex=r"^reason_\d+$").astype(object).iterrows()
    issued["reasons"] = ["\n".join(each.dropna()) or None for _, each in reasons]
    issued = issued.drop(columns=issued.filter(regex=r"(reason|code)_\d+$").columns)
    return issued.dropna(axis="columns", how="all")
