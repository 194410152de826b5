"""Columns chosen by the five selections of logistic regression on WOE."""

from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.binning import fit_bins, frequencies, training_woe
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.five_ways import METHODS, Search
from risk_pipeline.scorecard.regression_settings import RegressionOptions

NOTE = "Chi-square is the gain over an intercept alone. For the other three criteria, lower is better."


@dataclass(frozen=True)
class Candidates:
    bins: Bins
    search: Search  # its positions are those of `bins.columns`

    @classmethod
    def of(cls, sample: Sample, options: RegressionOptions) -> "Candidates":
        bins = fit_bins(sample, options.bins)
        varied = [name for name, each in bins.by_column.items() if np.count_nonzero(each.good + each.bad) > 1]
        bins = bins.keep(sorted(varied, key=lambda name: -bins.by_column[name].iv)[: options.max_columns])
        degrees = np.array([each.degrees if options.count_bins else 1 for each in bins.by_column.values()])
        woe = training_woe(sample, bins, options.bins)
        return cls(bins, Search(woe, sample.y, frequencies(sample.weight), degrees, options))


def select(sample: Sample, settings: RegressionOptions) -> Selection:
    candidates = Candidates.of(sample, settings)
    names, search = candidates.bins.columns, candidates.search
    table, method = search.compared()
    kept = {each: [names[at] for at in search.chosen(each)] for each in METHODS}
    reasons = {
        name: f"left out by {method} selection" if name in names else "too little information value to be tried"
        for name in sample.columns
        if name not in kept[method]
    }
    figures = {str(each): [name in kept[each] for name in sample.columns] for each in METHODS}
    stop = None if kept[method] else "`regression` found no significant column. Use `method: enter`."
    block = Table("Five regression selections", table, NOTE)
    return Selection.dropping(sample.columns, reasons, figures, blocks=[block], stop=stop)
