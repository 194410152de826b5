"""Back-testing today's policy on a version's test rows, and writing the result into its report."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.scale import Scale, logit
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.decisions import key_lists
from risk_pipeline.decisions.policy import DECISIONS, Limits, Policy, Threshold
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.decided import Decided, RuleHits
from risk_pipeline.evaluation.evidence import Finding
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.results import policy_findings
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.reports.page import Sections, warnings_in
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.deciding import policy, policy_columns
from risk_pipeline.scoring.score_months import client_key
from risk_pipeline.scoring.stored_columns import Fetch, stored_fetch
from risk_pipeline.store.folder import signature
from risk_pipeline.training.report_hooks import leading_sections
from risk_pipeline.training.report_status import amend_report, metrics_of
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.scored_rows import stored_rows, with_unlabelled
from risk_pipeline.training.split import split
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.scores import Reasons

# The keys of metrics.json that a back-test writes.
OF_POLICY = ("strategy", "rules", "cost", "approvals", "previous", "existing_score", "review_queue", "protected")


def policy_titles(workflow: Workflow) -> list[str]:
    """The sections of the report that follow the policy."""
    is_wanted = "Review queue" in leading_sections(workflow) or "daily_reviews" in workflow.evaluation.model_fields_set
    has_queue = bool(is_wanted and workflow.time and workflow.amount)
    return ["Decisions", *["Review queue"] * has_queue, *["Protected groups"] * bool(workflow.protected)]


def follow_policy(snapshot: Snapshot, version: versions.Version) -> Sections | None:
    """Back-test again if the policy has changed since the version's report was written. Nothing is trained."""
    metrics = metrics_of(version)
    if "test_rows" not in metrics or metrics.get("policy", {}).get("key") == _key(snapshot):
        return None
    tested = versions.numbered(snapshot, version.record["refit_of"] or version.number, "refit_of")
    view = tested.view(snapshot)
    rows, known = _test_rows(view, tested, metrics["test_rows"])
    if not known.any():
        note = Note(
            "The policy has changed, and the test rows are no longer stored. Train again to back-test it.", True
        )
        return _written(snapshot, version, {"Decisions": Finding([note])})[0]
    return back_tested(view, version, rows, known, scores_of(view, tested, rows), tested)[0]


def back_tested(
    view: Snapshot,
    version: versions.Version,
    rows: RowSet,
    known: np.ndarray,
    scores: pd.DataFrame,
    tested: versions.Version,
    previous: np.ndarray | None = None,
) -> tuple[Sections, dict[str, Any]]:
    """Write the back-test into the version's report, and return its sections and the version's metrics.

    `scores` are those that `tested` gives the rows, of which the mask `known` have a label.
    """
    workflow, rules = view.workflow.model_copy(update={"protected": view.layout.protected}), policy(view, tested)
    probability, score = scores["probability"].to_numpy(), scores["score"].to_numpy(np.float64)
    facts = (
        _of_rows(view, rows, lambda fetch: policy_columns(view, rules.reads, fetch)) if rules.reads else pa.table({})
    )
    existing = workflow.evaluation.existing_score
    names = [
        *workflow.protected,
        *client_key(view),
        *filter(None, [workflow.amount, existing.column if existing else None]),
    ]
    context = rows.read(view, [], list(dict.fromkeys([*workflow.id_columns, *names])))
    hits = rules.hits(facts, probability, score)
    decided = Decided(
        workflow,
        np.where(known, rows.y, np.nan),
        rows.weight,
        probability,
        score,
        to_frame(context),
        rules.by_limits(facts, probability, score),
        " ".join(_in_words(rules, workflow, tested.bundle.scale)),
        _first_limit(rules, tested.bundle.scale),
        [RuleHits(rule.name, DECISIONS.index(rule.then), hits[rule.name]) for rule in rules.rules],
        None if rows.time is None else view.clock.local(rows.time),
        key_codes(context.select(client_key(view))) if workflow.entities else None,
        _previous(view, tested, rows) if previous is None else previous,
    )
    return _written(view, version, policy_findings(decided, policy_titles(workflow)))


def _written(
    snapshot: Snapshot, version: versions.Version, findings: dict[str, Finding]
) -> tuple[Sections, dict[str, Any]]:
    old = metrics_of(version)
    sections = {title: finding.blocks or [Note("There is nothing to show.")] for title, finding in findings.items()}
    metrics = {key: value for key, value in old.items() if key not in OF_POLICY}
    for finding in findings.values():
        metrics |= plain(finding.metrics)
    lasting = [text for text in old["warnings"] if text not in old.get("policy", {}).get("warnings", [])]
    own = warnings_in(sections)
    metrics |= {"warnings": list(dict.fromkeys(lasting + own)), "policy": {"key": _key(snapshot), "warnings": own}}
    amend_report(snapshot, version, metrics, sections)
    return sections, metrics


