"""Gathering what every stage has to show into one report and one file of metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Part, Selection
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.results import Judgement
from risk_pipeline.reports.page import render
from risk_pipeline.reports.text import for_page
from risk_pipeline.store.folder import as_record
from risk_pipeline.training.cost_studies import look_ahead_cost
from risk_pipeline.training.coverage import coverage
from risk_pipeline.training.fitting import training
from risk_pipeline.training.validation import validated
from risk_pipeline.workflow.step import SelectionSettings


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    headline: list[tuple[str, str, str]]
    sections: dict[str, list[ReportBlock]]
    metrics: dict[str, Any]
    look_ahead: str | None

    @property
    def warnings(self) -> list[str]:
        blocks = (block for section in self.sections.values() for block in section)
        return list(dict.fromkeys(each.text for each in blocks if isinstance(each, Note) and each.warning))

    def files(self, version: int) -> dict[str, str]:
        subtitle = f"Version {version} · {self.subtitle}"
        metrics = {
            "model_version": version,
            "look_ahead": self.look_ahead,
            **self.metrics,
            "warnings": self.warnings,
        }
        return {
            "report.html": render(self.title, subtitle, self.headline, self.sections, self.warnings, self.look_ahead),
            "metrics.json": as_record(metrics),
        }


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
    says_nothing = verdicts["kept"].all() and set(verdicts) == {"column", "kept", "reason"} and selection.rows is None
    table = [] if says_nothing else [Table(f"Verdicts of {settings.kind}", for_page(verdicts), note)]
    return [*peeks * settings.sees_scoring_rows, *selection.blocks, *table]


def report(snapshot: Snapshot, judgement: Judgement, notes: list[ReportBlock], added: dict[str, Part]) -> Report:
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
    if workflow.history.whole_table:
        part = look_ahead_cost(snapshot)
        sections = {"What survives in production": part.blocks} | sections
        metrics["look_ahead_cost"] = part.figures
    for name in dict.fromkeys([workflow.model, *workflow.models]):
        parts = {part: fitting.part(name, part) for part in workflow.models[name].parts()}
        outcomes: list[Fitted | Part] = [fitting.fitted(name), *parts.values()]
        sections[f"Model: {name}"] = [block for outcome in outcomes for block in outcome.blocks]
        metrics["fits"][name] = fitting.fitted(name).figures | {
            each: part.figures for each, part in parts.items() if part.figures
        }
    steps = {name: fitting.selection(name) for name in workflow.selection}
    counts = pd.DataFrame(
        [(name, len(step.verdicts), len(step.kept)) for name, step in steps.items()],
        columns=["step", "columns in", "kept"],
    )
    sections["Column sets"] = [Table("Steps", counts)]
    for name, selection in steps.items():
        sections["Column sets"] += selection_blocks(selection, workflow.selection[name])
        metrics["column_sets"][name] = selection.kept
    sections["Data"] = [*notes, *data.blocks]
    subtitle = f"{workflow.recipe} recipe · model {workflow.model} · {data.state}"
    return Report(
        snapshot.name,
        subtitle,
        judgement.headline,
        {k: v for k, v in sections.items() if v},
        plain(metrics),
        look_ahead(snapshot),
    )
