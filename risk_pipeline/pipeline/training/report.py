"""Gathering what every stage has to show into one report and one file of metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.exhibits import Exhibit, Note, Table
from risk_pipeline.core.outcomes import Fitted, Part, Selection
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.judge import Judgement
from risk_pipeline.pipeline.node import Node, Result
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import as_record
from risk_pipeline.pipeline.training.coverage import coverage
from risk_pipeline.pipeline.training.fitting import training
from risk_pipeline.pipeline.training.trials import look_ahead_cost
from risk_pipeline.pipeline.training.validation import validated
from risk_pipeline.reports.page import render
from risk_pipeline.reports.text import for_page
from risk_pipeline.workflow.step import SelectionSettings


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    headline: list[tuple[str, str, str]]
    sections: dict[str, list[Exhibit]]
    metrics: dict[str, Any]
    look_ahead: str | None

    @property
    def warnings(self) -> list[str]:
        exhibits = (exhibit for section in self.sections.values() for exhibit in section)
        return list(dict.fromkeys(each.text for each in exhibits if isinstance(each, Note) and each.warning))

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


def look_ahead(session: Session) -> str | None:
    """Why the test's figures would not hold in production."""
    workflow = session.workflow
    if workflow.history.whole_table:
        return "Features are computed over the whole table, so rows see their future. Production would score worse."
    if workflow.label.known_after and not workflow.gap:
        return "The split has no gap, so the model learned from labels that were not yet known when the test began."
    return None


def selection_exhibits(selection: Selection, settings: SelectionSettings) -> list[Exhibit]:
    verdicts = selection.verdicts.sort_values("kept", kind="stable")
    note = f"{len(selection.kept)} of {len(verdicts)} columns are kept."
    if selection.rows is not None:
        note += f" {np.count_nonzero(~selection.rows):,} rows leave training; they are still scored."
    peeks = [Note(f"The step `{settings.kind}` looked at later rows, without their labels.", warning=True)]
    says_nothing = verdicts["kept"].all() and set(verdicts) == {"column", "kept", "reason"} and selection.rows is None
    table = [] if says_nothing else [Table(f"Verdicts of {settings.kind}", for_page(verdicts), note)]
    return [*peeks * settings.sees_scoring_rows, *selection.exhibits, *table]


def write_study(session: Session, node: Node, result: Result) -> None:
    page = render(
        f"{session.name}: {node.name}",
        node.description,
        [],
        {"Results": result.exhibits},
        [],
        look_ahead(session),
    )
    result.path = session.store / "studies" / f"{node.name}.html"
    session.store.write(result.path, page)


def report(session: Session, judgement: Judgement, notes: list[Exhibit]) -> Report:
    workflow, fitting, data = session.workflow, training(session), coverage(session)
    sections = dict(judgement.sections)
    metrics: dict[str, Any] = judgement.metrics | data.figures | {"column_sets": {}, "fits": {}, "validation": {}}
    for scheme in workflow.validation.schemes:
        part = validated(session, scheme)
        sections.setdefault("Validation", []).extend(part.exhibits)
        metrics["validation"][scheme] = part.figures
    if workflow.history.whole_table:
        part = look_ahead_cost(session)
        sections = {"What survives in production": part.exhibits} | sections
        metrics["look_ahead_cost"] = part.figures
    for name in dict.fromkeys([workflow.model, *workflow.models]):
        parts = {part: fitting.part(name, part) for part in workflow.models[name].parts()}
        outcomes: list[Fitted | Part] = [fitting.fitted(name), *parts.values()]
        sections[f"Model: {name}"] = [exhibit for outcome in outcomes for exhibit in outcome.exhibits]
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
        sections["Column sets"] += selection_exhibits(selection, workflow.selection[name])
        metrics["column_sets"][name] = selection.kept
    sections["Data"] = [*notes, *data.exhibits]
    subtitle = f"{workflow.recipe} recipe · model {workflow.model} · {data.state}"
    return Report(
        session.name,
        subtitle,
        judgement.headline,
        {k: v for k, v in sections.items() if v},
        plain(metrics),
        look_ahead(session),
    )
