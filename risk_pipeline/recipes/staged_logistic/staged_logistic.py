"""Logistic regression in stages. Trials measure each stage, and the model takes those that gained."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.compiled import CORES, in_threads, one_blas_thread
from risk_pipeline.core.outcomes import Fitted, Model, Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category
from risk_pipeline.models.shared.fit_rows import thinning, validation_masks, weighted
from risk_pipeline.progress import tracked
from risk_pipeline.recipes.staged_logistic import stage_fit as fitting
from risk_pipeline.recipes.staged_logistic.linear import Linear
from risk_pipeline.recipes.staged_logistic.staged_logistic_settings import StagedLogistic
from risk_pipeline.recipes.staged_logistic.trials import GAINS, RATES, Trials, first_columns, paired_gain, with_stages

LEAST_GAIN = 1e-9  # below this it is rounding
SHOWN = 25
CALIBRATION_ROWS = 40_000  # for the fits whose only use is their held-out predictions


@dataclass(frozen=True)
class Stage(Stored, tag="stage"):
    """The trials of the last stage that was kept, on which the next one builds."""

    kept: list[int]  # the stages in it, after stage 0
    measures: pd.DataFrame  # a row a trial
    weights: list[dict[str, float]]
    sizes: dict[str, float]  # each term's mean absolute weight, over the trials that had it


def _run(trials: Trials, stages: list[int], before: Stage | None) -> Stage:
    def one(number: int) -> tuple[dict[str, float], ...]:
        return trials.run(number, stages, before.weights[number] if before else {})

    def several(numbers: np.ndarray) -> list[tuple[dict[str, float], ...]]:
        with one_blas_thread():  # the trials fill the cores already
            return in_threads(one, numbers.tolist())

    batches = np.array_split(np.arange(trials.count), -(-trials.count // (5 * CORES)))
    results = itertools.chain(*spread(several, batches, "Batches of trials"))
    measures, weights, sizes = (list(each) for each in zip(*results, strict=True))
    return Stage(stages, pd.DataFrame(measures), weights, pd.DataFrame(sizes).abs().mean().to_dict())


def _on_offer(number: int, sample: Sample, settings: StagedLogistic) -> tuple[bool, list[ReportBlock]]:
    """Whether the stage has anything to add, and a warning of the columns that it has lost."""
    addition = settings.additions[number - 1]
    categories = [name for name in sample.columns if is_category(sample.X[name])]
    if addition == "listed":
        named, has_any = (settings.stages[number - 1], not set(settings.stages[number - 1]).isdisjoint(sample.columns))
    elif addition != "crosses":
        named, has_any = [], len(sample.columns) - len(categories) > (addition == "products")
    elif settings.crosses:
        named, has_any = (
            [name for cross in settings.crosses for name in cross],
            bool(fitting.listed_crosses(sample, settings)),
        )
    else:
        named, has_any = [], bool(fitting.proposed_crosses(sample, categories))
    lost = ", ".join(dict.fromkeys(name for name in named if name not in sample.X))
    return has_any, [Note(f"Stage {number} goes without {lost}: ignored, or dropped by selection.", True)] * bool(lost)


def fit_part(name: str, sample: Sample, settings: StagedLogistic, earlier: dict[str, Any]) -> Part:
    number, sample = int(name.removeprefix("stage_")), fitting.in_rows(sample)
    trials = Trials.of(sample, settings)
    if not number:
        stage = _run(trials, [], None)
        return Part(stage, [], {"trials": trials.count, "kept": True, **_means(stage)}, _summary(stage))
    before: Stage = earlier[f"stage_{number - 1}"].state
    has_any, notes = _on_offer(number, sample, settings)
    if not has_any:
        notes.append(Note(f"Stage {number} has nothing to add to these columns."))
        return Part(before, notes, {"kept": False}, "nothing to add")
    stage = _run(trials, [*before.kept, number], before)
    changes = stage.measures - before.measures
    gains = {key: paired_gain(sign * changes[key], changes[f"{key} noise"]) for key, sign in GAINS.items()}
    evidence = {"gained": gains["log loss"].value, "significant": gains["log loss"].low, "all": 1}[settings.keep]
    kept = bool(evidence > LEAST_GAIN)
    figures: dict[str, Any] = {
        "trials": trials.count,
        "kept": kept,
        **_means(stage),
        "over_stage": max(before.kept, default=0),
    }
    figures["gain"] = {key: gain._asdict() for key, gain in gains.items()}
    return Part(stage if kept else before, notes, figures, f"{'kept' if kept else 'not kept'}: {_summary(stage)}")


def _summary(stage: Stage) -> str:
    return "mean AUC {AUC:.3f} and F1 {F1:.3f} in {count} trials".format(count=len(stage.measures), **_means(stage))


def _means(stage: Stage) -> dict[str, float]:
    """A trial that flags nothing has no precision, and is left out of that mean."""
    return stage.measures.filter(regex="(?<! noise)$").mean().to_dict()


def fit(sample: Sample, settings: StagedLogistic, earlier: dict[str, Any]) -> Fitted:
    parts: list[Part] = [earlier[name] for name in settings.parts()]
    last: Stage = parts[-1].state
    sample = fitting.in_rows(sample)
    balance = fitting.Balance.of(sample, settings)
    # All good rows at a lower weight: what the trials' thinning aims at, without its noise.
    sample = replace(sample, weight=sample.weight * np.where(sample.y, 1, balance.good_share))

    def fitted(rows: Sample, stages: list[int], start: dict[str, float]) -> Linear:
        columns = with_stages(rows, first_columns(rows, settings), stages, settings)
        additions = [settings.additions[at - 1] for at in stages]
        return fitting.fit_linear(rows.keep(columns), additions, settings, balance, start)[0]

    model = fitted(sample, last.kept, {})
    start = fitting.by_name(model) if settings.solver == "newton" else {}  # only a converged fit forgets its start
    held_out = np.full(len(sample), np.nan)
    for held in tracked(validation_masks(sample), "Folds for calibration"):
        rows = weighted(sample, sample.weight * ~held * thinning(sample.y, CALIBRATION_ROWS, sample.seed))
        held_out[held] = fitted(rows, last.kept, start).probability(sample.X[held])
    figures = {
        "stages_kept": [0, *last.kept],
        "terms": len(model.weights),
        "hashed_columns": len(model.hashed_columns),
        "good_share": balance.good_share,
        "bad_weight": balance.bad_weight,
    }
    blocks = [*_stage_blocks(parts, settings, balance), *_weight_blocks(model, last)]
    rivals: dict[str, Model] = {"stage_0": fitted(sample, [], start)} if last.kept else {}
    return Fitted(model, held_out, blocks, figures, rivals, summary=f"stages {', '.join(map(str, [0, *last.kept]))}")


def _stage_blocks(parts: list[Part], settings: StagedLogistic, balance: fitting.Balance) -> list[ReportBlock]:
    adds = ["the first columns", *map(", ".join, settings.stages), *settings.additions[len(settings.stages) :]]
    run = [{"stage": at, "adds": adds[at], **part.figures} for at, part in enumerate(parts) if "trials" in part.figures]
    means, rates = pd.DataFrame(run), list(RATES.values())
    ours = (
        f"Means of {run[0]['trials']} trials. Each is judged on a fifth of the training rows at their "
        "true mix, at the cut-off with the best F1 on its own training rows."
    )
    published = (
        f"The same fits, judged on {balance.good_share:.0%} of the good rows, at 0.5 and without correction. "
        "Thinning the test hides false alarms, so this is for comparison only."
    )
    thin = means[["stage", "adds"]].assign(**{rate: means[f"thinned {rate}"] for rate in rates})
    blocks: list[ReportBlock] = [
        Table("Stages", means[["stage", "adds", "kept", "log loss", "AUC", *rates]], ours),
        Table("Stages by the published protocol", thin, published),
    ]
    paired = "Over the last stage kept, on the same rows and columns, with 95% intervals. Above 0 is better."
    for measure in GAINS if len(run) > 1 else ():
        gains = pd.DataFrame([{"stage": f"{row['stage']}: {row['adds']}", **row["gain"][measure]} for row in run[1:]])
        gains = gains.rename(columns={"value": "gain"})
        blocks.append(
            Chart(f"Gain in {measure}", "intervals", gains, "stage", ["gain"], paired, low="low", high="high")
        )
    return blocks


def _weight_blocks(model: Linear, last: Stage) -> list[ReportBlock]:
    names = [*model.terms.names, *(f"{' × '.join(cross)} (hashed)" for cross in model.terms.crosses)]
    weights = np.r_[model.weights, np.ones(len(model.terms.crosses))] * model.deviations
    table = pd.DataFrame({"term": names, "weight": weights, "absolute weight": np.abs(weights)})
    table["mean in the trials"] = table["term"].map(last.sizes)
    table = table.sort_values("absolute weight", ascending=False, kind="stable")
    note = "The log-odds of bad for one standard deviation of the term."
    return [
        Chart("The largest weights", "ranking", table.head(SHOWN), "term", ["absolute weight"], note),
        Table("Weights, ranked", table.drop(columns="absolute weight"), note),
    ]
