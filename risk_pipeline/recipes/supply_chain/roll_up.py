"""From declarations to chains and firms."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import Scale
from risk_pipeline.recipes.supply_chain.parts import POINTS
from risk_pipeline.recipes.supply_chain.section import ROLES


def rolled_up(
    declarations: pd.DataFrame, group: np.ndarray, rule: str, scale: Scale, steadying: float = 0
) -> pd.DataFrame:
    """A row for each group of declarations, which are in time order. Group -1 is nobody.

    Its index is the position of the declaration that stands for the group: the riskiest, or under the rule
    `latest` the latest. The parts are rolled up and the score is their sum.
    """
    rows = declarations.reset_index(drop=True)[group >= 0]
    groups = rows.groupby(group[group >= 0])
    order = rows.index.to_series() if rule == "latest" else rows["probability"]
    chosen = order.groupby(group[group >= 0]).idxmax().to_numpy()
    size = groups.size().to_numpy()
    has_parts = "base_points" in rows
    rolled = POINTS if has_parts else ["score"]
    points = rows.loc[chosen, rolled]
    if rule == "mean":  # an average declaration has no points beyond the base
        points[:] = np.rint(groups[rolled].sum().to_numpy() / (size + steadying * has_parts)[:, None])
    if has_parts:
        points.insert(0, "firm_points", points[[f"{role}_points" for role in ROLES]].sum(axis=1))
        points.insert(0, "base_points", rows.loc[chosen, "base_points"])
    score = points[["base_points", *POINTS]].sum(axis=1) if has_parts else points.pop("score")
    figures = {
        "score": score,
        "probability": scale.probability(score.to_numpy()),
        "declarations": size,
        "inspections": groups["seized"].count().to_numpy(),
        "seizures": groups["seized"].sum().to_numpy(np.int64),
        **({"value": groups["value"].sum().to_numpy()} if "value" in rows else {}),
        "first": groups["time"].min().to_numpy(),
        "last": groups["time"].max().to_numpy(),
    }
    reasons = rows[[name for name in rows if name.startswith("reason_")]]
    if rule == "mean" and reasons.shape[1]:
        reasons = _commonest(reasons, groups.ngroup().to_numpy(), chosen)
    return pd.concat([pd.DataFrame(figures, index=chosen), points, reasons.loc[chosen]], axis="columns")


def _commonest(reasons: pd.DataFrame, group: np.ndarray, index: np.ndarray) -> pd.DataFrame:
    """Each group's reasons by a vote of its rows, in which a row's first reason counts most."""
    words, count = reasons.dtypes.iloc[0], reasons.shape[1]
    codes = np.column_stack([column.astype(words).cat.codes for _, column in reasons.items()])
    row, rank = np.nonzero(codes >= 0)
    width = len(words.categories)
    pairs, pair = np.unique(group[row] * width + codes[row, rank], return_inverse=True)
    owner, code = np.divmod(pairs[np.lexsort((-np.bincount(pair, count - rank), pairs // width))], width)
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    best = np.full((count, len(index)), -1)
    best[place[place < count], owner[place < count]] = code[place < count]
    found = {name: pd.Categorical.from_codes(each, dtype=words) for name, each in zip(reasons, best, strict=True)}
    return pd.DataFrame(found, index=index)
