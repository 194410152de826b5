"""Members combined by least squares, then fitted again with their own outputs as columns."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model, Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc, mean, standard_error
from risk_pipeline.models.shared.fit_rows import thinned
from risk_pipeline.progress import log
from risk_pipeline.recipes.iterative import learner
from risk_pipeline.recipes.iterative.graded import Graded, bad_share
from risk_pipeline.recipes.iterative.iterative_settings import Iterative
from risk_pipeline.recipes.iterative.learner import Member
from risk_pipeline.recipes.iterative.rounds import Rounds, combined, grown, learn_member, probed

FEWEST_ROWS = 10  # of good and of bad, to spare a fifth for judging rounds
LEAST_GAIN = 0.003  # of the error without any model, for a second round to be worth its time
JUDGED = "Judged on a fifth of the training rows that no round saw."
Row = dict[str, Any]


def _measures(shares: np.ndarray, sample: Sample) -> dict[str, float]:
    area = auc(sample.y, bad_share(shares, learner.bad_classes(sample)), sample.weight)
    return {
        "accuracy": mean(shares.argmax(axis=1) == learner.classes(sample), sample.weight),
        "AUC": area,
        "Gini": 2 * area - 1,
        "squared error": learner.squared_error(shares, sample),
    }


def _rows(rounds: Rounds, members: dict[str, Member], outputs: dict[str, np.ndarray], sample: Sample) -> list[Row]:
    last, rows = rounds.rounds[-1], []
    for name, shares in (outputs | {"combination": combined(last, outputs)}).items():
        row = {"round": len(rounds.rounds), "member": name, "weight": last.weights.get(name, 1.0)}
        rows.append(row | _measures(shares, sample) | {"size": _size(members[name]) if name in members else ""})
    return rows


def _size(member: Member) -> str:
    figures = {key.replace("_", " "): value for key, value in member.figures.items() if not isinstance(value, list)}
    return ", ".join(f"{key} {round(value, 3):g}" for key, value in figures.items())


def _gains(before: np.ndarray, after: np.ndarray, sample: Sample, caution: float) -> bool:
    truth, weight = learner.indicators(sample), sample.weight / sample.weight.sum()
    gains = (np.square(before - truth) - np.square(after - truth)).sum(axis=1)
    return bool(weight @ gains > max(caution * standard_error(weight * (gains - weight @ gains)), 1e-12))


def _is_promising(sample: Sample, settings: Iterative, first: dict[str, Member]) -> bool:
    """Trying the rounds out takes twice as long as the first round did, and a second is seldom kept.

    Out-of-fold errors flatter a second round. So one that would not pass even on those is not worth the trial.
    """
    if not settings.caution or settings.max_rounds == 1 or "boosted" not in first:
        return True
    before, after = probed(sample, settings, first)
    no_model = np.average(learner.indicators(sample), axis=0, weights=sample.weight)
    gain = learner.squared_error(before, sample) - learner.squared_error(after, sample)
    return gain > LEAST_GAIN * learner.squared_error(no_model, sample) and _gains(
        before, after, sample, settings.caution
    )


def count_rounds(sample: Sample, settings: Iterative) -> tuple[int, list[Row]]:
    """How many rounds to keep, by running the whole loop without a fifth of the rows and judging on those.

    Out-of-fold errors cannot decide it. A fold's training rows are fed outputs from fits that saw the fold's
    labels, so a later round looks better out of fold than it is.
    """
    sample = thinned(sample, settings.judging_rows)
    if settings.max_rounds == 1 or np.bincount(sample.y, minlength=2).min() < FEWEST_ROWS:
        return 1, []
    held = sample.held_out()
    train, judged = sample.take(~held), sample.take(held)
    first: dict[str, Member] = {name: learn_member(name, train, settings) for name in settings.members}
    rows, before = [], None
    most = None if settings.max_rounds == "unlimited" else settings.max_rounds
    for count, (rounds, members) in enumerate(itertools.islice(grown(train, settings, first), most)):
        outputs = rounds.outputs(judged.X)
        rows += _rows(rounds, members, outputs, judged)
        log.info("Round %d: squared error %.4f", count + 1, rows[-1]["squared error"])
        after = combined(rounds.rounds[-1], outputs)
        if before is not None and not _gains(before, after, judged, settings.caution):
            return count, rows
        before = after
    return count + 1, rows


def fit_part(name: str, sample: Sample, settings: Iterative, earlier: dict[str, Any]) -> Part:
    if name == "rounds":
        first: dict[str, Member] = {each: earlier[each].state for each in settings.members}
        if not _is_promising(sample, settings, first):
            note = Note(
                "A second round is not tried, since the boosted trees gain too little from the first's outputs."
            )
            return Part(1, [note], {"rounds_kept": 1, "rounds": []}, "1 round, as a second promises no gain")
        return _rounds_part(*count_rounds(sample, settings))
    member = learn_member(name, sample, settings)
    figures = member.figures | _measures(member.held_out, sample)
    summary = f"out-of-fold AUC {figures['AUC']:.3f}, accuracy {figures['accuracy']:.1%}"
    return Part(replace(member, blocks=[]), member.blocks, figures, ", ".join(filter(None, [summary, _size(member)])))


def _rounds_part(count: int, tried: list[Row]) -> Part:
    figures = {"rounds_kept": count, "rounds": tried}
    if not tried:
        return Part(count, [], figures, "1 round, and no other tried")
    table = pd.DataFrame(tried)
    weights = table[table["member"] != "combination"]
    blocks: list[ReportBlock] = [
        Table("Rounds and members", table, f"{JUDGED} Round {count} is kept.", ["accuracy"]),
        Chart("Weights by round", "line", weights, "round", ["weight"], series="member"),
    ]
    return Part(count, blocks, figures, f"round {count} of {table['round'].max()} is kept")


def fit(sample: Sample, settings: Iterative, earlier: dict[str, Any]) -> Fitted:
    first: dict[str, Member] = {name: earlier[name].state for name in settings.members}
    count: int = earlier["rounds"].state
    rounds, members = next(itertools.islice(grown(sample, settings, first), count - 1, None))
    outputs, last = {name: member.held_out for name, member in members.items()}, rounds.rounds[-1]
    model = Graded.of(rounds, sample)
    rivals: dict[str, Model] = {name: replace(model, learner=member.learner) for name, member in first.items()}
    unseen = {name: member.held_out for name, member in first.items()}
    if count > 1:
        rivals["first_round"] = replace(model, learner=Rounds(rounds.rounds[:1]))
        unseen["first_round"] = combined(rounds.rounds[0], unseen)
    rivals_held_out = {name: bad_share(shares, model.bad) for name, shares in unseen.items()}
    model = model.with_factors(sample)
    figures = earlier["rounds"].figures | {"weights": last.weights}
    blocks = _blocks(_rows(rounds, members, outputs, sample), model)
    summary = ", ".join(f"{name} {weight:.0%}" for name, weight in last.weights.items() if weight >= 0.005)
    held_out = bad_share(combined(last, outputs), model.bad)
    return Fitted(model, held_out, blocks, figures, rivals, rivals_held_out, summary)


def _blocks(kept: list[Row], model: Graded) -> list[ReportBlock]:
    members = pd.DataFrame(kept)
    weights = members[:-1].sort_values("weight", ascending=False)[["member", "weight"]]
    moved = "probability moved"
    factors = pd.DataFrame(model.factors.items(), columns=["column", moved]).nlargest(20, moved)
    shuffled = "How much probability moves between the classes when a column's values are shuffled."
    return [
        Table("The combination that scores", members, "Out of fold, on all training rows.", ["accuracy"]),
        Chart("Weights of the members", "ranking", weights, "member", ["weight"]),
        Chart("Factors that matter", "ranking", factors, "column", [moved], shuffled, percent=[moved]),
    ]
