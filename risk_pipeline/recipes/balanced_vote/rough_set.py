"""The rough-set dependency of a label on subsets of columns, and a genetic search for a small subset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.progress import tracked

ROUNDING = 1e-9
MIXED = -1


def _mixed_weight(codes: np.ndarray, chosen: np.ndarray, salt: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """The weight of the rows whose group of equal rows holds more than one label."""
    rows = len(y)
    key = np.zeros(rows, np.uint64)
    for column in chosen:
        values, factor = codes[column], salt[column]
        for row in range(rows):
            key[row] += values[row] * factor
    bits = 2
    while 1 << bits < 4 * rows:
        bits += 1
    first_row = np.full(1 << bits, -1, np.int32)  # an open-addressed table of the groups
    group, label = np.empty(rows, np.int32), np.empty(rows, np.int32)
    for row in range(rows):
        slot = np.int64(key[row] >> np.uint64(64 - bits))
        while first_row[slot] >= 0 and key[first_row[slot]] != key[row]:
            slot = (slot + 1) & ((1 << bits) - 1)
        if first_row[slot] < 0:
            first_row[slot], label[row] = row, y[row]
        group[row] = first_row[slot]
        if label[group[row]] != y[row]:
            label[group[row]] = MIXED
    mixed = 0.0
    for row in range(rows):
        if label[group[row]] == MIXED:
            mixed += weight[row]
    return mixed


def dependency_of(codes: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Callable[[np.ndarray], float]:
    """A function from a mask of columns to the share of rows whose group of equal rows has one label.

    Rows are compared by a random 64-bit sum of their codes. Among a million rows, two that differ are taken
    as equal less than once in a million subsets.
    """
    counted = weight > 0
    codes, y, share = np.ascontiguousarray(codes[:, counted]), y[counted].astype(np.int32), weight[counted]
    share = share / share.sum()
    salt = np.random.default_rng(0).integers(2**64, size=len(codes), dtype=np.uint64)
    loop = compiled(_mixed_weight)
    return lambda subset: max(1 - loop(codes, np.flatnonzero(subset), salt, y, share), 0)


@dataclass(frozen=True)
class Search:
    """A genetic search over bit strings, each of which is a subset of the columns."""

    dependency: Callable[[np.ndarray], float]
    needed: float  # the dependency that a subset must reach
    rows: int
    core: np.ndarray  # a mask of the columns that every subset holds
    merit: np.ndarray  # from 0 to 1 for each column; it decides between subsets of one size

    def suffices(self, subset: np.ndarray) -> bool:
        return self.dependency(subset) >= self.needed - ROUNDING

    def cost(self, subset: np.ndarray) -> tuple[float, bool]:
        """Its size, plus a guess at the columns that it lacks: each about halves the rows still mixed."""
        lost = self.needed - self.dependency(subset)
        lacking = 1 + np.log2(1 + lost * self.rows) if lost > ROUNDING else 0
        return subset.sum() + lacking - self.merit[subset].sum() / (len(subset) + 1), not lacking

    def run(self, population: int, generations: int, seed: int) -> tuple[np.ndarray, list[int]]:
        """The best subset, from which no column can go, and the size of the best after each generation."""
        if self.suffices(self.core):
            return self.core, []
        rng, columns = np.random.default_rng(seed), len(self.core)
        known: dict[bytes, tuple[float, bool]] = {}
        best, best_cost, sizes = np.ones(columns, dtype=bool), np.inf, []
        subsets = (rng.random((population, columns)) < rng.random((population, 1))) | self.core
        for _ in tracked(range(generations), "Generations of the reduct search"):
            new = {subset.tobytes(): subset for subset in subsets if subset.tobytes() not in known}
            known.update(zip(new, in_threads(self.cost, new.values()), strict=True))
            costs, suffice = np.array([known[subset.tobytes()] for subset in subsets]).T
            leader = np.where(suffice, costs, np.inf).argmin()
            if suffice[leader] and costs[leader] < best_cost:
                best = self._thinned(subsets[leader])
                best_cost = self.cost(best)[0]
            sizes.append(int(best.sum()))
            subsets = np.vstack([best, self._children(subsets, costs, rng)[1:]])
        return self._thinned(best), sizes

    def _children(self, subsets: np.ndarray, costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Parents win a tournament of two; each bit comes from either; about one bit a child flips."""
        one, other = rng.integers(len(subsets), size=(2, 2, len(subsets)))
        mothers, fathers = subsets[np.where(costs[one] <= costs[other], one, other)]
        children = np.where(rng.random(subsets.shape) < 0.5, mothers, fathers)
        return (children ^ (rng.random(subsets.shape) < 1 / max((~self.core).sum(), 2))) | self.core

    def _thinned(self, subset: np.ndarray) -> np.ndarray:
        subset = subset.copy()
        for column in np.argsort(self.merit, kind="stable"):
            if subset[column] and not self.core[column]:
                subset[column] = False
                subset[column] = not self.suffices(subset)
        return subset
