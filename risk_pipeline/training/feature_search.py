"""The feature search: many candidates are computed for the training rows, and those that help are kept."""

import numpy as np
import pandas as pd

from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.types import Types, is_category
from risk_pipeline.dataset.feature_months import features_of_stored
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.models.shared.fit_rows import thinning
from risk_pipeline.selection.shared.histograms import binned, cross_fitted_auc
from risk_pipeline.training.held_out_gains import held_out_gains
from risk_pipeline.training.row_set import RowSet

MOST_ROWS, FOLDS = 24_000, 4
MEASURES, CODES = 12, 6  # how many of the rows' own columns get candidates of each sort
MOST_CANDIDATES = 1500
LEAST_SHARE = 0.002  # of all the gain


def search(snapshot: Snapshot, rows: RowSet) -> Selection:
    """Its `kept` names the features to add to the layout's own. It sees these training rows and their past."""
    workflow, layout = snapshot.workflow, snapshot.layout
    if not workflow.history.search or not workflow.learns_from_rows:
        return Selection.dropping([], {})
    rows = rows.take(thinning(rows.y, MOST_ROWS, workflow.seed) > 0)
    # With time a fold is a stretch of it, so that the rows of one burst cannot vouch for each other.
    in_time = np.arange(len(rows)) * FOLDS // len(rows)
    fold = stratified_folds(rows.y, rows.group, FOLDS, workflow.seed) if rows.time is None else in_time
    given = _typed(to_frame(rows.read(snapshot, list(layout.origins), []))) if layout.origins else pd.DataFrame()
    before = held_out_gains(given, rows.y, fold, workflow.seed)
    by_gain = before.gain.sort_values(ascending=False, kind="stable").index
    own = given[[name for name in by_gain if layout.origins[name].kind in ("own", "derived")]]
    names = [*layout.optional, *layout.candidates.names(*_columns_that_matter(own, rows.y, fold))]
    if not (names := names[: max(MOST_CANDIDATES, len(layout.optional))]):
        return Selection.dropping([], {}, blocks=[Note("There is nothing to try. Add `entities`, or a child table.")])

    months = snapshot.months[rows.month.min() : rows.month.max() + 1]
    starts = np.cumsum([0, *(ROWS.ensure(snapshot, month)["rows"] for month in months)])
    tried = features_of_stored(snapshot, months, names, starts[rows.month - rows.month.min()] + rows.position)
    X = pd.concat([given, _typed(to_frame(tried))], axis=1)
    after = held_out_gains(X.loc[:, ~_is_repeat(X)], rows.y, fold, workflow.seed)
    gain, error = (each.reindex(names, fill_value=0) for each in (after.gain, after.error))
    # Where the candidates help as a whole, many small gains add up. Where they do not, each must be beyond chance.
    least = LEAST_SHARE * gain.clip(lower=0).sum() if after.loss < before.loss else 2 * error
    helps = (gain > 0) & (gain >= least)
    kept = gain[helps].nlargest(workflow.history.search.most)
    why = helps.map({True: "others gain more", False: "no clear gain on held-out training rows"})
    reasons = why.drop(kept.index).to_dict()
    return Selection.dropping(names, reasons, {"gain": gain.to_numpy()}, blocks=_shown(snapshot, kept, len(names)))


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    return Types.fit(frame).impose(frame)


def _is_repeat(X: pd.DataFrame) -> np.ndarray:
    """Columns that equal an earlier one, as a long window's does the whole past's on a short table."""
    return pd.Index(
        [hash(pd.util.hash_pandas_object(each, index=False).to_numpy().tobytes()) for _, each in X.items()]
    ).duplicated()


def _columns_that_matter(own: pd.DataFrame, y: np.ndarray, fold: np.ndarray) -> tuple[list[str], list[str]]:
    """The first measures and codes of these. A number is a code too if its values say more than their order does."""
    useful = [name for name, column in own.items() if column.nunique() > 1]
    numbers, weight = [name for name in useful if not is_category(own[name])], np.ones(len(y))

    def is_code(column: pd.Series) -> bool:
        by_value, by_range = (
            cross_fitted_auc(c, y, weight, fold) for c in (pd.factorize(column)[0] + 1, binned(column))
        )
        return by_value > max(by_range, 0.5) + 0.02

    texts = [name for name in useful if is_category(own[name])]
    return numbers[:MEASURES], texts[:CODES] + [name for name in numbers[: 3 * MEASURES] if is_code(own[name])][:CODES]


def _shown(snapshot: Snapshot, kept: pd.Series, tried: int) -> list[ReportBlock]:
    summary = f"Of {tried:,} further features that were tried, {len(kept)} helped on held-out training rows."
    if kept.empty:
        return [Note(summary)]
    meanings = [snapshot.layout.every_origin[name].words for name in kept.index]
    frame = pd.DataFrame(
        {"feature": kept.index, "meaning": meanings, "share of the gain": kept.to_numpy() / kept.sum()}
    )
    shares = ["share of the gain"]
    return [
        Chart("The searched features that help most", "ranking", frame[:15], "feature", shares, percent=shares),
        Table("Features that the search kept", frame, summary, percent=shares),
    ]
