"""An existing card, taken from its file to be scored, tested and monitored like one of ours."""

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.newton import Logistic
from risk_pipeline.scorecard.binning import DEFAULTS, cuts_of_file
from risk_pipeline.scorecard.bins import Bins, Cuts
from risk_pipeline.scorecard.card_file import CardFile, FileTable, interval
from risk_pipeline.scorecard.card_fitting import meanings
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.two_way import TwoWay
from risk_pipeline.scorecard.woe import Rows, weighed

BACKWARDS = 0.45  # an AUC under this is no weak card, but one that is read the wrong way round


def imported_card(sample: Sample, file: CardFile) -> Card:
    """The rows only fill in its counts. A bin that the file lacks gets the column's riskiest points."""
    rows, by_column, points = Rows.of(sample), {}, {}
    riskiest = min if sample.scale.higher_is == "safer" else max
    for name, found in file.columns.items():
        if name not in sample.X:
            raise UserError(
                f"{file.path}: '{name}' does not reach the card, as it is ignored or protected, or a selection step "
                "dropped it. Loosen that, or give the card an earlier `columns_from`."
            )
        cuts = cuts_of_file(sample.X[name], found, file.path)
        by_column[name] = weighed(cuts, rows.by_bin(cuts, sample.X[name]), "fixed", rows, DEFAULTS, sample.X[name])
        worst = riskiest(each for each in found.points if each is not None)
        points[name] = np.array([worst if each is None else each for each in found.points])
    bins, columns = Bins(by_column), list(by_column)
    unfitted = Logistic(np.nan, np.full(len(columns), np.nan), np.full([len(columns) + 1] * 2, np.nan), np.nan)
    tables, words = [_table(each, bins, sample, file.path) for each in file.tables], meanings(sample, columns)
    card = Card(columns, bins, points, file.base, sample.scale, unfitted, tables=tables, words=words, method="imported")
    if (found_auc := auc(sample.y, -card.safer * card.points(sample.X), sample.weight)) < BACKWARDS:
        other = "riskier" if card.safer > 0 else "safer"
        raise UserError(
            f"{file.path} ranks bad rows as the safer ones (AUC {found_auc:.2f}). Set `points.higher_is: {other}`, "
            "or check which label is bad."
        )
    return card


def _table(table: FileTable, bins: Bins, sample: Sample, path: str) -> TwoWay:
    risky = {name: _marked(bins.by_column[name].cuts, labels, path) for name, labels in table.sides.items()}
    shape = TwoWay(risky, table.when == "AND", table.points, np.ones(2), np.ones(2))
    holds = shape.holds({name: bins.by_column[name].cuts.index(sample.X[name]) for name in risky})
    good, bad = np.bincount(~holds + 2 * sample.y, sample.weight, 4).reshape(2, 2)
    return TwoWay(risky, shape.both, table.points, good, bad)


def _marked(cuts: Cuts, labels: list[str], path: str) -> np.ndarray:
    marked, ends = np.zeros(cuts.missing + 1, bool), pd.Index([-np.inf, *cuts.edges, np.inf])
    for label in labels:
        if not (span := interval(label)):
            marked[cuts.find(label, path)] = True
        elif set(span) <= set(ends):
            marked[slice(*ends.get_indexer(span))] = True
        else:
            raise UserError(f"{path}: a two-way table has {label}, which does not end at its column's edges.")
    return marked
