"""The vote beside its members and single models: on held-out rows, over many draws, and over full grids."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.cutoff import choose_cutoff
from risk_pipeline.evaluation.metrics import auc, decision_rates
from risk_pipeline.models.shared.fit_rows import has_both, weighted
from risk_pipeline.models.shared.tuning import grid_search, trained
from risk_pipeline.recipes.balanced_vote import balancing
from risk_pipeline.recipes.balanced_vote.balanced_vote_settings import BalancedVote
from risk_pipeline.recipes.balanced_vote.voters import Vote, Voter
from risk_pipeline.workflow.sections.evaluation import Evaluation

VOTE = "uncalibrated vote"
MEASURES = {"accuracy": "accuracy", "f1": "F1", "miss_rate": "miss rate"}
RATES = [f"{measure} {at}" for measure in ("accuracy", "miss rate") for at in ("at 0.5", "tuned")]
CUT_OFFS = (
    "A cut-off of 0.5 flatters balancing, so each model is also shown at the cut-off with the best F1, "
    "chosen for each half of the rows on the other half."
)
ON_TRAINING_ROWS = (
    "No draw touches a test row. Columns, clusters, tuned settings and the members' calibration come "
    "from all the training rows, so these figures compare the models and do not replace the test."
)
ON_TEST_ROWS = (
    "Every draw learns from training rows and is judged on the same test rows, so ranges show only the draws."
)


def _title(voter: Voter) -> str:
    return f"{voter.name} {'alone' if voter.balanced_set is None else 'member'}"


def _teams(voters: list[Voter]) -> dict[str, list[int]]:
    teams = {VOTE: [at for at, voter in enumerate(voters) if voter.balanced_set is not None]}
    for at, voter in enumerate(voters):
        teams.setdefault(_title(voter), []).append(at)
    return teams


def contenders(voters: list[Voter], settings: BalancedVote) -> dict[str, Vote]:
    """The vote, the members of each name together, and each single model."""
    hard = settings.vote == "hard"
    return {title: Vote([voters[at] for at in team], hard and title == VOTE) for title, team in _teams(voters).items()}


def counted(voters: list[Voter], probabilities: list[np.ndarray], settings: BalancedVote) -> dict[str, np.ndarray]:
    """Each contender's probabilities, from those of the voters' models."""
    votes = contenders(voters, settings)
    return {title: votes[title].counted([probabilities[at] for at in team]) for title, team in _teams(voters).items()}


def judged(sample: Sample, predictions: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row of measures for each contender, on the rows for which all have a probability."""
    rows = np.flatnonzero(~np.isnan([*predictions.values()]).any(axis=0))
    y, weight, half = sample.y[rows], sample.weight[rows], sample.take(rows).folds(2)
    table = []
    for title, probability in predictions.items():
        p = probability[rows]
        cut_offs = [choose_cutoff(y, np.where(half == own, np.nan, p), weight, None, Evaluation()) for own in (0, 1)]
        table.append({"model": title, "AUC": auc(y, p, weight)})
        for at, cut_off in {"at 0.5": 0.5, "tuned": np.array(cut_offs)[half]}.items():
            rates = decision_rates(y, p >= cut_off, weight)
            table[-1] |= {f"{words} {at}": rates[key] for key, words in MEASURES.items()}
    return pd.DataFrame(table)


def as_figures(table: pd.DataFrame) -> dict[str, Any]:
    measures = table.set_index("model").astype(object)
    return measures.where(measures.notna(), None).to_dict("index")


def grid_table(choices: list[dict[str, Any]], aucs: list[float], best: int, which: int | None) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "settings": [", ".join(f"{key}: {value}" for key, value in each.items()) or "as given" for each in choices],
            "held-out AUC": aucs,
            "best": np.arange(len(choices)) == best,
        }
    )
    if which is not None:
        table.insert(0, "set", which + 1)
    return table


def draws(
    sample: Sample, settings: BalancedVote, cluster: np.ndarray, voters: list[Voter], test: Sample | None
) -> Part:
    """Each draw deals three quarters of the training rows anew and refits every model.

    It is judged on `test`, or without that on its other quarter.
    """
    count = 1 + max(voter.balanced_set or 0 for voter in voters)

    def measured(draw: int) -> pd.DataFrame:
        drawn = replace(sample, seed=sample.seed + draw)
        held = drawn.folds(4) == 0
        fitting, judging = drawn.take(~held), test or drawn.take(held)
        sets, probabilities = balancing.dealt(cluster[~held], count, drawn.seed), []
        for voter in voters:
            weight = balancing.set_weights(fitting, sets, voter.balanced_set)
            if not has_both(fitting, weight > 0):
                raise UserError("A draw leaves a balanced set with one class. The study needs more rows.")
            model = trained(weighted(fitting, weight), settings.members[voter.name].with_choice(voter.choice))
            probabilities.append(model.probability(judging.X))
        return judged(judging, counted(voters, probabilities, settings))

    tables = spread(measured, range(1, settings.draws + 1), "Draws")
    by_model = pd.concat(tables).groupby("model", sort=False)
    means = by_model.mean().reset_index()
    low, high = (by_model["AUC"].quantile(share).to_numpy() for share in (0.025, 0.975))
    ranges = means[["model", "AUC"]].assign(low=low, high=high)
    blocks: list[ReportBlock] = [
        Table(f"Means over {settings.draws} random 3:1 draws", means, CUT_OFFS, RATES),
        Chart("AUC over the draws", "intervals", ranges, "model", ["AUC"], "The central 95%.", low="low", high="high"),
        Note(ON_TEST_ROWS if test else ON_TRAINING_ROWS),
    ]
    summary = f"mean AUC of the vote {means['AUC'][0]:.3f} over {settings.draws} draws"
    return Part(None, blocks, {"draws": settings.draws, "means": as_figures(means)}, summary)


def full_grids(sample: Sample, settings: BalancedVote, sets: np.ndarray, voters: list[Voter]) -> Part:
    """Each member's full grid, on the first of its sets. The model that scores stays as it is."""
    blocks: list[ReportBlock] = []
    figures = {}
    for name, member in settings.members.items():
        which = next(voter.balanced_set for voter in voters if voter.name == name)
        choices = member.choices(full=True)
        candidates = [member.with_choice(choice) for choice in choices]
        best, _, aucs = grid_search(sample, candidates, balancing.set_weights(sample, sets, which))
        table = grid_table(choices, aucs, best, which).sort_values("held-out AUC", ascending=False, kind="stable")
        blocks.append(Table(f"Full grid: {name}", table, f"To use a row, write it under members.{name}.settings."))
        figures[name] = choices[best]
    return Part(None, blocks, {"best": figures}, f"the best settings of {len(figures)} members")
