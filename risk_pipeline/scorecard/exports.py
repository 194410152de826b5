"""The files in which a card leaves the pipeline."""

from collections.abc import Mapping

from sqlglot.errors import SqlglotError

from risk_pipeline.core.outcomes import Transform
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.progress import log
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.sql import DIALECTS, card_query
from risk_pipeline.scorecard.workbook import workbook


def files(
    model: Card,
    transforms: list[Transform],
    derive: dict[str, str],
    id_columns: list[str],
    bands: dict[str, float],
    known: Mapping[str, Kind] | None = None,
    missing: list[str] | None = None,
) -> dict[str, bytes]:
    """Contents by file name. Where SQL could not give our scores, a note that says why takes its place.

    `known` holds the kinds of the input's columns, and `missing` its own words for no value.
    """
    fills: dict[str, float] = {}
    others = []
    for transform in reversed(transforms):  # the first to fill a gap decides
        if own := transform.fills():
            fills |= own
        elif set(transform.columns) & set(model.columns):
            others.append(transform)
    table = model.table(fills)
    written = {
        "card.parquet": table.to_parquet(index=False),
        "card.csv": csv_bytes(table),
        "card.xlsx": workbook(model, table, bands),
    }
    if others:
        return written | _no_sql("a selection step fills gaps with a model. Remove it, or use `fill_mean`")
    try:
        queries = {name: card_query(model, name, derive, id_columns, bands, fills, known, missing) for name in DIALECTS}
    except SqlglotError as error:
        return written | _no_sql(f"a `derive` expression cannot be translated ({str(error).splitlines()[0]})")
    return written | {f"card.{name}.sql": query.encode() for name, query in queries.items()}


def _no_sql(why: str) -> dict[str, bytes]:
    text = f"The card has no SQL, since {why}."
    log.warning(text)
    return {"no_sql.txt": f"{text}\n".encode()}
