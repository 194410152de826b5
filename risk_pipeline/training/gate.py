"""The gate: whether a new model may replace the version that scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core import stored
from risk_pipeline.core.keys import among, key_hashes, to_frame
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import Estimate, Ranking, Z, standard_error
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.stored_columns import stored_fetch
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.split import split
from risk_pipeline.workflow.sections.scores import Reasons

WORDS = {"auc": "AUC", "average_precision": "average precision", "ks": "KS", "accuracy": "accuracy"}
# A fall must be this large to matter, and beyond chance too. Ten times as large, it needs no test.
TOLERANCE = {"auc": 0.005, "average_precision": 0.01, "ks": 0.01, "accuracy": 0.005}
LEAST_AUC = 0.52
ONE_IN_TEN = 1.28  # standard errors that a useless model passes by luck one time in ten


@dataclass(frozen=True)
class Gate:
    objections: list[str]  # whole sentences; any one holds the version back
    against: int | None = None  # the version that it was compared with
    rows: int = 0  # the test rows on which both could be judged
    measures: dict[str, dict[str, float]] = field(default_factory=dict)  # new, old, and the 95% interval of new - old
    suspects: list[str] = field(default_factory=list)  # likely leaks that the model reads


def gate(fitting: Fitting, bundle: Bundle, test: Sample, scores: pd.DataFrame) -> tuple[Gate, np.ndarray | None]:
    """The verdict on a model whose `scores` on the test rows are given.

    With it come the other version's probabilities, if it has learned from none of the test rows.
    """
    leaks = fitting.selection("leaks").verdicts
    suspects = [name for name in leaks.loc[leaks["likely_leak"], "column"] if name in bundle.types.levels]
    objections = _against_chance(test, scores["probability"].to_numpy())
    if not (rivals := _rivals(fitting, bundle)):
        return Gate(objections, suspects=suspects), None
    for name in (name for name in suspects if name not in rivals[0].bundle.types.levels):
        objections.append(f"It leans on '{name}', which predicts so well alone that it is likely a leak.")
    why = "it learned from the test rows"
    for rival in rivals:
        try:
            before, fair = _on_test_rows(fitting, rival)
        except UserError as error:
            why = str(error).rstrip(".")
            continue
        if 0 < test.y[fair].sum() < fair.sum() and (rival is rivals[-1] or fair.mean() >= 0.2):
            measures = _compared(fitting.workflow.promotion.measures, test.take(fair), scores[fair], before[fair])
            if not measures:
                why = "`promotion.measures` has only accuracy, which needs grades from both"
                break
            objections += [
                f"Its {WORDS[name]} is {each['new']:.3f}, where version {rival.number} has {each['old']:.3f} on the "
                f"same {fair.sum():,} test rows."
                for name, each in measures.items()
                if each["old"] - each["new"] > TOLERANCE[name] * (1 if each["high"] < 0 else 10)
            ]
            previous = before["probability"].to_numpy() if fair.all() and "held_out" not in before else None
            return Gate(objections, rival.number, int(fair.sum()), measures, suspects), previous
    objections.append(f"It could not be compared with version {rivals[0].number}: {why}.")
    return Gate(objections, suspects=suspects), None


def is_same(version: versions.Version, fitting: Fitting, bundle: Bundle) -> bool:
    """Whether the version holds this very model, under today's definitions."""
    try:
        return version.view(fitting.snapshot) is fitting.snapshot and stored.dumps(version.bundle) == stored.dumps(
            bundle
        )
    except UserError:
        return False


def with_parent(fitting: Fitting, version: versions.Version | None) -> list[versions.Version]:
    """The version and, if it is a refit, the tested one that it was made from."""
    numbers = (version.number, version.record["refit_of"]) if version else ()
    return [each for each in reversed(versions.versions(fitting.snapshot)) if each.number in numbers]


def _rivals(fitting: Fitting, bundle: Bundle) -> list[versions.Version]:
    """The version that scores. A refit may have learned from the test rows, so its parent stands by."""
    found = with_parent(fitting, versions.incumbent(fitting.snapshot))
    if same := next((each for each in found if is_same(each, fitting, bundle)), None):
        # The model is not new, so the comparison that let it in is repeated.
        against = same.record.get("gate", {}).get("against")
        return [each for each in versions.versions(fitting.snapshot) if each.number == against]
    return found


def _against_chance(test: Sample, probability: np.ndarray) -> list[str]:
    auc, bad = Ranking(test.y, probability, test.weight).auc, int(test.y.sum())
    error = math.sqrt((len(test) + 1) / (12 * bad * (len(test) - bad)))
    if auc >= max(LEAST_AUC, 0.5 + ONE_IN_TEN * error):
        return []
    return [f"Its AUC of {auc:.3f}, on {len(test):,} test rows of which {bad:,} are bad, is no better than chance."]


def _on_test_rows(fitting: Fitting, version: versions.Version) -> tuple[pd.DataFrame, np.ndarray]:
    """The version's scores under its own definitions, and which of them come from a fit that did not see the row."""
    snapshot, test = fitting.snapshot, split(fitting.snapshot).test
    view = version.view(snapshot)
    id, identity = view.workflow.id_columns, version.identity(view)
    names = list(dict.fromkeys([*id, *identity, *version.bundle.reads]))
    if view is snapshot:
        rows = test.read(snapshot, names, [])
    else:
        parts = {index: stored_fetch(snapshot, snapshot.months[index])(view, names) for index in np.unique(test.month)}
        rows = pa.concat_tables(part.take(test.position[test.month == index]) for index, part in parts.items())
    has_row = np.any([rows[name].is_valid().to_numpy() for name in id], axis=0)
    scores = version.bundle.score(to_frame(rows.select(names)), Reasons(count=0))
    is_unseen = ~version.trained_on(view, rows.select)
    if not snapshot.workflow.time and (version.folder / "held_out.zip").exists():
        # Other rows or columns draw another random test, most of which the version has learned from.
        (ids, probability, _), ours = version.load("held_out"), key_hashes(rows.select(identity))
        held_out = among(ours, ids)
        scores = scores.filter(["probability", "grade"]).mask(pd.Series(held_out), axis="index")
        scores = scores.assign(held_out=True) if held_out.any() else scores
        scores.loc[held_out, "probability"] = probability[ids.searchsorted(ours[held_out])]
        is_unseen |= held_out
    return scores, has_row & is_unseen


def _compared(names: Sequence[str], test: Sample, new: pd.DataFrame, old: pd.DataFrame) -> dict[str, dict[str, float]]:
    ours, theirs = (Ranking(test.y, each["probability"].to_numpy(), test.weight) for each in (new, old))
    found = {}
    for name in names:
        if name != "accuracy":
            values, lead = (getattr(ours, name), getattr(theirs, name)), ours.lead_over(theirs, name)
        elif test.grade is not None and "grade" in new and "grade" in old and old["grade"].notna().any():
            truth, weight = np.array(test.grades)[test.grade], test.weight * old["grade"].notna().to_numpy()
            weight = weight / weight.sum()
            hits = [(each["grade"].astype(str).to_numpy() == truth).astype(float) for each in (new, old)]
            values = (weight @ hits[0], weight @ hits[1])
            gain = values[0] - values[1]
            spread = Z * standard_error((hits[0] - hits[1] - gain) * weight)
            lead = Estimate(gain, gain - spread, gain + spread)
        else:
            continue
        found[name] = dict(zip(("new", "old", "low", "high"), map(float, (*values, *lead[1:])), strict=True))
    return found
