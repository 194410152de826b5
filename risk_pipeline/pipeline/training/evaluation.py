"""The `evaluation` stage: judge every model on the test rows, and register the scoring one as a version."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.exhibits import Exhibit, Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.judge import Evidence, Judgement, Predictions, judge
from risk_pipeline.evaluation.metrics import auc_difference
from risk_pipeline.evaluation.reference import reference
from risk_pipeline.models.bundle import Bundle
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.training.fitting import Fitting, training
from risk_pipeline.pipeline.training.registration import digest, register
from risk_pipeline.pipeline.training.report import Report, report
from risk_pipeline.pipeline.training.samples import as_sample
from risk_pipeline.pipeline.training.split import split
from risk_pipeline.tables.keys import among, row_hashes, to_frame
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


def evaluate(session: Session) -> Evaluated:
    workflow, fitting = session.workflow, training(session)
    train, (test, _) = fitting.sample, as_sample(session, split(session).test, fitting.typing)
    bundle = fitting.bundle(workflow.model)
    some = np.sort(np.random.default_rng(workflow.seed).permutation(len(train))[:TRAINING_ROWS_SCORED])
    scores = bundle.score_typed(test.X, NO_REASONS)
    previous = _previous(session, bundle)
    evidence = Evidence(
        workflow.model_copy(update={"protected": session.layout.protected}),
        train,
        test,
        _predictions(fitting, test, bundle, scores),
        bundle.model.columns,
        scores,
        bundle.score_typed(train.X.iloc[some].reset_index(drop=True), NO_REASONS),
        some,
        _returning(session, train, test),
    )
    rejected = None
    if previous:
        rows = split(session).test.read(session, None, session.layout.context)
        before = previous.bundle.predict(to_frame(rows))
        fair = ~previous.trained_on(session, partial(split(session).test.read, session, []))
        evidence.previous = before if fair.all() else None
        rejected = _clearly_worse(
            test.take(fair), scores["probability"].to_numpy()[fair], before[fair], previous.number
        )
    judgement = judge(evidence)
    notes: list[Exhibit] = [Note(rejected, warning=True)] if rejected else []
    page = report(session, judgement, notes)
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


def _returning(session: Session, train: Sample, test: Sample) -> np.ndarray | None:
    if train.time is None or test.client is None or train.context is None or test.context is None:
        return None
    key = next(iter(session.workflow.entities.values()))
    rows = pa.Table.from_pandas(pd.concat([train.context[key], test.context[key]]), preserve_index=False)
    hashes = row_hashes(rows)
    return among(hashes[len(train) :], hashes[: len(train)]) & (test.client >= 0)


def _previous(session: Session, bundle: Bundle) -> versions.Version | None:
    """The version that this one would replace, if it can score today's features."""
    passed = [version for version in versions.versions(session) if version.record["passed"]]
    same = digest(session.workflow, bundle)
    others = [version for version in passed if version.record["digest"] != same and not version.record["refit_of"]]
    if session.workflow.model_version:
        others = [
            version
            for version in versions.versions(session)
            if version.number == session.workflow.model_version and version.record["digest"] != same
        ]
    return others[-1] if others and not others[-1].misfit(session) else None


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
