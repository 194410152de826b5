"""A rough-set reduct: few columns, on which the label depends as much as it does on all."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.fit_rows import classes
from risk_pipeline.recipes.balanced_vote.reduct_settings import Reduct
from risk_pipeline.recipes.balanced_vote.rough_set import Search, dependency_of
from risk_pipeline.scorecard import chi_square
from risk_pipeline.scorecard.chi_square_settings import ChiSquare
from risk_pipeline.selection.shared.histograms import discretised


def select(sample: Sample, settings: Reduct) -> Selection:
    codes, columns = discretised(sample, settings.bins, settings.levels), sample.columns
    p_values = chi_square.select(sample, ChiSquare()).verdicts["p_value"].to_numpy()
    # A few dozen columns of noise make every row unique, so dependency alone cannot tell noise from signal.
    core = (p_values < settings.protect_below) | np.isin(columns, settings.keep)
    rows = np.sort(np.random.default_rng(sample.seed).permutation(len(sample))[: settings.max_rows])
    dependency = dependency_of(codes[:, rows], classes(sample)[rows], sample.weight[rows])
    full = dependency(np.ones(len(columns), dtype=bool))
    merit = 1 - np.argsort(np.argsort(p_values, kind="stable")) / len(columns)
    search = Search(dependency, full - settings.tolerance, len(rows), core, merit)
    kept, sizes = search.run(settings.population, settings.generations, sample.seed)
    blocks: list[ReportBlock] = []
    if not kept.any():
        kept = ~kept
        blocks.append(Note("No subset of the columns tells the classes apart, so the reduct keeps them all."))
    blocks.append(
        Note(
            f"{kept.sum()} of {len(columns)} columns have a dependency of {dependency(kept):.4f}, against "
            f"{full:.4f} for all. {core.sum()} were protected, and the search chose the others."
        )
    )
    if sizes:
        curve = pd.DataFrame({"generation": np.arange(1, len(sizes) + 1), "columns": sizes})
        blocks.append(Chart("The smallest reduct so far", "line", curve, "generation", ["columns"]))
    reasons = {name: "adds nothing to the dependency" for name, stays in zip(columns, kept, strict=True) if not stays}
    return Selection.dropping(columns, reasons, {"p_value": p_values, "protected": core}, blocks=blocks)
