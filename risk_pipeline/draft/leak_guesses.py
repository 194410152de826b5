"""Columns that seem to be written after the outcome."""

from dataclasses import dataclass

import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.column_guesses import is_number, is_text
from risk_pipeline.draft.early_rows import Evidence
from risk_pipeline.names import fold
from risk_pipeline.selection import leaks
from risk_pipeline.selection.leaks_settings import Leaks


@dataclass(frozen=True)
class Suspects:
    leaking: list[str]
    doubtful: list[str]


def suspects_of(evidence: Evidence, label: str, keys: list[str], amount: str | None) -> Suspects:
    """A recurring key predicts by naming the same party again, which is no leak. Only its being filled in can be."""
    rows = evidence.rows.iloc[evidence.judged]
    inputs = rows[[name for name in rows if is_number(rows[name]) or is_text(rows[name])]]
    inputs = inputs.assign(**{name: inputs[name].notna() * 1.0 for name in keys if name in inputs})
    giveaways: list[str] = []
    strong: list[str] = []
    if inputs.shape[1] and min(evidence.outcome.sum(), (1 - evidence.outcome).sum()) >= leaks.FOLDS:
        result = leaks.select(Sample.of(inputs, evidence.outcome, amount=amount), Leaks(stop_at=0.98))
        for name in inputs.columns[result.verdicts["likely_leak"].to_numpy()]:
            (giveaways if f"'{name}'" in (result.stop or "") else strong).append(name)
    later = [n for n in hints.named(rows, hints.AFTERMATH, but=hints.LOOKS_BACK) if not hints.says(n, hints.PERSONAL)]
    later = [name for name in later if evidence.rows[name].nunique(dropna=False) > 1]
    leaking = {*giveaways, *_named_after(rows, label)}
    if set(later).intersection(giveaways + strong):  # the file was taken after the outcomes, then
        leaking.update(later)
    doubtful = [name for name in dict.fromkeys(strong + later) if name not in leaking]
    return Suspects([name for name in rows if name in leaking], doubtful)


def _named_after(frame: pd.DataFrame, label: str) -> list[str]:
    """Columns such as fraud_type beside the label fraud. A name as common as `status` says nothing."""
    telling = len(fold(label)) > 3 and hints.says(label, hints.OUTCOME)
    return [name for name in frame if telling and f" {hints.words(label)} " in f" {hints.words(name)} "]
