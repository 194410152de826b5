"""Which rows train and which judge."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.workflow.sections.holdout import Split
from risk_pipeline.workflow.values import format_duration

Period = tuple[np.datetime64, np.datetime64]  # its first instant, and the first after it
TICK = np.timedelta64(1, "us")
SLICES = 100
LARGE = 0.1  # a group with more than this share of the rows
LARGEST_GROUP = 0.8  # a larger one leaves too few rows for a test
FEWEST_GROUPS = 5
COMMON = 0.01


@dataclass(frozen=True)
class Periods:
    train: Period
    test: Period


def test_share(split: Split, y: np.ndarray) -> float:
    if split.test_share != "balanced":
        return split.test_share
    good_to_bad = max(round((y == 0).sum() / max((y == 1).sum(), 1)), 1)
    return max(0.2, 1 / (good_to_bad + 1))


def periods(split: Split, gap: timedelta, time: np.ndarray, share: float, clock: Clock) -> Periods:
    """`time` holds the sorted instants of the rows whose labels are known."""
    wait, end = np.timedelta64(gap), time[-1] + TICK
    if split.test:
        test = clock.days(split.test)
    elif split.train:
        test = (clock.days(split.train)[1] + wait, end)
    else:
        cut = time[int(len(time) * (1 - share))]
        midnight = clock.instant(str(clock.local(np.array([cut]))[0].astype("datetime64[D]")))
        moves_little = np.searchsorted(time, midnight) > len(time) * (1 - 1.25 * share)
        test = (midnight if moves_little else cut, end)
    first, last = clock.days(split.train) if split.train else (time[0], end)
    if first >= test[0] - wait:
        raise UserError(
            f"No training row comes {format_duration(gap)} (`known_after`) before the test begins, "
            f"on {test[0].astype('datetime64[D]')}. Give more months, a later `split.test` or a shorter `split.gap`."
        )
    return Periods((first, min(last, test[0] - wait)), test)


def linked_groups(entities: list[np.ndarray], identical: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Codes that join rows which share an entity or are identical. In the codes that are given, -1 is nobody.

    An entity after the first is passed over only if it would leave no way to split the rows, as a country may.
    The positions of those are returned too.
    """
    groups, passed_over = np.arange(len(identical)), []
    for position, codes in enumerate(entities):
        sizes = np.bincount(joined := _joined(groups, codes))
        if position == 0 or (len(sizes) >= FEWEST_GROUPS and sizes.max() <= LARGEST_GROUP * len(groups)):
            groups = joined
        else:
            passed_over.append(position)
    # With few columns of few values, most rows are alike by chance. Only the rarer ties are then copies.
    is_common = np.bincount(identical)[identical] > COMMON * len(identical)
    for codes in (identical, np.where(is_common, -1, identical)):
        joined = _joined(groups, codes)
        can_split = np.bincount(joined).max() <= max(LARGEST_GROUP * len(groups), np.bincount(groups).max())
        if can_split and _in_small_groups(joined) >= min(1 - LARGEST_GROUP, _in_small_groups(groups)):
            return joined, passed_over
    return groups, passed_over


def _in_small_groups(groups: np.ndarray) -> float:
    return float(np.mean(np.bincount(groups)[groups] <= LARGE * len(groups)))


def _joined(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if np.bincount(codes + 1)[1:].max(initial=0) < 2:
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size, known = len(groups), np.flatnonzero(codes >= 0)
    edges = (np.ones(len(known), bool), (groups[known], size + codes[known]))
    nodes = size + int(codes.max()) + 1
    joined = connected_components(coo_array(edges, (nodes, nodes)), directed=False)[1][groups]
    return np.unique(joined, return_inverse=True)[1]


def stratified_test(classes: np.ndarray, group: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of about this share of each class, with every group on one side.

    A large group would be most of the test, so it trains, unless the small ones are too few to fill the test.
    """
    sizes = np.bincount(group)
    small, in_test = sizes[group] <= LARGE * len(group), np.zeros(len(group), bool)
    if small.any():
        part = min(share / small.mean(), 1)
        piece = stratified_folds(classes[small], group[small], SLICES, seed)
        in_test[small] = np.floor((piece + 1) * part + 1e-9) > np.floor(piece * part + 1e-9)
    for code in sorted(np.unique(group[~small]), key=sizes.__getitem__)[:-1]:
        if in_test.mean() < share / 2 or in_test.mean() + sizes[code] / len(group) / 2 < share:
            in_test |= group == code
    return in_test
