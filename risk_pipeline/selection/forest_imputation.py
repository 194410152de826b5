"""Gaps filled by a random forest on the other columns. It sees no label, so scoring can do the same."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection, Transform
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.metrics import effective_rows
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.tree_inputs import TreeInputs
from risk_pipeline.models.shared.trees import Trees, joined
from risk_pipeline.progress import tracked
from risk_pipeline.selection.forest_imputation_settings import ForestImputation
from risk_pipeline.selection.shared.histograms import spaced

TELLING = 6.63  # chi-square with one degree of freedom, at p = 0.01
FEWEST_ROWS = 20
LEVELS = 20  # only a category's commonest levels are ever filled in
MOST_INPUTS = 20  # to one forest, or the work would grow with the square of the columns


@dataclass(frozen=True)
class Filler(Stored, tag="filler"):
    """The forest predicts a level's chance, or a number's rank, so that outliers do not steer it."""

    inputs: TreeInputs
    trees: Trees
    values: np.ndarray  # the levels' codes, or the number's quantiles

    def filled(self, column: pd.Series, X: pd.DataFrame) -> pd.Categorical | np.ndarray:
        gaps = column.isna().to_numpy()
        guess = self.trees.predict(self.inputs.apply(X.loc[gaps, self.inputs.columns]))
        values = (column.array.codes if is_category(column) else column.to_numpy()).copy()
        if is_category(column):
            values[gaps] = self.values[guess.argmax(axis=1)]
            return pd.Categorical.from_codes(values, dtype=column.dtype)
        values[gaps] = self.values[np.rint(guess[:, 0] * (len(self.values) - 1)).astype(int)]
        return values


@dataclass(frozen=True)
class Imputer(Transform, tag="imputer"):
    columns: list[str]
    fillers: dict[str, Filler]

    def apply(self, X: pd.DataFrame) -> pd.DataFrame:
        result = X.copy(deep=False)
        for name, filler in self.fillers.items():
            if X[name].hasnans:
                result[name] = filler.filled(X[name], X)
        return result


def gap_statistic(gaps: np.ndarray, sample: Sample) -> float:
    """The chi-square of having a gap against being bad."""
    (both, with_label), (_, label) = np.cov(gaps, sample.y, aweights=sample.weight)
    return float(effective_rows(sample.weight) * with_label**2 / (both * label)) if both * label else 0.0


def _likeness(sample: Sample, rows: int) -> pd.DataFrame:
    """For each pair of columns, the summed squared correlations of their ranks, levels and gaps."""
    sample = sample.take(np.flatnonzero(sample.weight)[spaced(len(sample), rows)])
    design = Design.fit(sample, normal=True)
    values = design.apply(sample.X) * np.sqrt(sample.weight / sample.weight.sum())[:, None]
    squares = np.square(values.T @ values).round(9)  # threads add up in any order
    return pd.DataFrame(design.by_column(design.by_column(squares).T), sample.columns, sample.columns)


def _filler(name: str, sample: Sample, settings: ForestImputation) -> Filler:
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(sample.seed)
    known = np.flatnonzero(sample.X[name].notna().to_numpy() & (sample.weight > 0))
    sample = sample.take(rng.permutation(known)[: settings.max_rows])
    column = sample.X[name]
    if is_category(column):
        values = np.argsort(-np.bincount(column.array.codes, sample.weight), kind="stable")[:LEVELS]
        target = (column.array.codes[:, None] == values).astype(np.float64)
    else:
        values = np.quantile(column, np.linspace(0, 1, 1001), method="inverted_cdf")
        target = (column.rank().to_numpy()[:, None] - 0.5) / len(column)
    others = sample.keep(other for other in sample.columns if other != name)
    inputs = TreeInputs.fit(others, target[:, 0])
    numbers = inputs.apply(others.X)

    def tree(seed: int) -> Trees:
        times = np.random.default_rng(seed).multinomial(len(sample), sample.weight / sample.weight.sum())
        grower = DecisionTreeRegressor(min_samples_leaf=5, max_depth=10, max_features=0.35, random_state=seed)
        return Trees.of(grower.fit(numbers, target, times))

    trees = joined(in_threads(tree, rng.integers(2**31, size=settings.trees).tolist()))
    return Filler(inputs, replace(trees, value=trees.value / settings.trees), values)


def select(sample: Sample, settings: ForestImputation) -> Selection:
    fillers, actions, likeness = {}, [], _likeness(sample, settings.max_rows)
    for name in tracked(sample.columns, "Filling gaps"):
        gaps = sample.X[name].isna().to_numpy()
        if not gaps.any():
            actions.append("none")
        elif len(sample.columns) == 1 or np.count_nonzero(sample.weight[~gaps]) < FEWEST_ROWS:
            actions.append("left: too little to learn from")
        elif settings.keep_telling and sample.origins[name].is_history:
            actions.append("left: they mean that there is no history")
        elif settings.keep_telling and gap_statistic(gaps, sample) > TELLING:
            actions.append("left: they tell of the label")
        else:
            actions.append("filled")
            closest = {name, *likeness[name].drop(name).nlargest(MOST_INPUTS).index}
            fillers[name] = _filler(name, sample.keep(c for c in sample.columns if c in closest), settings)
    figures = {"share missing": sample.X.isna().mean().to_numpy(), "gaps": actions}
    imputer = Imputer(sample.columns, fillers) if fillers else None
    return Selection.dropping(sample.columns, {}, figures, transform=imputer)
