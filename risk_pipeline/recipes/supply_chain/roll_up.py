"""From declarations to chains and firms."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import Scale
from risk_pipeline.recipes.supply_chain.parts import POINTS
from risk_pipeline.recipes.supply_chain.section import ROLES


def rolled_up(
    declarations: pd.DataFrame, group: np.ndarray, rule: str, scale: Scale, places: dict[str, str], steadying: float = 0
) -> pd.DataFrame:
    """A row for each group of declarations, which are in time order. Group -1 is nobody.

    Its index is the position of the declaration that stands for the group: the riskiest, or under the rule
    `latest` the latest. The parts are rolled up and the score is their sum. `places` has the role or part of each
    reason code of a card.
    """
    read = declarations.filter(regex=r"^(score|probability|seized|value|time|\w+_points|(reason|code)_\d+)$")
    rows = read.reset_index(drop=True)[group >= 0]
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
    reasons = rows.filter(regex=r"^(reason|code)_\d+$")
    if rule == "mean" and reasons.shape[1]:
        risk = points * (1 if scale.higher_is == "riskier" else -1)
        stands = {code: risk[f"{place}_points"].to_numpy() > 0 for code, place in places.items()}
        reasons = _commonest(reasons, groups.ngroup().to_numpy(), chosen, stands)
    return pd.concat([pd.DataFrame(figures, index=chosen), points, reasons.loc[chosen]], axis="columns")


def _commonest(
    reasons: pd.DataFrame, group: np.ndarray, index: np.ndarray, stands: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Each group's reasons by a vote of its rows, in which a row's first reason counts most.

    A reason keeps the sentence, and so the value, of the latest row that has it. `stands` gives a code the groups
    for which it may be a reason: a few risky goods are none for a firm whose goods are safe on the whole.
    """
    texts, coded = (
        pd.concat(dict(reasons.filter(like=kind).items()), ignore_index=True) for kind in ("reason", "code")
    )
    (codes, distinct), count = pd.factorize(coded), reasons.shape[1] // 2
    row, rank = np.nonzero(codes.reshape(count, -1).T >= 0)
    cells = rank * len(reasons) + row
    may = np.array([stands.get(code, np.ones(len(index), bool)) for code in distinct], bool)
    kept = may.reshape(len(distinct), len(index))[codes[cells], group[row]]
    row, rank, cells = row[kept], rank[kept], cells[kept]
    pairs, pair = np.unique(group[row] * len(distinct) + codes[cells], return_inverse=True)
    latest = np.zeros(len(pairs), int)
    latest[pair] = cells  # of several, the last stays
    order = np.lexsort((-np.bincount(pair, count - rank), pairs // max(len(distinct), 1)))
    owner = pairs[order] // max(len(distinct), 1)
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    best = np.full((count, len(index)), -1)
    best[place[place < count], owner[place < count]] = latest[order][place < count]
    found = {
        f"{kind}_{rank}": values.array.take(each, allow_fill=True)
        for kind, values in (("reason", texts), ("code", coded))
        for rank, each in enumerate(best, 1)
    }
    return pd.DataFrame(found, index=index)
