"""Columns that predict too well to have been known beforehand."""

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.leaks_settings import Leaks
from risk_pipeline.selection.shared.groups import matching
from risk_pipeline.selection.shared.histograms import binned, cross_fitted_auc, row_weights, spaced

FOLDS = 5
EVIDENCE = 20  # bad rows that a column must single out
PURITY = 0.99
NEAR = 0.9


def select(sample: Sample, settings: Leaks) -> Selection:
    columns, weight, fold = sample.columns, row_weights(sample.weight), sample.folds(FOLDS)
    accepted = matching(settings.accept, columns)
    # History sees only the past by construction, so its strength is honest.
    checked = [name for name in columns if not sample.origins[name].is_history]

    def judge(name: str) -> tuple[float, str | None]:
        codes = binned(sample.X[name])
        auc = cross_fitted_auc(codes, sample.y, weight, fold)
        if name in accepted or name not in checked:
            return auc, None
        if auc > NEAR and not is_category(sample.X[name]):
            # The one bin that straddles a clean threshold hides how clean it is.
            auc = max(auc, cross_fitted_auc(_split(sample.X[name], sample.y), sample.y, weight, fold))
        if auc >= settings.stop_at:
            return auc, f"alone it has an AUC of {auc:.3f}"
        return auc, _marks_only_bad_rows(sample.X[name], sample.y) or _tells_grades(codes, sample, fold)

    found = pd.DataFrame(in_threads(judge, columns), columns, ["auc", "giveaway"])
    giveaways = found["giveaway"].dropna().to_dict()
    suspects = {
        name: why
        for name in checked
        if name not in accepted and (why := _stands_out(name, found["auc"][checked], settings))
    }
    suspects.pop(sample.amount or "", None)  # it is known when a payment is made, however well it predicts
    suspects |= giveaways
    figures = {"auc": found["auc"].to_numpy(float), "likely_leak": found.index.isin(list(suspects))}
    blocks: list[ReportBlock] = [_warning(suspects, found["auc"])] if suspects else []
    best = pd.DataFrame({"column": columns, "AUC alone": figures["auc"]}).nlargest(20, "AUC alone")
    blocks.append(Chart("The strongest columns alone", "ranking", best, "column", ["AUC alone"]))
    selection = Selection.dropping(columns, {}, figures, blocks=blocks, stop=_stop(giveaways))
    remarks = dict.fromkeys(accepted, "accepted") | {n: f"likely leak: {why}" for n, why in suspects.items()}
    selection.verdicts["reason"] = pd.array([remarks.get(name, "passed") for name in columns], dtype="str")
    return selection


def _split(column: pd.Series, y: np.ndarray) -> np.ndarray:
    """Bins cut where a column that ranked perfectly, either way round, would part the classes."""
    values = column.to_numpy()
    present = values == values
    share = y[present].mean()
    edges = np.quantile(values[present], sorted([share, 1 - share]))
    return np.where(present, np.searchsorted(edges, values) + 1, 0)


def _marks_only_bad_rows(column: pd.Series, y: np.ndarray) -> str | None:
    """Catches a field that is filled in for bad rows alone, even if for few of them.

    A column that varies among good rows too, like an amount that is always bad past some limit, passes.
    """
    values = column.array.codes if is_category(column) else column.to_numpy()
    good = values[spaced(len(y), 2000)][y[spaced(len(y), 2000)] == 0]
    if len(good) == 0:
        return None
    usual = np.sort(good)[len(good) // 2]
    marked = values != usual if usual == usual else values == values
    bad = np.count_nonzero(marked & (y == 1))
    if bad >= max(EVIDENCE, PURITY * np.count_nonzero(marked)) and y.mean() ** bad < 1e-9:
        return f"it departs from its usual value on {bad:,} bad rows and on next to no good ones"
    return None


def _tells_grades(codes: np.ndarray, sample: Sample, fold: np.ndarray) -> str | None:
    """Catches the grade under another name, even one that merges the bad grade with its neighbour."""
    if sample.grade is None or len(grades := np.unique(sample.grade)) < 3:
        return None
    weight = row_weights(sample.weight)
    aucs = [cross_fitted_auc(codes, sample.grade >= grade, weight, fold) for grade in grades[1:]]
    if (mean := np.mean(aucs)) >= 0.98:
        return f"alone it tells the grades apart with a mean AUC of {mean:.3f}"
    return None


def _stands_out(name: str, aucs: pd.Series, settings: Leaks) -> str | None:
    if not aucs[name] >= settings.warn_at:
        return None
    rest = aucs.drop(name).quantile(0.75, interpolation="lower")
    if aucs[name] - rest >= max(settings.margin, settings.reach * (1 - rest)):
        return f"alone it has an AUC of {aucs[name]:.3f}, while most columns have {rest:.3f} or less"
    return None


def _warning(suspects: dict[str, str], aucs: pd.Series) -> Note:
    first, *others = sorted(suspects, key=lambda name: -aucs[name])
    also = ", ".join(f"'{name}' (AUC {aucs[name]:.3f})" for name in others)
    text = f"'{first}' is a likely leak: {suspects[first]}. " + (f"Also suspect: {also}. " if others else "")
    return Note(
        text + "Add what is not known at scoring time to `ignore`, and `accept` the rest in `leaks`.", warning=True
    )


def _stop(giveaways: dict[str, str]) -> str | None:
    if not giveaways:
        return None
    names = ", ".join(f"'{name}'" for name in giveaways)
    findings = " ".join(f"'{name}' gives the label away: {why}." for name, why in giveaways.items())
    return (
        f"{findings} Add {names} to `ignore`. A column that really is known when a row is scored "
        f"can be accepted with `selection: [{{leaks: {{accept: [{names}]}}}}]`."
    )
