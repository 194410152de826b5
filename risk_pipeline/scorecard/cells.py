"""The small ordered cells from which bins are joined: between round numbers, or runs of categories."""

from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.compiled import compiled
from risk_pipeline.core.types import twins

# Steps of 1 and 5 times a power of ten, from the width of a window down.
POWERS = np.array([1, 0, 0, -1, -1])
MULTIPLES = np.array([1, 5, 1, 5, 1])
NEAR = np.linspace(-1, 1, 13)
TAILS = np.array([0.5, 0.7, 1.4])  # further quantiles near each end, where a rare class often gathers


@dataclass(frozen=True)
class Sorted:
    """Numbers in order, NaN last, which can say what weight lies under any value."""

    values: np.ndarray
    running: np.ndarray | None  # sums of weights from 0; None when all are 1

    @classmethod
    def of(cls, values: np.ndarray, weight: np.ndarray | None) -> "Sorted":
        if weight is None:
            return cls(np.sort(values).astype(np.float64, copy=False), None)
        order = np.argsort(values)
        return cls(values[order].astype(np.float64, copy=False), np.r_[0, np.cumsum(weight[order])])

    def under(self, limits: np.ndarray, side: str = "left") -> np.ndarray:
        count = self.values.searchsorted(limits, side)  # type: ignore[call-overload]
        return count.astype(np.float64) if self.running is None else self.running[count]

    def under_edges(self, edges: np.ndarray, their_twins: np.ndarray) -> np.ndarray:
        """Running weights from 0 to the total, by the rule of `Cuts.index`."""
        on_edge = (self.under(their_twins, "right") - self.under(their_twins)) * (their_twins < edges)
        return np.concatenate([[0], self.under(edges) - on_edge, self.under(np.array([np.inf]))])

    def round_edges(self, shares: np.ndarray, heavy_share: float) -> np.ndarray:
        """The roundest number between each pair of quantiles, and on each side of a much repeated value."""
        values = self.values[: self.values.searchsorted(np.inf)]
        if not len(values):
            return values
        total = self.under(np.array([np.inf]))[0]
        below = shares.clip(0, 1) * total
        ranks = below.astype(int) if self.running is None else self.running.searchsorted(below, "right") - 1
        marks = np.unique(values.take(ranks, mode="clip"))
        heavy = marks[self.under(marks, "right") - self.under(marks) >= total * heavy_share]
        beside = np.concatenate([values.searchsorted(heavy) - 1, values.searchsorted(heavy, "right")])
        marks = _as_printed(np.union1d(marks, values.take(beside, mode="clip")))
        return roundest(marks[:-1], marks[1:])


def _as_printed(values: np.ndarray) -> np.ndarray:
    """A float32 stands for the decimal that it prints as."""
    narrow = values.clip(-1e38, 1e38).astype(np.float32)
    return narrow.astype(str).astype(np.float64) if (narrow == values).all() and (values % 1).any() else values


def roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In each window (low, high], a number with the fewest digits."""
    low, high = low[:, None], high[:, None]
    with np.errstate(all="ignore"):
        power = np.floor(np.log10(high - low)) + POWERS
        up, down = 10 ** np.maximum(power, 0), 10 ** np.maximum(-power, 0)
        # Whole numbers, then one division, give the double nearest to the decimal.
        steps = np.floor((low / 2 + high / 2) * down / (up * MULTIPLES) + 0.5 + 1e-9)
        options = np.hstack([steps * MULTIPLES * up / down, high])
    inside = (options > low) & (options <= high)
    return options[np.arange(len(options)), inside.argmax(axis=1)] + 0.0


@dataclass(frozen=True)
class Numbers:
    """A column sorted once, from which any edges can be counted. NaN is left out."""

    everyone: Sorted
    bad_rows: Sorted

    @classmethod
    def of(cls, values: np.ndarray, is_bad: np.ndarray, weight: np.ndarray | None) -> "Numbers":
        bad_weight = None if weight is None else weight.compress(is_bad)
        return cls(Sorted.of(values, weight), Sorted.of(values.compress(is_bad), bad_weight))

    def running(self, edges: np.ndarray) -> np.ndarray:
        """The good and the bad weight under each edge, between 0 and their totals."""
        their_twins = twins(edges)
        bad = self.bad_rows.under_edges(edges, their_twins)
        return np.array([self.everyone.under_edges(edges, their_twins) - bad, bad])

    def spread_edges(self, count: int) -> np.ndarray:
        shares = np.concatenate([np.arange(count + 1), TAILS, count - TAILS]) / count
        return self.everyone.round_edges(shares, 1 / count)

    def sharp_edges(self, least: float) -> np.ndarray:
        """Where the bad rate changes most, to the row: the cuts of a Gini tree with leaves of `least` weight."""
        everyone, bad_rows = self.everyone, self.bad_rows
        values = everyone.values[: everyone.values.searchsorted(np.inf)]
        bad = np.arange(len(bad_rows.values) + 1.0) if bad_rows.running is None else bad_rows.running
        ranks = np.array(compiled(_tree_ranks)(values, everyone.running, bad_rows.values, bad, least), dtype=int)
        return roundest(*_as_printed(values[[ranks - 1, ranks]]))

    def edges_near(self, edges: np.ndarray, reach: float) -> np.ndarray:
        """These edges, and finer ones within a share of the rows on each side."""
        *under, total = self.everyone.under(np.append(edges, np.inf))
        shares = np.array(under)[:, None] / total + NEAR * reach
        return np.union1d(edges, self.everyone.round_edges(shares.ravel(), reach))


def _tree_ranks(
    values: np.ndarray, running: np.ndarray | None, bad_values: np.ndarray, bad_running: np.ndarray, least: float
) -> list[int]:
    """The number of values under each cut. The arrays are those of two `Sorted`."""
    places, weight, bad = np.zeros(len(values) + 1, np.int64), np.zeros(len(values) + 1), np.zeros(len(values) + 1)
    last = passed = 0
    for rank in range(1, len(values) + 1):
        if rank == len(values) or values[rank - 1] < values[rank]:
            while passed < len(bad_values) and bad_values[passed] <= values[rank - 1]:
                passed += 1
            last += 1
            places[last], bad[last] = rank, bad_running[passed]
            weight[last] = rank if running is None else running[rank]
    ranks, waiting = [], [(0, last)]
    while waiting:
        start, end = waiting.pop()
        size, bads, most, best = weight[end] - weight[start], bad[end] - bad[start], 0.0, 0
        for at in range(start + 1, end if size >= 2 * least else 0):
            left = weight[at] - weight[start]
            lean = (bad[at] - bad[start]) * size - bads * left
            if lean * lean > most * left * (size - left) and least <= left <= size - least:
                most, best = lean * lean / (left * (size - left)), at
        if best:
            ranks.append(places[best])
            waiting.append((start, best))
            waiting.append((best, end))
    return ranks


def shrunk_rates(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Bad rates drawn to their mean, as far as their spread looks like chance (empirical Bayes)."""
    rows = good + bad
    mean = bad.sum() / rows.sum()
    if not 0 < mean < 1 or len(rows) < 2:
        return np.full(len(rows), mean)
    excess = ((bad - rows * mean) ** 2 / rows).sum() / (mean * (1 - mean)) - (len(rows) - 1)
    spread = np.clip(excess / (rows.sum() - (rows**2).sum() / rows.sum()), 1e-9, 0.5)
    prior_rows = 1 / spread - 1
    return (bad + prior_rows * mean) / (rows + prior_rows)
