"""Gathering what every stage has to show into one report and one file of metrics."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Part, Selection
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.results import Judgement
from risk_pipeline.reports.page import Sections, Verdict, render, warnings_in
from risk_pipeline.reports.saved_blocks import to_json
from risk_pipeline.reports.text import for_page
from risk_pipeline.store.folder import as_record
from risk_pipeline.training.cost_studies import look_ahead_cost
from risk_pipeline.training.coverage import coverage
from risk_pipeline.training.fitting import training
from risk_pipeline.training.master_scale import model_blocks
from risk_pipeline.training.report_hooks import leading_sections
from risk_pipeline.training.validation import validated
from risk_pipeline.training.verdict import listed, verdict
from risk_pipeline.workflow.step import SelectionSettings


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    headline: list[tuple[str, str, str]]
    sections: dict[str, list[ReportBlock]]
    metrics: dict[str, Any]
    look_ahead: str | None
    folded: list[str]  # the sections that open with a click

    @property
    def warnings(self) -> list[str]:
        return warnings_in(self.sections)

    @property
    def verdict(self) -> Verdict:
        return verdict({"look_ahead": self.look_ahead, **self.metrics, "warnings": self.warnings})

    def files(self, version: int) -> dict[str, str]:
        """`report_status.restate` then adds whether the version scores."""
        subtitle = f"Version {version} · {self.subtitle}"
        metrics = {"model_version": version, "look_ahead": self.look_ahead, **self.metrics, "warnings": self.warnings}
        page = render(
            self.title, subtitle, self.headline, self.sections, [], self.look_ahead, self.verdict, self.folded
        )
        return {"report.html": page, "metrics.json": as_record(metrics), "sections.json": to_json(self.sections)}


def look_ahead(workspace: Workspace) -> str | None:
    """Why the test's figures would not hold in production."""
    workflow = workspace.workflow
    if workflow.history.whole_table:
        return "Features are computed over the whole table, so rows see their future. Production would score worse."
    if workflow.client_mean == "whole_table":
        return "`client_probability` is a mean over each client's later rows too. Production could not compute it."
    if workflow.label.known_after and not workflow.gap and _reads_labels(workspace):
        return "The split has no gap, so label history learned from labels that were not yet known when the test began."
    return None


def _reads_labels(workspace: Workspace) -> bool:
    snapshot = workspace if isinstance(workspace, Snapshot) else workspace.accepted()
    return any(origin.kind == "label_history" for origin in snapshot.layout.origins.values())


def selection_blocks(selection: Selection, settings: SelectionSettings) -> list[ReportBlock]:
    verdicts = selection.verdicts.sort_values("kept", kind="stable")
    note = f"{len(selection.kept)} of {len(verdicts)} columns are kept."
    if selection.rows is not None:
        note += f" {np.count_nonzero(~selection.rows):,} rows leave training; they are still scored."
    peeks = [Note(f"The step `{settings.kind}` looked at later rows, without their labels.", warning=True)]
    dropped, tables = verdicts[~verdicts["kept"]].drop(columns="kept"), []
    if len(dropped) or selection.rows is not None:
        tables.append(Table(f"Dropped by {settings.kind}", for_page(dropped), note))
    if set(verdicts) != {"column", "kept", "reason"} and selection.kept:
        kept = verdicts[verdicts["kept"]].drop(columns="kept")
        kept = kept.drop(columns="reason") if (kept["reason"] == "passed").all() else kept
        tables.append(Table(f"Kept by {settings.kind}", for_page(kept), note, fold=True))
    return [*peeks * settings.sees_scoring_rows, *selection.blocks, *tables]


