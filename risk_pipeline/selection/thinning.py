"""Blocks of columns that are missing together, thinned to one column for each correlated cluster."""

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.correlation import associations, stand_ins
from risk_pipeline.selection.shared.groups import by_missing_pattern, matching, unmatched
from risk_pipeline.selection.thinning_settings import Thinning


def select(sample: Sample, settings: Thinning) -> Selection:
    X = sample.X[matching(settings.columns, sample.columns)]
    distinct = X.nunique()
    reasons: dict[str, str] = {}
    block_of: dict[str, int] = {}
    missing: dict[str, float] = {}
    for number, block in enumerate(by_missing_pattern(X), start=1):
        present = X[block[0]].notna().to_numpy()
        gaps = sample.weight[~present].sum() / sample.weight.sum()
        block_of |= dict.fromkeys(block, number)
        missing |= dict.fromkeys(block, gaps)
        if gaps > settings.max_missing:
            reasons |= dict.fromkeys(block, f"mostly empty: {gaps:.1%} missing")
        elif len(block) > 1 and gaps < 1:
            alike = associations(X.loc[present, block], sample.weight[present])
            # A column of the table goes before any summary of it, which always has more distinct values.
            richest_first = sorted(block, key=lambda name: (sample.origins[name].is_history, -distinct[name]))
            for name, twin in stand_ins(alike, richest_first, settings.above).items():
                reasons[name] = f"correlated {alike.at[name, twin]:.3f} with '{twin}', which has the same gaps"
    found = {"block": block_of, "missing": missing, "distinct": distinct}
    figures = {figure: [values.get(name) for name in sample.columns] for figure, values in found.items()}
    warnings = unmatched(settings.columns, sample.columns)
    return Selection.dropping(sample.columns, reasons, figures, blocks=warnings)
