"""The files in which a card leaves the pipeline."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sqlglot.errors import SqlglotError

from risk_pipeline.features.sql_functions import FUNCTIONS
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.progress import log
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.scorecard.deployment import Deployment
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scorecard.pmml import card_pmml
from risk_pipeline.scorecard.sql import DIALECTS, card_query
from risk_pipeline.scorecard.workbook import workbook
from risk_pipeline.workflow.schema import Workflow

if TYPE_CHECKING:
    from risk_pipeline.decisions.policy import Policy
    from risk_pipeline.scoring.bundle import Bundle

OUR_FUNCTIONS = re.compile(rf"\b({'|'.join(each.partition('(')[0] for each in FUNCTIONS)})\s*\(", re.IGNORECASE)


def card_files(
    bundle: "Bundle", workflow: Workflow, policy: "Policy | None", version: int, known: Mapping[str, Kind]
) -> dict[str, bytes]:
    """Contents by file name, for a bundle whose model is a `PointsModel`. `known` holds the kinds of the rows' columns.

    Columns made by Python, or by functions that only this package has, are inputs of the SQL and the PMML.
    """
    model, fills, is_imputed = bundle.model, dict[str, float](), False
    assert isinstance(model, PointsModel)
    for transform in reversed(bundle.transforms):  # the first to fill a missing value decides
        fills |= transform.fills()
        is_imputed |= not transform.fills() and bool(set(transform.columns) & set(model.columns))
    derive = {
        name: sql for name, sql in workflow.derive.items() if isinstance(sql, str) and not OUR_FUNCTIONS.search(sql)
    }
    missing = workflow.table[0].missing
    deployment = Deployment(derive, workflow.id, bundle.bands, fills, known, missing, workflow.reasons, policy, version)
    if is_imputed:
        why = "a selection step fills missing values with a model. Remove it, or use `fill_mean`"
        return _tables(model, deployment) | _no_sql(f"The card has no SQL or PMML, since {why}.")
    return all_files(model, deployment)


def all_files(model: PointsModel, deployment: Deployment) -> dict[str, bytes]:
    """Where SQL could not give our scores, a note that says why takes its place."""
    written = _tables(model, deployment)
    try:
        written["card.pmml"] = card_pmml(model, deployment).encode()
        return written | {f"card.{name}.sql": card_query(model, name, deployment).encode() for name in DIALECTS}
    except SqlglotError as error:
        why = str(error).splitlines()[0]
        return written | _no_sql(f"The card has no SQL, since an expression cannot be translated ({why}).")


def _tables(model: PointsModel, deployment: Deployment) -> dict[str, bytes]:
    table = model.table(deployment.fills)
    return {
        "card.parquet": table.to_parquet(index=False),
        "card.csv": csv_bytes(table),
        "card.xlsx": workbook(model, table, deployment.bands, deployment.reasons),
    }


def _no_sql(text: str) -> dict[str, bytes]:
    log.warning(text)
    return {"no_sql.txt": f"{text}\n".encode()}
