"""Fraud and credit models on Dagster that score in production as they did in the test.

import risk_pipeline as rp

results = rp.run("payments")
results.metrics["auc"], results.scores("2024-06")
rp.Scorer("payments").score(new_rows)
"""

import importlib
from typing import Any

__version__ = "0.2.0"

# Each is imported when it is first used, so that the command and a workflow's check start at once.
_PUBLIC = {
    **dict.fromkeys(("run", "rescore", "retrain", "plan", "Results", "Scorer"), "api"),
    **dict.fromkeys(("Binner", "Scorecard"), "scorecard.estimators"),
    **dict.fromkeys(("UserError", "HeldBack"), "errors"),
    "project_definitions": "assets.project",
}
__all__ = [*_PUBLIC]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'risk_pipeline' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
