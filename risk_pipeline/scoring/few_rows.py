"""Boosted trees on a few rows, without a data frame, which would cost ten times what the trees do."""

from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import UNSEEN, as_text, level_codes
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.decisions.policy import APPROVE, DECISIONS, Policy
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.scoring import score_months
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.reasons import reasons_of_row
from risk_pipeline.scoring.stored_columns import Column, Columns
from risk_pipeline.scoring.versions import Version
from risk_pipeline.workflow.registry import of_recipe
from risk_pipeline.workflow.sections.scores import Reasons

LARGEST = np.finfo(np.float32).max


def scores(
    view: Snapshot, version: Version, rows: Columns, facts: Columns, rules: Policy, reasons: Reasons, _: None = None
) -> dict[str, Column]:
    """What `score_months.in_batches` gives, with text as plain lists. Any other model is left to that."""
    bundle = version.bundle
    if not (trees := view.remember(("few rows", version.number), lambda: _Trees.of(view, bundle))):
        return score_months.in_batches(view, version, rows, facts, rules, reasons)
    typed = trees.typed(rows)
    values = np.minimum(np.maximum(np.where(typed == trees.unseen, np.nan, typed), -LARGEST), LARGEST).astype(
        np.float32
    )
    probability, points = bundle.scaled(expit(trees.model.log_odds_of(values)))
    decision, rule = rules.positions(facts, probability, points)
    band, bands = bundle.band_positions(points)
    found: dict[str, Any] = {
        "probability": probability,
        "score": points,
        "band": [bands[at] for at in band.tolist()],
        "flagged": decision != APPROVE,
        "decision": [DECISIONS[at] for at in decision.tolist()],
        "rule": [rules.rules[at].name if at >= 0 else None for at in rule.tolist()],
    }
    columns, wording = trees.model.columns, wording_for(view, bundle)
    for pushes, line in zip(trees.model.contributions_of(values), typed.tolist(), strict=True) if reasons.count else ():
        for name, text in reasons_of_row(columns, pushes, trees.shown(line), reasons.count, wording).items():
            found.setdefault(name, []).append(text)
    return found | {"model_version": [version.number] * len(typed)}


class _Trees:
    def __init__(self, model: BoostedModel, levels: dict[str, list[str] | None]) -> None:
        self.model = model
        self._levels = {name: [*own, UNSEEN] for name in model.columns if (own := levels[name]) is not None}
        self._coders = {name: level_codes(tuple(own[:-1])) for name, own in self._levels.items()}
        self.unseen = np.array([len(self._levels.get(name, ())) - 1 for name in model.columns], np.float64)
        self.unseen[self.unseen < 0] = np.nan

    @classmethod
    def of(cls, view: Snapshot, bundle: Bundle) -> "_Trees | None":
        is_plain = not bundle.transforms and bundle.encodings.origins.keys().isdisjoint(bundle.model.columns)
        is_plain &= not of_recipe(view.recipe, "score_columns", "beside_the_score")
        return cls(bundle.model, bundle.types.levels) if is_plain and type(bundle.model) is BoostedModel else None

    def typed(self, rows: Columns) -> np.ndarray:
        """Rows by the model's columns, as `Types.impose` has them, with categories by their codes."""
        columns = []
        for name in self.model.columns:
            column: Any = rows[name]
            if name in self._coders:
                texts = (column if column.type == pa.string() else as_text(column)).to_pylist()
                column = [np.nan if code < 0 else code for code in self._coders[name](texts)]
            columns.append(column.to_numpy() if isinstance(column, pa.ChunkedArray) else column)
        typed = np.array(columns, np.float64).T
        typed[np.isinf(typed)] = np.nan
        return typed

    def shown(self, line: list[Any]) -> dict[str, Any]:
        """A row of `typed` by column, with each category in place of its code."""
        values = dict(zip(self.model.columns, line, strict=True))
        for name, levels in self._levels.items():
            values[name] = levels[int(values[name])] if values[name] >= 0 else None
        return values
