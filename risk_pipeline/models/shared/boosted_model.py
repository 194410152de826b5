"""A model that XGBoost saved, read and scored without importing XGBoost."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.core.types import is_category, matrix
from risk_pipeline.models.shared.further_inputs import FurtherInputs
from risk_pipeline.models.shared.trees import Trees, joined

# In UBJSON, a key and then a typed array's type and length. Each tree has one such array under each key.
ARRAY = re.compile(rb"([a-z_]+)\[\$([dlLU])#L(.{8})", re.DOTALL)
TYPES = {b"d": ">f4", b"l": ">i4", b"L": ">i8", b"U": "u1"}
BASE_SCORE = re.compile(rb"base_scoreSL.{8}\[([^]]+)\]", re.DOTALL)


def _arrays(saved: bytes | bytearray) -> Iterator[tuple[str, np.ndarray]]:
    """Each tree's arrays under their keys, as views of the bytes."""
    end = 0
    while found := ARRAY.search(saved, end):
        array = np.frombuffer(saved, TYPES[bytes(found[2])], int.from_bytes(found[3]), found.end())
        yield found[1].decode(), array
        end = found.end() + array.nbytes


def with_gaps_right(saved: bytes) -> bytes:
    """The same trees, in which a missing value goes the way of the highest ones."""
    changed = bytearray(saved)
    for key, array in _arrays(changed):
        if key == "default_left":
            array[:] = 0
    return bytes(changed)


def read_trees(saved: bytes, width: int) -> tuple[Trees, np.ndarray]:
    """The trees of XGBoost's UBJSON, with one output, and the gain of the splits on each of `width` columns."""
    parts = defaultdict(list)
    for key, array in _arrays(saved):
        parts[key].append(array)
    every = {key: np.concatenate(arrays) for key, arrays in parts.items()}
    sizes = list(map(len, parts["left_children"]))
    roots, leaf = np.cumsum([0, *sizes[:-1]]), every["left_children"] < 0
    children = np.column_stack([every["left_children"], every["right_children"]]) + roots.repeat(sizes)[:, None]
    splits = every["categories_nodes"] + roots.repeat(list(map(len, parts["categories_nodes"])))
    level_splits = np.column_stack([splits.repeat(every["categories_sizes"]), every["categories"]])
    feature, value, cover = np.where(leaf, -1, every["split_indices"]), every["split_conditions"], every["sum_hessian"]
    threshold = np.nextafter(value, -np.inf)  # XGBoost sends equal values right
    layers = [roots[~leaf[roots]]]
    while (below := children[layers[-1]].ravel()).size:
        layers.append(below[~leaf[below]])
    for layer in reversed(layers):  # a split's value is the mean of the leaves below it
        value[layer] = (value[children[layer]] * cover[children[layer]]).sum(axis=1) / cover[layer]
    trees = Trees(roots, children, feature, threshold, every["default_left"] == 0, value[:, None], level_splits)
    return trees, np.bincount(feature[~leaf], every["loss_changes"][~leaf], width)


def tree_values(X: pd.DataFrame) -> np.ndarray:
    """Typed columns as the trees read them. A level unseen in training is missing."""
    with np.errstate(over="ignore"):  # clipped below
        values = matrix(X)
    for position, (_, column) in enumerate(X.items()):
        if is_category(column):
            values[column.array.codes == len(column.array.categories) - 1, position] = np.nan
    largest = np.finfo(np.float32).max
    return np.clip(values, -largest, largest, out=values)


@dataclass(frozen=True)
class BoostedModel(Model, tag="xgboost_trees"):
    """The weighted sum of the log-odds of some boosters."""

    columns: list[str]
    booster: bytes | list[bytes]  # XGBoost's own UBJSON, cut at the best round
    weights: list[float] = field(default_factory=lambda: [1.0])
    ratios: list[tuple[int, int]] = field(default_factory=list)  # these two are its `FurtherInputs`
    families: list[list[int]] = field(default_factory=list)

    @cached_property
    def _further(self) -> FurtherInputs:
        return FurtherInputs(self.families, self.ratios)

    @cached_property
    def _read(self) -> tuple[Trees, np.ndarray, float]:
        """All trees as one sum, each input's gain, and the intercept."""
        parts, gains, intercept = [], np.zeros(len(self.columns) + len(self._further)), 0.0
        boosters = [self.booster] if isinstance(self.booster, bytes) else self.booster
        for saved, weight in zip(boosters, self.weights, strict=True):
            trees, gain = read_trees(saved, len(gains))
            parts.append(replace(trees, value=trees.value * np.float32(weight)))
            gains += weight * gain / (gain.sum() or 1)
            intercept += weight * float(logit(np.array(float(BASE_SCORE.findall(saved[-2000:])[-1]))))
        return joined(parts), gains, intercept

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return expit(self.log_odds_of(tree_values(X[self.columns])))

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        return self.contributions_of(tree_values(X[self.columns]))

    def log_odds_of(self, values: np.ndarray) -> np.ndarray:
        """For rows as `tree_values` gives them, which spares a caller with one row the cost of a data frame."""
        trees, _, intercept = self._read
        return trees.predict(self._further.added_to(values))[:, 0].astype(np.float64) + intercept

    def contributions_of(self, values: np.ndarray) -> np.ndarray:
        """Log-odds gained along each row's paths. Exact Shapley values would cost a hundred times as much."""
        return self._further.by_column(self._read[0].contributions(self._further.added_to(values)))

    def importances(self) -> dict[str, float]:
        gains = self._further.by_column(self._read[1][None].copy())[0]
        return dict(zip(self.columns, (gains / (gains.sum() or 1)).tolist(), strict=True))
