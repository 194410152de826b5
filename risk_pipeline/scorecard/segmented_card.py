"""A card for each segment, all on one scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import Scale
from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.reason_codes import Label, Ranked
from risk_pipeline.workflow.sections.scores import Reasons

POOLED = "(all others)"  # the segment of the pooled card


@dataclass(frozen=True)
class SegmentedCard(PointsModel, tag="segmented_card"):
    column: str
    cuts: Cuts
    homes: np.ndarray  # for each bin of `cuts`, the position of its card
    by_segment: dict[str, Card]  # the pooled card is last, for rows that are in no segment with a card of its own
    columns: list[str]
    scale: Scale

    @property
    def cards(self) -> dict[str, Card]:
        return self.by_segment

    def cuts_by_column(self) -> dict[str, Cuts]:
        return {self.column: self.cuts} | super().cuts_by_column()

    def segment_of(self, X: pd.DataFrame) -> np.ndarray:
        return self.homes[self.cuts.index(X[self.column])]

    def points(self, X: pd.DataFrame) -> np.ndarray:
        points = np.empty(len(X), np.int64)
        for card, rows in self._shares(X):
            points[rows] = card.points(X[rows])
        return points

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        return {"segment": pd.Categorical.from_codes(self.segment_of(X), list(self.cards))}

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        lost = np.zeros((len(X), len(self.columns)))
        for card, rows in self._shares(X):
            lost[np.ix_(rows, pd.Index(self.columns).get_indexer(card.columns))] = card.contributions(X[rows])
        return lost

    def own_reasons(self, X: pd.DataFrame, settings: Reasons) -> Ranked:
        widest = max(len(card.columns) + len(card.tables) for card in self.cards.values())
        losses, choices = np.zeros((2, len(X), widest), np.int32)
        labels: list[Label] = []
        for card, rows in self._shares(X):
            loss, choice, own = card.reason_codes(settings).of(card.index(X[rows]), rows.sum())
            losses[rows, : loss.shape[1]], choices[rows, : loss.shape[1]] = loss, choice + len(labels)
            labels += own
        return losses, choices, labels

    def importances(self) -> dict[str, float]:
        """Those of the pooled card."""
        return self.cards[POOLED].importances()

    def table(self, fills: dict[str, float] | None = None) -> pd.DataFrame:
        return self.by_card(lambda card: card.table(fills))

    def tally(self, X: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        return np.concatenate([card.tally(X[rows], weight[rows]) for card, rows in self._shares(X)])

    def shifted(self, points: int) -> Self:
        return replace(self, by_segment={name: card.shifted(points) for name, card in self.cards.items()})

    def _shares(self, X: pd.DataFrame) -> Iterator[tuple[Card, np.ndarray]]:
        """Each card, with a mask of its rows."""
        segment = self.segment_of(X)
        return ((card, segment == at) for at, card in enumerate(self.cards.values()))
