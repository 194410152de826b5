"""Lists as files: a workbook for people, in the page's language, and CSV under the store's column names."""

from typing import Any, Literal

import pandas as pd
from fastapi import APIRouter, Request, Response

from risk_pipeline.core.keys import to_frame
from risk_pipeline.publishing.files import csv_bytes, xlsx_bytes
from risk_pipeline.recipes.supply_chain.answering import answer
from risk_pipeline.recipes.supply_chain.answers import Assessment
from risk_pipeline.recipes.supply_chain.indicators import Language
from risk_pipeline.recipes.supply_chain.officer_view import Found, OfficerView
from risk_pipeline.recipes.supply_chain.page.rendering import MOST_EXPORTED, WORDS, reasons_of, said
from risk_pipeline.recipes.supply_chain.page.requests import (
    CurrentView,
    Filtered,
    Kind,
    PlanDay,
    language_of,
    question_of,
)
from risk_pipeline.recipes.supply_chain.questions import proposal, understood

router = APIRouter(include_in_schema=False)
Format = Literal["csv", "xlsx"]
TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


@router.get("/assess.{format}")
def assessment(request: Request, format: Format, view: CurrentView) -> Response:
    question, language = question_of(request, view), language_of(request)
    lines = _chains(answer(view, proposal(view, question, understood(view, question)), language))
    if format == "xlsx":
        return _workbook("assessment", view, lines, language)
    for line in lines:
        reasons = [line.pop(name) for name in list(line) if name.startswith("reason_")]
        line |= {"reasons": " | ".join(reasons), "not_assessed": ", ".join(line.pop("not_assessed"))}
    return _file("assessment", format, csv_bytes(pd.DataFrame(lines)))


def _chains(result: Assessment) -> list[dict[str, Any]]:
    firms = {(firm.role, firm.id): firm for firm in result.firms}
    lines = []
    for chain in result.chains:
        own = {role: firms[role, id] for role, id in chain.firms.items() if id is not None}
        line: dict[str, Any] = chain.firms | {f"{role}_name": firm.name for role, firm in own.items()}
        line |= {f"{role}_listed": firm.listed for role, firm in own.items()} | {"commodity": result.commodity}
        line |= chain.model_dump(include={"score", "probability", "level", "high_risk", "listed", "not_assessed"})
        line |= {f"{part}_points": points for part, points in chain.points.items()}
        lines.append(line | {f"reason_{rank}": each.sentence for rank, each in enumerate(chain.reasons, 1)})
    return lines


@router.get("/plan.{format}")
def plan(request: Request, format: Format, view: CurrentView, day: PlanDay) -> Response:
    return _ranked(f"plan-{day}", format, view, view.planned(day), language_of(request))


@router.get("/{kind}.{format}")
def ranking(request: Request, kind: Kind, format: Format, view: CurrentView, wanted: Filtered) -> Response:
    return _ranked(kind, format, view, view.find(kind, wanted), language_of(request))


def _ranked(name: str, format: Format, view: OfficerView, found: Found, language: Language) -> Response:
    if format == "xlsx":
        return _workbook(name, view, view.lines(found, 0, MOST_EXPORTED), language)
    return _file(name, format, csv_bytes(to_frame(found.rows(0, MOST_EXPORTED))))


def _workbook(name: str, view: OfficerView, lines: list[dict[str, Any]], language: Language) -> Response:
    """Ids and codes are cells of text, so a spreadsheet keeps their zeros and all their digits."""

    def word(value: Any) -> str:
        if isinstance(value, list):
            return said(language, "comma").join(map(word, value))
        return said(language, {True: "yes", False: "no"}.get(value, value))

    headers = {column: view.wording(language).name(column) for column in view.workflow.id}
    headers["pick"] = said(language, "column_pick")
    for role in view.roles:
        headers |= {role: said(language, role), f"{role}_name": said(language, "name_of", role=said(language, role))}
    headers |= {key.removeprefix("column_"): said(language, key) for key in WORDS if key.startswith("column_")}
    headers |= {
        f"{part}_points": said(language, "points_of", part=said(language, part))
        for part in ("firm", "commodity", "trade")
    }
    hidden = {"probability"} if view.workflow.supply_chain.firm_list and name != "firms" else set()
    worded = dict.fromkeys(("pick", "role", "level", "listed", "decision", "not_assessed"), word)
    changes: dict[str, Any] = worded | dict.fromkeys(view.workflow.id, str)
    changes |= {"seized": lambda value: word("seized" if value else "released"), "probability": lambda p: round(p, 4)}
    columns = {
        header: [None if (value := line[column]) is None else changes.get(column, lambda v: v)(value) for line in lines]
        for column, header in headers.items()
        if lines and column in lines[0].keys() - hidden
    }
    reasons = pd.DataFrame([dict(enumerate(reasons_of(view, line, language), 1)) for line in lines])
    reasons.columns = [said(language, "reason_number", rank=rank) for rank in reasons.columns]
    return _file(name, "xlsx", xlsx_bytes(pd.concat([pd.DataFrame(columns), reasons], axis="columns")))


def _file(name: str, format: Format, data: bytes) -> Response:
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
    return Response(data, media_type=TYPES[format], headers=saved_as)
