"""The `evaluation` stage: judge every model on the test rows, and register the scoring one as a version."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import among, row_hashes
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.results import Evidence, Judgement, Predictions, judge
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training import card_review, lending_report
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.gate import gate
from risk_pipeline.training.policy_report import back_tested, policy_titles
from risk_pipeline.training.references import tested_reference
from risk_pipeline.training.registration import register
from risk_pipeline.training.report import Report, report
from risk_pipeline.training.report_hooks import recipe_sections, rival_in_words
from risk_pipeline.training.report_status import restate
from risk_pipeline.training.sampling import as_sample
from risk_pipeline.training.scored_rows import with_unlabelled
from risk_pipeline.training.split import Split, split
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.scores import Reasons

NO_REASONS = Reasons(count=0)
SECTIONS = (lending_report.sections, recipe_sections)  # each adds parts to the report, by title
TRAINING_ROWS_SCORED = 30_000


@dataclass(frozen=True)
class Evaluated:
    version: versions.Version
    judgement: Judgement
    report: Report


def evaluate(snapshot: Snapshot) -> Evaluated:
    workflow, fitting, extent = snapshot.workflow, training(snapshot), _extent(split(snapshot))
    bundle = fitting.bundle(workflow.model)
    rows, known = with_unlabelled(snapshot, split(snapshot).test, extent["share"])
    test = every = as_sample(snapshot, split(snapshot).test, fitting.typing)[0]
    scores = all_scores = bundle.score_typed(test.X, NO_REASONS)
    if not known.all():
        every = as_sample(snapshot, rows, fitting.typing)[0]
        all_scores = bundle.score_typed(every.X, NO_REASONS)
    evidence = _evidence(fitting, bundle, test, scores)
    verdict, previous = gate(fitting, bundle, test, scores)
    # The policy fixes its shares on a registered version, so its sections are filled in afterwards.
    waiting = [Note("The policy has not been back-tested yet. Run the workflow again.")]
    judgement = judge(evidence, dict.fromkeys(policy_titles(workflow), waiting))
    figures = {"gate": asdict(verdict) | {"on_all_rows": previous is not None}, "test_rows": extent}
    added = {title: part for make in SECTIONS for title, part in make(snapshot, bundle, evidence).items()}
    page = report(snapshot, judgement, added | card_review.sections(snapshot), figures)
    usual = tested_reference(fitting, bundle, every, all_scores["probability"].to_numpy(), evidence.ranking)
    version = register(fitting, bundle, page, verdict, usual)
    sections, metrics = back_tested(
        snapshot, version, rows, known, all_scores, version, previous if known.all() else None
    )
    restate(snapshot)
    del metrics["model_version"]
    return Evaluated(version, judgement, replace(page, sections=page.sections | sections, metrics=metrics))


def _extent(chosen: Split) -> dict[str, Any]:
    """What it takes to find the test rows again: their share of the labelled rows, and their first and last time."""
    train, test = chosen.train, chosen.test
    span = {} if test.time is None else {"first": str(test.time[0]), "last": str(test.time[-1])}
    return span | {"share": float(test.weight.sum() / (train.weight.sum() + test.weight.sum()))}


def _evidence(fitting: Fitting, bundle: Bundle, test: Sample, scores: pd.DataFrame) -> Evidence:
    snapshot, train = fitting.snapshot, fitting.sample
    some = np.sort(np.random.default_rng(fitting.workflow.seed).permutation(len(train))[:TRAINING_ROWS_SCORED])
    return Evidence(
        fitting.workflow.model_copy(update={"protected": snapshot.layout.protected}),
        train,
        test,
        _predictions(fitting, test, bundle, scores),
        bundle.model.columns,
        scores,
        bundle.score_typed(train.X.iloc[some].reset_index(drop=True), NO_REASONS),
        some,
        _returning(snapshot, train, test),
    )


def _predictions(fitting: Fitting, test: Sample, scoring: Bundle, scores: pd.DataFrame) -> dict[str, Predictions]:
    def predictions(bundle: Bundle, about: str) -> Predictions:
        scored = scores if bundle is scoring else bundle.score_typed(test.X, NO_REASONS)
        grade = scored["grade"].to_numpy() if "grade" in scored else None
        importances = bundle.model.importances() if bundle is scoring else {}
        return Predictions(scored["probability"].to_numpy(), bundle.cutoff, None, grade, importances, about)

    workflow, found = fitting.workflow, {}
    for name in workflow.models:
        own = scoring if name == workflow.model else fitting.bundle(name)
        found[name], held_out = predictions(own, _in_words(workflow, name)), fitting.held_out(name)
        if not np.isnan(held_out).all():
            found[name].held_out = own.calibration.apply(held_out) if own.calibration else held_out
        for rival in fitting.fitted(name).rivals:
            found[f"{name}: {rival}"] = predictions(fitting.bundle(name, rival), rival_in_words(workflow, name, rival))
    return found


def _in_words(workflow: Workflow, name: str) -> str:
    """The opening words of the kind's description, such as "boosted trees"."""
    settings = workflow.models[name]
    words = re.split(r"[,:.]| whose | that ", " ".join((type(settings).__doc__ or settings.kind).split()))[0]
    words = words if words.startswith("Gaussian") else words[0].lower() + words[1:]
    if getattr(settings, "quick", False) and name not in (workflow.model, *workflow.models[workflow.model].builds_on()):
        words = "shallow boosted trees with quick settings"
    return words + " without history" * (not settings.history)


def _returning(snapshot: Snapshot, train: Sample, test: Sample) -> np.ndarray | None:
    if train.time is None or test.client is None or train.context is None or test.context is None:
        return None
    key = next(iter(snapshot.workflow.entities.values()))
    rows = pa.Table.from_pandas(pd.concat([train.context[key], test.context[key]]), preserve_index=False)
    hashes = row_hashes(rows)
    return among(hashes[len(train) :], hashes[: len(train)]) & (test.client >= 0)
