"""The exact best way to join neighbouring cells into bins, by dynamic programming."""

import numpy as np

from risk_pipeline.core.compiled import compiled

SHAPES = ("rising", "falling", "peak", "valley")
ALLOWED = {"auto": SHAPES, "monotone": SHAPES[:2], "peak": SHAPES[:3], "valley": (*SHAPES[:2], "valley")}
# In units of chi-square. A needless bin does little harm to a model, and a needless turn much.
BIN_COST = 0.2  # times the square of `caution`
TURN_COST = 3.0  # times ln(the number of smallest bins that fit): more places to turn give chance more tries
SLIVER_COST, SLIVER = 5.0, 0.05  # times ln(SLIVER / an inner bin's share): the narrower, the more places it can be
HALF_A_ROW = 0.5  # the least weight of each class in a bin; inferred outcomes come in fractions
FEW_CELLS = 12  # with so few cuts to choose from, a small bin is seldom chance
CLEAR = 10.83  # p = 0.001


def optimal_cuts(
    good: np.ndarray,
    bad: np.ndarray,
    totals: tuple[float, float],
    min_weight: float,
    max_bins: int,
    trend: str,
    caution: float,
    evidence: float,
) -> tuple[list[int], str]:
    """The boundaries between cells that give the most IV, less a cost for each bin; and their shape.

    `good` and `bad` are running sums from 0, so boundary i has i cells before it. `totals` also count the
    missing and special rows. A forced peak or valley may have its turn at either end. `evidence` is what a
    unit of weight is worth in real rows.
    """
    goods, bads = np.abs(good[:, None] - good), np.abs(bad[:, None] - bad)
    dust = 1e-12 * sum(totals)  # running sums of weights are not exact
    valid = (goods + bads >= min_weight - dust) & (np.minimum(goods, bads) >= HALF_A_ROW)
    if not (valid[0] & valid[-1]).any():
        return _one_class_cut(good, bad, min_weight - dust, trend, evidence)
    good_share, bad_share = np.where(valid, goods / totals[0], 1), np.where(valid, bads / totals[1], 1)
    risk = np.log(bad_share / good_share)
    gain = np.where(valid, (bad_share - good_share) * risk, -np.inf)

    chi_square = caution / evidence * sum(totals) / (totals[0] * totals[1])  # the IV of one cautious unit
    if len(good) - 1 > FEW_CELLS:
        inner = (goods + bads)[1:-1, 1:-1].clip(dust) / (good[-1] + bad[-1])
        gain[1:-1, 1:-1] -= SLIVER_COST * chi_square * np.log(SLIVER / inner).clip(0)

    size, max_bins = len(good), min(max_bins, len(good) - 1)
    value = np.empty((len(SHAPES), size, size, max_bins))
    compiled(_fill)(gain, np.argsort(risk, axis=1), value, np.empty((2, max_bins)))

    last = value[:, :-1, -1].copy()
    last[:, ~valid[:-1, -1]] = -np.inf
    last -= (BIN_COST * caution * chi_square + 1e-12) * np.arange(max_bins)
    last[2:] -= 1e-12

    def best_of(shapes: tuple[str, ...]) -> tuple[list[int], str]:
        ends = np.where([[[shape in shapes]] for shape in SHAPES], last, -np.inf)
        shape, start, earlier = map(int, np.unravel_index(ends.argmax(), ends.shape))
        return _traced(value, risk, valid, shape, start, earlier), SHAPES[shape] if earlier else "flat"

    cuts, shape = best_of(ALLOWED.get(trend, (trend,)))
    if trend == "auto" and shape in SHAPES[2:] and caution:
        straight = best_of(ALLOWED["monotone"])
        # Judged by likelihood, since IV overrates a narrow bin that happens to have few bad rows.
        gained = _deviance(good, bad, straight[0]) - _deviance(good, bad, cuts)
        if gained * evidence < caution * TURN_COST * np.log(sum(totals) / min_weight):
            return straight
    return cuts, shape


def _deviance(good: np.ndarray, bad: np.ndarray, cuts: list[int]) -> float:
    counts = np.diff([good[[0, *cuts, -1]], bad[[0, *cuts, -1]]])
    return float(-2 * (counts * np.log(counts / counts.sum(axis=0))).sum())


def _one_class_cut(
    good: np.ndarray, bad: np.ndarray, min_weight: float, trend: str, evidence: float
) -> tuple[list[int], str]:
    """The clearest cut, where none leaves both classes on each side: a flag may always mean bad."""
    left = good + bad
    right = left[-1] - left
    lean = (bad[-1] - bad) * left - bad * right  # positive where the bad rate rises
    shapes = ALLOWED.get(trend, (trend,))
    fits = (np.minimum(left, right) >= min_weight) & np.where(lean > 0, "rising" in shapes, "falling" in shapes)
    margins = left * right * good[-1] * bad[-1]
    chi_square = left[-1] * lean**2 / np.where(fits & (margins > 0), margins, np.inf)
    if chi_square[best := int(chi_square.argmax())] * evidence < CLEAR:
        return [], "flat"
    return [best], "rising" if lean[best] > 0 else "falling"


def _fill(gain: np.ndarray, order: np.ndarray, value: np.ndarray, best: np.ndarray) -> None:
    """value[shape, i, j, k]: the most IV up to boundary j, with a last bin from i and k bins before that.

    At each boundary, the bins that end and start there are visited in order of risk. So the best predecessor
    of a bin is a running maximum, and the whole takes cells² × bins steps in place of cells³ × bins.
    """
    size, bins = len(gain), value.shape[3]
    for j in range(size):
        for shape in range(4):
            for k in range(bins):
                value[shape, 0, j, k] = gain[0, j] if k == 0 and shape < 2 else -np.inf
    for i in range(1, size - 1):
        for straight in range(2):  # rising, which also continues a valley; then falling, and a peak
            turned, opposite = 3 - straight, 1 - straight
            for k in range(bins):
                best[0, k] = best[1, k] = -np.inf
            for rank in range(size):
                j = order[i, size - 1 - rank if straight else rank]
                if gain[i, j] == -np.inf:
                    continue
                if j < i:
                    for k in range(bins):
                        best[0, k] = max(best[0, k], value[straight, j, i, k])
                        best[1, k] = max(best[1, k], value[turned, j, i, k], value[opposite, j, i, k])
                else:
                    value[straight, i, j, 0] = value[turned, i, j, 0] = -np.inf
                    for k in range(1, bins):
                        value[straight, i, j, k] = gain[i, j] + best[0, k - 1]
                        value[turned, i, j, k] = gain[i, j] + best[1, k - 1]


def _traced(value: np.ndarray, risk: np.ndarray, valid: np.ndarray, shape: int, start: int, earlier: int) -> list[int]:
    """Walk back from the last bin, through the predecessors that gave its value."""
    cuts, end = [], len(risk) - 1
    for k in reversed(range(earlier)):
        cuts.append(start)
        before, here = risk[start, :start], risk[start, end]
        fits = valid[start, :start] & (before <= here if shape in (0, 3) else before >= here)
        shapes = [shape] if shape < 2 else [shape - 2, shape]
        options = np.where(fits, value[shapes, :start, start, k], -np.inf)
        which, previous = divmod(int(options.argmax()), start)
        shape, start, end = shapes[which], previous, start
    return cuts[::-1]