def _key(snapshot: Snapshot) -> str:
    lists = snapshot.workflow.decisions.lists.items()
    tables = [key_lists.as_input(name, settings, snapshot.inputs[MAIN]) for name, settings in lists]
    contents = [piece.fingerprint for table in tables for piece in table.pieces(snapshot.project)]
    return signature(snapshot.workflow.settings("decisions", "evaluation"), contents)


def _test_rows(view: Snapshot, version: versions.Version, test: dict[str, Any]) -> tuple[RowSet, np.ndarray]:
    """The stored rows that the version was tested on, with the unlabelled ones that belong with them."""
    if not view.workflow.learns_from_rows:
        return with_unlabelled(view, split(view).test)
    if "first" in test:
        rows, unlabelled = stored_rows(view, np.datetime64(test["first"]), np.datetime64(test["last"]))
        return rows, ~unlabelled
    rows, unlabelled = stored_rows(view, None)
    seen = version.trained_on(view, lambda columns: rows.read(view, [], columns))
    return with_unlabelled(view, rows.take(~unlabelled & ~seen), test["share"])


def _of_rows(snapshot: Snapshot, rows: RowSet, read: Callable[[Fetch], pa.Table]) -> pa.Table:
    parts = {index: read(stored_fetch(snapshot, snapshot.months[index])) for index in np.unique(rows.month)}
    return pa.concat_tables(part.take(rows.position[rows.month == index]) for index, part in parts.items())


def scores_of(snapshot: Snapshot, version: versions.Version, rows: RowSet) -> pd.DataFrame:
    """Any version's scores for some of the snapshot's rows, under its own definitions."""
    view = version.view(snapshot)
    features = _of_rows(snapshot, rows, lambda fetch: fetch(view, [*view.workflow.id_columns, *version.bundle.reads]))
    return version.bundle.score(to_frame(features), Reasons(count=0))


def _previous(view: Snapshot, version: versions.Version, rows: RowSet) -> np.ndarray | None:
    """The probabilities of the version that the gate compared with, if it was fair on every test row."""
    gate = metrics_of(version).get("gate", {})
    if not gate.get("on_all_rows"):
        return None
    try:
        return scores_of(view, versions.numbered(view, gate["against"], "gate"), rows)["probability"].to_numpy()
    except UserError:  # the inputs are no longer read its way, and the back-test does without swap sets
        return None


def _both_units(threshold: Threshold, scale: Scale) -> tuple[float, float]:
    """As a probability, and as the first whole score that it takes."""
    if threshold.of == "score":
        return float(scale.probability(np.array(threshold.value))), threshold.value
    points = round(float(scale.points(logit(np.array(threshold.value)))), 6)
    return threshold.value, math.floor(points) if scale.higher_is == "safer" else math.ceil(points)


def _first_limit(rules: Policy, scale: Scale) -> tuple[float, float]:
    [*segments, limits] = rules.limits
    found = [_both_units(each, scale) for each in (limits.review, limits.decline) if each]
    return (np.nan, np.nan) if segments else min(found)


def _in_words(rules: Policy, workflow: Workflow, scale: Scale) -> Iterator[str]:
    def actions(limits: Limits) -> str:
        side = "or less" if scale.higher_is == "safer" else "or more"
        pairs = {"go to review": limits.review, "are declined": limits.decline}
        found = {action: _both_units(threshold, scale) for action, threshold in pairs.items() if threshold}
        shown = {a: (np.format_float_positional(p, 3, fractional=False, trim="-"), s) for a, (p, s) in found.items()}
        return ", and ".join(f"{a} from a probability of {p} (a score of {s:g} {side})" for a, (p, s) in shown.items())

    [*segments, general] = rules.limits
    yield from ["The first rule that holds decides a row, and the limits decide the rest."] * bool(rules.rules)
    yield from (f"Rows with `{segment.when}` {actions(segment)}." for segment in segments)
    yield f"{'Other rows' if segments else 'Rows'} {actions(general)}."
    if not (workflow.decisions.review or workflow.decisions.decline):
        aim = "the lowest cost" if workflow.evaluation.costs else "the best F1, as no costs are set"
        yield f"That cut-off was chosen on training rows, for {aim}. `decisions` sets your own."
