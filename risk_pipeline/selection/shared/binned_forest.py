"""A random forest of Gini trees on binned columns. Counting bins is several times as fast as sorting values."""

from typing import NamedTuple

import numpy as np

from risk_pipeline.core.compiled import compiled, in_threads

LEAF_ROWS = 10


class Forest(NamedTuple):
    importances: np.ndarray  # each column's share of the impurity that a tree removes, as a mean over the trees
    probability: np.ndarray  # of bad, for the judged rows


def grow_forest(
    codes: np.ndarray, y: np.ndarray, weight: np.ndarray, judged: np.ndarray, trees: int, draws: int, seed: int
) -> Forest:
    """`codes` is columns × rows. Each tree draws rows by their weight, and predicts those at the positions `judged`."""
    reach, bins = weight.cumsum(), int(codes.max()) + 1

    def tree(number: int) -> Forest:
        rng = np.random.default_rng([seed % 2**32, number])
        times = np.bincount(reach.searchsorted(np.sort(rng.random(draws)) * reach[-1], "right"), minlength=len(y))
        gains, probability = np.zeros(len(codes)), np.zeros(len(y))
        rows = np.flatnonzero(times)
        compiled(_grow)(codes, bins, y, times, rows, judged.copy(), rng.integers(2**31), gains, probability)
        return Forest(gains / (gains.sum() or 1), probability[judged])

    return Forest(*(np.mean(each, axis=0) for each in zip(*in_threads(tree, range(trees)), strict=True)))


def _grow(
    codes: np.ndarray,
    bins: int,
    y: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    judged: np.ndarray,
    seed: int,
    gains: np.ndarray,
    probability: np.ndarray,
) -> None:
    """Grow one tree, and fill in `gains` by column and `probability` by row. A node is a stretch of `rows` and one of
    `judged`, and a split sorts both into left and right."""

    def divided(positions: np.ndarray, start: int, end: int, column: int, edge: int) -> int:
        for at in range(start, end):
            row = positions[at]
            positions[at], positions[start] = positions[start], row
            start += codes[column, row] <= edge
        return start

    np.random.seed(seed)  # noqa: NPY002 (compiled code has a generator of its own in each thread)
    order, counts = np.arange(len(codes)), np.empty((bins, 3), np.int64)
    waiting = [(0, len(rows), 0, len(judged))]
    while waiting:
        start, end, first, last = waiting.pop()
        size = bad = 0
        for row in rows[start:end]:
            size, bad = size + times[row], bad + times[row] * y[row]
        most, best, best_edge = 0.0, -1, 0
        tries = int(np.sqrt(len(codes))) if 0 < bad < size and end - start >= 2 * LEAF_ROWS else 0
        for turn in range(len(order)):
            if not tries:
                break
            pick = np.random.randint(turn, len(order))  # noqa: NPY002
            column = order[pick]
            order[pick], order[turn] = order[turn], column
            counts[:] = 0
            for row in rows[start:end]:
                code = codes[column, row]
                counts[code, 0] += 1
                counts[code, 1] += times[row]
                counts[code, 2] += times[row] * y[row]
            tries -= counts[codes[column, rows[start]], 0] < end - start  # a constant column does not count
            distinct = left = left_bad = 0
            for edge in range(bins - 1):
                distinct, left, left_bad = (
                    distinct + counts[edge, 0],
                    left + counts[edge, 1],
                    left_bad + counts[edge, 2],
                )
                if counts[edge, 0] and LEAF_ROWS <= distinct <= end - start - LEAF_ROWS:
                    gain = float(left_bad * size - bad * left) ** 2 / (float(size) * left * (size - left))
                    if gain > most:
                        most, best, best_edge = gain, column, edge
        if best < 0:
            for row in judged[first:last]:
                probability[row] = bad / size
            continue
        gains[best] += most
        middle, between = divided(rows, start, end, best, best_edge), divided(judged, first, last, best, best_edge)
        waiting.append((start, middle, first, between))
        waiting.append((middle, end, between, last))
