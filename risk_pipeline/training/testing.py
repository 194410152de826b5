"""The `evaluation` stage: judge every model on the test rows, and register the scoring one as a version."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import among, row_hashes, to_frame
from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.metrics import auc_difference
from risk_pipeline.evaluation.results import Evidence, Judgement, Predictions, judge
from risk_pipeline.monitoring.reference import reference
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.registration import digest, register
from risk_pipeline.training.report import Report, report
from risk_pipeline.training.report_hooks import recipe_sections
from risk_pipeline.training.sampling import as_sample
from risk_pipeline.training.split import split
from risk_pipeline.workflow.sections.scores import Reasons

NO_REASONS = Reasons(count=0)
TRAINING_ROWS_SCORED = 30_000
CLEARLY_WORSE = 0.005  # in AUC, and beyond chance too


@dataclass(frozen=True)
class Evaluated:
    version: versions.Version
    judgement: Judgement
    report: Report
    rejected: str | None


def evaluate(snapshot: Snapshot) -> Evaluated:
    workflow, fitting = snapshot.workflow, training(snapshot)
    train, (test, _) = fitting.sample, as_sample(snapshot, split(snapshot).test, fitting.typing)
    bundle = fitting.bundle(workflow.model)
    some = np.sort(np.random.default_rng(workflow.seed).permutation(len(train))[:TRAINING_ROWS_SCORED])
    scores = bundle.score_typed(test.X, NO_REASONS)
    previous = _previous(snapshot, bundle)
    evidence = Evidence(
        workflow.model_copy(update={"protected": snapshot.layout.protected}),
        train,
        test,
        _predictions(fitting, test, bundle, scores),
        bundle.model.columns,
        scores,
        bundle.score_typed(train.X.iloc[some].reset_index(drop=True), NO_REASONS),
        some,
        _returning(snapshot, train, test),
    )
    rejected = None
    if previous:
        rows = split(snapshot).test.read(snapshot, None, snapshot.layout.context)
        before = previous.bundle.predict(to_frame(rows))
        fair = ~previous.trained_on(snapshot, partial(split(snapshot).test.read, snapshot, []))
        evidence.previous = before if fair.all() else None
        rejected = _clearly_worse(
            test.take(fair), scores["probability"].to_numpy()[fair], before[fair], previous.number
        )
    judgement = judge(evidence)
    notes: list[ReportBlock] = [Note(rejected, warning=True)] if rejected else []
    page = report(snapshot, judgement, notes, recipe_sections(snapshot, bundle, evidence))
    usual = reference(train, list(bundle.types.levels), test, scores["probability"].to_numpy())
    version = register(fitting, bundle, page, not rejected, usual)
    return Evaluated(version, judgement, page, None if version.record["passed"] else rejected)


def _predictions(fitting: Fitting, test: Sample, scoring: Bundle, scores: pd.DataFrame) -> dict[str, Predictions]:
    found = {}
    for name in fitting.workflow.models:
        own = scoring if name == fitting.workflow.model else fitting.bundle(name)
        rivals = {f"{name}: {each}": fitting.bundle(name, each) for each in fitting.fitted(name).rivals}
        for title, bundle in ({name: own} | rivals).items():
            scored = scores if bundle is scoring else bundle.score_typed(test.X, NO_REASONS)
            grade = scored["grade"].to_numpy() if "grade" in scored else None
            found[title] = Predictions(
                scored["probability"].to_numpy(), bundle.cutoff, None, grade, bundle.model.importances()
            )
        held_out = fitting.held_out(name)
        if not np.isnan(held_out).all():
            found[name] = replace(
                found[name], held_out=own.calibration.apply(held_out) if own.calibration else held_out
            )
    return found


def _returning(snapshot: Snapshot, train: Sample, test: Sample) -> np.ndarray | None:
    if train.time is None or test.client is None or train.context is None or test.context is None:
        return None
    key = next(iter(snapshot.workflow.entities.values()))
    rows = pa.Table.from_pandas(pd.concat([train.context[key], test.context[key]]), preserve_index=False)
    hashes = row_hashes(rows)
    return among(hashes[len(train) :], hashes[: len(train)]) & (test.client >= 0)


def _previous(snapshot: Snapshot, bundle: Bundle) -> versions.Version | None:
    """The version that this one would replace, if it can score today's features."""
    passed = [version for version in versions.versions(snapshot) if version.record["passed"]]
    same = digest(snapshot.workflow, bundle)
    others = [version for version in passed if version.record["digest"] != same and not version.record["refit_of"]]
    if snapshot.workflow.model_version:
        others = [
            version
            for version in versions.versions(snapshot)
            if version.number == snapshot.workflow.model_version and version.record["digest"] != same
        ]
    return others[-1] if others and not others[-1].misfit(snapshot) else None


def _clearly_worse(test: Sample, new: np.ndarray, old: np.ndarray, number: int) -> str | None:
    if not 0 < test.y.sum() < len(test):
        return None
    difference, _, high = auc_difference(test.y, new, old, test.weight)
    if high < 0 and difference < -CLEARLY_WORSE:
        return (
            f"This model's AUC is {-difference:.3f} under that of version {number} on the same {len(test):,} test "
            "rows, so it does not take over. To use it all the same, pin its number with `model_version`."
        )
    return None
