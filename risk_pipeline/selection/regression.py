"""Columns chosen by the five selections of logistic regression on WOE."""

from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.exhibits import Table
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.binning import fit_bins, frequencies, training_woe
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.selection.five_ways import METHODS, Search
from risk_pipeline.workflow.steps.iterative import RegressionOptions

NOTE = "Chi-square is the gain over an intercept alone. For the other three criteria, lower is better."


@dataclass(frozen=True)
class Candidates:
    bins: Bins
    search: Search  # its positions are those of `bins.columns`

    @classmethod
    def of(cls, sample: Sample, options: RegressionOptions) -> "Candidates":
        bins = fit_bins(sample, options.bins)
        used = {name: np.count_nonzero(each.good + each.bad) for name, each in bins.by_column.items()}
        ranked = sorted((name for name in bins.columns if used[name] > 1), key=lambda name: -bins.iv[name])
        bins = bins.keep(ranked[: options.max_columns])
        degrees = np.array([used[name] - 1 if options.count_bins else 1 for name in bins.columns], dtype=int)
        woe = training_woe(sample, bins, options.bins)
        return cls(bins, Search(woe, sample.y, frequencies(sample.weight), degrees, options))


def select(sample: Sample, settings: RegressionOptions) -> Selection:
    candidates = Candidates.of(sample, settings)
    names, search = candidates.bins.columns, candidates.search
    table, method = search.compared()
    kept = {each: [names[at] for at in search.chosen(each)] for each in METHODS}
    reasons = {
        name: f"left out by {method} selection"
        if name in names
        else "too little information value to be tried"
        for name in sample.columns
        if name not in kept[method]
    }
    figures = {each: [name in kept[each] for name in sample.columns] for each in METHODS}
    stop = None if kept[method] else "`regression` found no significant column. Use `method: enter`."
    exhibit = Table("Five regression selections", table, NOTE)
    return Selection.dropping(sample.columns, reasons, figures, exhibits=[exhibit], stop=stop)