def report(snapshot: Snapshot, judgement: Judgement, added: dict[str, Part], figures: dict[str, Any]) -> Report:
    """`added` holds further sections by title, and `figures` further metrics."""
    workflow, fitting, data = snapshot.workflow, training(snapshot), coverage(snapshot)
    sections = dict(judgement.sections)
    metrics: dict[str, Any] = judgement.metrics | data.figures | {"column_sets": {}, "fits": {}, "validation": {}}
    for title, part in added.items():
        sections[title] = [*sections.get(title, []), *part.blocks]
        metrics |= part.figures
    for scheme in workflow.validation.schemes:
        part = validated(snapshot, scheme)
        sections.setdefault("Validation", []).extend(part.blocks)
        metrics["validation"][scheme] = part.figures
    leading = leading_sections(workflow)
    if workflow.history.whole_table:
        part, leading = look_ahead_cost(snapshot), ["What survives in production", *leading]
        sections[leading[0]], metrics["look_ahead_cost"] = part.blocks, part.figures
    for name in dict.fromkeys([workflow.model, *workflow.models]):
        fitted, parts = fitting.fitted(name), {part: fitting.part(name, part) for part in workflow.models[name].parts()}
        sections[f"Model: {name}"] = model_blocks(snapshot, name)
        sections[f"Steps of {name}"] = [block for part in parts.values() for block in part.blocks]
        metrics["fits"][name] = fitted.figures | {each: part.figures for each, part in parts.items() if part.figures}
    steps = {name: fitting.selection(name) for name in workflow.selection}
    counts = [(name, len(step.verdicts), len(step.kept)) for name, step in steps.items()]
    sections["Column sets"] = [Table("Steps", pd.DataFrame(counts, columns=["step", "columns in", "kept"]))]
    if workflow.history.search:
        sections["Column sets"] += fitting.searched().blocks
        metrics["searched_features"] = fitting.searched().kept
    for name, selection in steps.items():
        sections["Column sets"] += selection_blocks(selection, workflow.selection[name])
        metrics["column_sets"][name] = selection.kept
    sections["Data"] = data.blocks
    details = [*(f"{kind} {name}" for name in workflow.models for kind in ("Model:", "Steps of")), "Column sets"]
    folded = [title for title in details if title not in (*leading, f"Model: {workflow.model}")]
    metrics |= figures | {"about": _about(snapshot, metrics)}
    subtitle = f"tested on {metrics['about']['date']} · {workflow.recipe} recipe · model {workflow.model}"
    ordered = _in_order(sections, leading, folded)
    return Report(snapshot.name, subtitle, judgement.headline, ordered, plain(metrics), look_ahead(snapshot), folded)


def _in_order(sections: Sections, leading: list[str], folded: list[str]) -> Sections:
    """The leading sections first and the folded ones last. A leading table leaves its section for one of its own."""
    sections = dict(sections)
    for title in (title for title in leading if title not in sections):
        for name, blocks in sections.items():
            if found := [block for block in blocks if isinstance(block, Table) and block.title == title]:
                sections[name] = [block for block in blocks if block is not found[0]]
                sections[title] = [replace(found[0], fold=False)]
                break
    titles = dict.fromkeys([*leading, *(title for title in sections if title not in folded), *folded])
    return {title: sections[title] for title in titles if sections.get(title)}


def _input_in_words(table: Any) -> str:
    rows, pieces = sum(piece.rows for piece in table.pieces), table.pieces
    name = pieces[0].name if len(pieces) == 1 else table.name
    return f"'{name}' ({rows:,} rows{f' in {len(pieces)} parts' * (len(pieces) > 1)})"


def _about(snapshot: Snapshot, metrics: dict[str, Any]) -> dict[str, Any]:
    """The facts that a verdict rests on, in sentences."""
    workflow, rows = snapshot.workflow, metrics["input_rows"]
    inputs = [_input_in_words(table) for table in snapshot.manifest.tables.values()]
    train, test = (
        f"{side['rows']:,} rows ({side['bad']:,} bad)"
        + (f" from {side['first day']} to {side['last day']}" if "first day" in side else "")
        for side in (metrics["split"]["train"], metrics["split"]["test"])
    )
    drawn = "" if workflow.time else ", drawn at random, since the workflow has no time"
    left_out = [
        workflow.ignore and f"The model may not see {listed(workflow.ignore)}.",
        workflow.protected and f"It sees nothing made from the protected {listed(workflow.protected)}.",
        *(f"{count:,} rows were set aside: {why}." for why, count in rows["set_aside"].items()),
        *(f"Rows with `{condition}` are scored, but not learned from." for condition in workflow.exclusions.values()),
    ]
    return {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "data": [
            f"The inputs are {', '.join(dict.fromkeys(inputs))}.",
            f"It learned from {train}, and was tested on {test}{drawn}.",
        ],
        "is_anchored": bool(workflow.master_scale and workflow.master_scale.long_run_rate),
        "bad": workflow.label.definition,
        "left_out": [text for text in left_out if text] or ["Nothing: the workflow ignores no column and no row."],
    }
