"""The balanced voting ensemble: its parts, and the model made of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model, Part
from risk_pipeline.core.report_blocks import ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.models.shared.fit_rows import balanced, has_both, weighted
from risk_pipeline.models.shared.tuning import grid_search, trained
from risk_pipeline.recipes.balanced_vote import balancing, studies
from risk_pipeline.recipes.balanced_vote.balanced_vote_settings import BalancedVote
from risk_pipeline.recipes.balanced_vote.voters import Voter


def fit_part(name: str, sample: Sample, settings: BalancedVote, earlier: Mapping[str, Any]) -> Part:
    if name == "clusters":
        return balancing.clusters(sample, settings.clusters)
    if name == "balanced_sets":
        count = settings.sets or balancing.set_count(sample.y, settings.max_sets)
        return balancing.balanced_sets(sample, earlier["clusters"].state, count)
    if name == "draws":
        return studies.draws(
            sample, settings, earlier["clusters"].state, _gathered(settings, earlier)[0], earlier.get("test")
        )
    sets = earlier["balanced_sets"].state
    if name == "full_grids":
        return studies.full_grids(sample, settings, sets, _gathered(settings, earlier)[0])
    member, _, role = name.rpartition("_")
    own_sets: list[int | None] = [None] if role == "alone" else [*seats(list(settings.members), sets.max() + 1)[member]]
    return _voters(sample, member, settings, sets, own_sets)


def fit(sample: Sample, settings: BalancedVote, earlier: Mapping[str, Any]) -> Fitted:
    voters, held_out = _gathered(settings, earlier)
    models = studies.contenders(voters, settings)
    predictions = studies.counted(voters, held_out, settings)
    table = studies.judged(sample, predictions)
    note = f"On training rows that the fits did not see. {studies.CUT_OFFS}"
    blocks: list[ReportBlock] = [Table("Vote, members and single models", table, note, studies.RATES)]
    rivals: dict[str, Model] = {**models}
    figures = {"held_out": studies.as_figures(table)}
    summary = f"a {settings.vote} vote of {len(models[studies.VOTE].voters)} members"
    return Fitted(models[studies.VOTE], predictions[studies.VOTE], blocks, figures, rivals, predictions, summary)


def seats(names: list[str], sets: int) -> dict[str, list[int]]:
    """The sets of each member. Members and sets both take turns until neither has one left out."""
    turns = range(max(len(names), sets))
    return {name: [int(turn % sets) for turn in turns[first :: len(names)]] for first, name in enumerate(names)}


def _gathered(settings: BalancedVote, earlier: Mapping[str, Any]) -> tuple[list[Voter], list[np.ndarray]]:
    states = [earlier[name].state for name in settings.parts() if name.endswith(("_member", "_alone"))]
    return [v for state in states for v in state["voters"]], [p for state in states for p in state["held_out"]]


def _voters(sample: Sample, name: str, settings: BalancedVote, sets: np.ndarray, own_sets: list[int | None]) -> Part:
    member = settings.members[name]
    choices = member.choices()
    candidates = [member.with_choice(choice) for choice in choices]
    voters, held_out, tried = [], [], []
    for which in own_sets:
        weight = balancing.set_weights(sample, sets, which)
        best, probability, aucs = grid_search(sample, candidates, weight)
        model = trained(weighted(sample, weight), candidates[best])
        voter = Voter(name, model, member.weight / len(own_sets), choices[best], which)
        voters.append(_calibrated(voter, sample, probability) if settings.calibrate_members else voter)
        held_out.append(probability)
        tried.append(studies.grid_table(choices, aucs, best, which))
    title = f"Grid search: {name} {'alone' if own_sets == [None] else 'member'}"
    figures = {"chosen": [voter.choice for voter in voters]}
    table = pd.concat(tried, ignore_index=True)
    mean_auc = table.loc[table["best"], "held-out AUC"].mean()
    summary = f"{len(voters)} model{'s' * (len(voters) > 1)}, held-out AUC {mean_auc:.3f}"
    return Part({"voters": voters, "held_out": held_out}, [Table(title, table)], figures, summary)


def _calibrated(voter: Voter, sample: Sample, held_out: np.ndarray) -> Voter:
    """Fit a rising line to its held-out log-odds. For a member, the classes weigh the same."""
    rows = ~np.isnan(held_out)
    if not has_both(sample, rows):
        return voter
    y, weight = sample.y[rows], sample.weight[rows]
    if voter.balanced_set is not None:
        weight = balanced(y, weight)
    return replace(voter, calibration=Calibration.fit(held_out[rows], y, weight))
