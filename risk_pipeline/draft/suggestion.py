"""How a recipe says that it suits a file: `suggested(clues)` in the `when_to_draft.py` of its folder."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import pandas as pd

from risk_pipeline.workflow.registry import of_recipe, recipes


@dataclass(frozen=True)
class Clues:
    rows: pd.DataFrame  # some early ones, without the label
    label_words: str  # of its name and its bad values
    bad_rate: float
    has_time: bool
    has_parties: bool
    has_amount: bool


@dataclass(frozen=True)
class Suggestion:
    strength: float = 0  # the strongest recipe is drafted
    delay: timedelta = timedelta(days=30)  # the usual wait for a label
    entities: dict[str, list[str]] = field(default_factory=dict)  # in place of those that are measured
    searches: bool = True  # whether further features are worth trying
    is_sparing: bool = False  # whether entities must prove themselves, since people must read the model
    protected: str = "$^"  # a pattern of further names that its field protects
    proxies: str = "$^"  # and of those that stand in for them
    without_history: dict[str, Any] = field(default_factory=dict)  # `models` for a workflow that has none
    unhurried: dict[str, Any] = field(default_factory=dict)  # and for a small table with time


def best_recipe(clues: Clues, wanted: str | None) -> tuple[str, Suggestion]:
    found = {}
    for name in [wanted] if wanted else recipes():
        suggested = of_recipe(name, "when_to_draft", "suggested")
        found[name] = suggested(clues) if suggested else Suggestion(strength=-1)
    return max(found.items(), key=lambda each: each[1].strength)
