"""Stratified folds that keep groups whole."""

import numpy as np


def stratified_folds(classes: np.ndarray, group: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """Each row's fold, from 0 to `count` - 1.

    Shuffled groups are sorted by their mean class and size and dealt in turn, so that folds get like shares
    of each class. Unlike scikit-learn's StratifiedGroupKFold, it has no Python loop over the groups.
    """
    codes = np.arange(len(classes)) if group is None else np.unique(group, return_inverse=True)[1]
    sizes = np.bincount(codes)
    shuffle = np.random.default_rng(seed).permutation(len(sizes))
    order = np.lexsort((shuffle, sizes, np.bincount(codes, classes) / sizes))
    fold = np.empty(len(sizes), dtype=np.int32)
    fold[order] = np.arange(len(sizes)) % count
    return fold[codes]
