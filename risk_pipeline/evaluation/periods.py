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


def linked_groups(links: list[np.ndarray], largest_share: float) -> np.ndarray:
    """Codes that join rows sharing a code in any of `links`, where -1 is nobody.

    Links after the first are passed over if they would tie too many rows into one group, as a country would.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(links[0])
    groups = np.arange(size)
    for position, codes in enumerate(links):
        if np.bincount(codes + 1)[1:].max(initial=0) < 2:
            continue
        known = np.flatnonzero(codes >= 0)
        edges = (np.ones(len(known), bool), (groups[known], size + codes[known]))
        nodes = size + int(codes.max()) + 1
        joined = connected_components(coo_array(edges, (nodes, nodes)), directed=False)[1][groups]
        if position == 0 or np.bincount(joined).max() <= max(largest_share * size, np.bincount(groups).max() + 1):
            groups = np.unique(joined, return_inverse=True)[1]
    return groups


def stratified_test(classes: np.ndarray, group: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of about this share of each class, with every group on one side."""
    piece = stratified_folds(classes, group, SLICES, seed)
    return np.floor((piece + 1) * share + 1e-9) > np.floor(piece * share + 1e-9)
