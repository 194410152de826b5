"""Fit, drop the least useful columns, and repeat."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.progress import tracked
from risk_pipeline.selection.recursive_elimination_settings import RecursiveElimination
from risk_pipeline.selection.shared.groups import grouped
from risk_pipeline.selection.shared.tree_trials import Judge
from risk_pipeline.selection.shared.verdicts import by_group

HOPELESS = 4  # standard errors above the best loss, past which smaller sets are not tried


def select(sample: Sample, settings: RecursiveElimination) -> Selection:
    groups, blocks = grouped(sample.X, settings.groups)
    judge = Judge(sample, groups, settings)
    fewest = min(settings.count or 1, len(groups))
    alive = list(range(len(groups)))
    rounds: list[tuple[list[int], np.ndarray]] = []
    last_gain, last_round = np.zeros(len(groups)), np.zeros(len(groups), dtype=int)

    def above_best(losses: np.ndarray, errors: float) -> bool:
        best = min((each for _, each in rounds), key=lambda each: judge.mean(each)[0])
        excess, error = judge.mean(losses - best)
        return excess > errors * error

    for number in tracked(range(1, len(groups) + 1), "Elimination round"):
        *_, losses, gains = judge.fit(alive)
        rounds.append((alive, losses))
        last_gain[alive], last_round[alive] = gains[alive], number
        if len(alive) == fewest or (not settings.count and above_best(losses, HOPELESS)):
            break
        # Columns that no tree uses leave at once, since the fit would be the same without them.
        size = min(int(len(alive) * (1 - settings.step)), int(np.count_nonzero(gains)))
        alive = sorted(sorted(alive, key=lambda group: -gains[group])[: max(size, fewest)])

    kept = alive if settings.count else [each for each, losses in rounds if not above_best(losses, 1)][-1]
    reasons = {
        group: f"eliminated in round {last_round[group]}, with {last_gain[group]:.2%} of the model's gain"
        for group in set(range(len(groups))) - set(kept)
    }
    path = pd.DataFrame([(len(each), judge.mean(losses)[0]) for each, losses in rounds], columns=["kept", "loss"])
    blocks.append(Chart("Held-out log loss by columns or groups kept", "line", path[::-1], "kept", ["loss"]))
    return by_group(sample, groups, reasons, {"last_round": last_round, "gain_share": last_gain}, blocks)
