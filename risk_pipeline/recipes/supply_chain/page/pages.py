"""The pages. They hold no script: every state is an address that can be kept or sent on."""

import math
import re
from datetime import datetime
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from risk_pipeline.core.keys import to_frame
from risk_pipeline.errors import UserError
from risk_pipeline.names import TIME
from risk_pipeline.publishing.files import csv_bytes
from risk_pipeline.recipes.supply_chain.answers import Assessment
from risk_pipeline.recipes.supply_chain.assessment import assess
from risk_pipeline.recipes.supply_chain.officer_view import Filter, OfficerView
from risk_pipeline.recipes.supply_chain.page import json_api
from risk_pipeline.recipes.supply_chain.page.rendering import address, render
from risk_pipeline.recipes.supply_chain.page.requests import CurrentView, Filtered, Kind, Page, language_of
from risk_pipeline.recipes.supply_chain.pasted import tidied
from risk_pipeline.recipes.supply_chain.questions import Question, Refusal
from risk_pipeline.recipes.supply_chain.section import Role

router = APIRouter(include_in_schema=False)
PAGE_ROWS, TOP_ROWS, RECENT_DAYS, MOST_EXPORTED = 25, 6, 30, 100_000
DETAIL = "d."  # what the names of a form's detail fields begin with
YEAR_FIRST = r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?"


@router.get("/")
def today(request: Request, view: CurrentView) -> Response:
    high = view.levels[-max(len(view.levels) // 2, 1)]
    filters = {
        "declared": Filter(days=1),
        "high": Filter(days=1, level=high),
        "with_listed": Filter(days=1, listed=True),
    }
    counts = {name: len(view.find("declarations", wanted)) for name, wanted in filters.items()}
    counts["firms"] = len(view.find("firms", Filter(days=RECENT_DAYS, level=high)))
    top = {
        kind: view.find(kind, Filter(days=days)).rows(0, TOP_ROWS).to_pylist()
        for kind, days in (("declarations", 1), ("firms", RECENT_DAYS), ("chains", RECENT_DAYS))
    }
    return render(request, "today", view, counts=counts, top=top, high=high, recent=RECENT_DAYS)


@router.get("/firm")
def firm(request: Request, role: Role, id: str, view: CurrentView) -> Response:
    record = json_api.firm(role, id, view)
    assessed = assess(view, Question({role: id}), in_full=True).answer(language_of(request))
    riskiest = view.find("declarations", Filter(role=role, firm=id)).rows(0, TOP_ROWS).to_pylist()
    return render(request, "firm", view, **record, now=assessed.firms[0], riskiest=riskiest)


def _question(request: Request, view: OfficerView) -> Question:
    """An empty field was not given, unless the officer says that the details are complete."""
    form = request.query_params
    details = {
        name.removeprefix(DETAIL): value
        for name, value in form.items()
        if name.startswith(DETAIL) and (value.strip() or form.get("complete"))
    }
    try:
        text = re.sub(YEAR_FIRST, lambda day: "{}-{:0>2}-{:0>2}".format(*day.groups()), tidied(form.get("date", "")))
        when = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal("no_date", "Write the date as 2024-03-31.") from None
    return Question({role: form.get(role, "") for role in view.roles}, form.get("commodity", ""), when, details)


@router.get("/assess")
def assessment(request: Request, view: CurrentView) -> Response:
    form, fields = request.query_params, view.details
    if "edit" in form or not form.keys() & view.roles.keys():
        return render(request, "assess", view, fields=fields)
    try:
        answer = assess(view, _question(request, view)).answer(language_of(request))
    except UserError as error:
        return render(request, "assess", view, 422, fields=fields, refusal=error)
    firms = {(firm.role, firm.id): (number, firm) for number, firm in enumerate(answer.firms, 1)}
    ranked = view.ranked([firm.id for firm in answer.firms])
    return render(request, "assess", view, fields=fields, answer=answer, firms=firms, ranked=ranked)


@router.get("/declaration")
def declaration(id: Annotated[list[str], Query()], view: CurrentView) -> Response:
    """The assessment of a stored declaration, which gives its stored score in detail."""
    if not (row := view.declared(id)):
        raise HTTPException(404)
    when = pd.Timestamp(row[TIME], tz="UTC").tz_convert(view.snapshot.clock.zone)
    date = when.date() if when == when.normalize() else when.isoformat(" ")
    keys = {**view.roles, "commodity": view.workflow.entities["commodity"][0]}
    fields = keys | {DETAIL + name: name for name in view.details}
    form = {field: "" if row[column] is None else row[column] for field, column in fields.items()}
    return RedirectResponse(address("/assess", form, date=date, complete=1) + "#answer")


@router.get("/assess.csv")
def assessment_file(request: Request, view: CurrentView) -> Response:
    return _download("assessment", _lines(assess(view, _question(request, view)).answer(language_of(request))))


def _lines(answer: Assessment) -> pd.DataFrame:
    names = {(firm.role, firm.id): firm.name for firm in answer.firms}
    lines: list[dict[str, Any]] = [
        chain.firms
        | {f"{role}_name": names.get((role, str(id))) for role, id in chain.firms.items()}
        | chain.model_dump(include={"score", "probability", "level", "high_risk", "listed"})
        | {f"{part}_points": points for part, points in chain.points.items()}
        | {
            "reasons": "; ".join(each.name for each in chain.reasons),
            "not_assessed": ", ".join(chain.not_assessed),
        }
        for chain in answer.chains
    ]
    return pd.DataFrame(lines)


@router.get("/{kind}.csv")
def ranking_file(kind: Kind, view: CurrentView, wanted: Filtered) -> Response:
    return _download(kind, to_frame(view.find(kind, wanted).rows(0, MOST_EXPORTED)))


@router.get("/{kind}")
def ranking(request: Request, kind: Kind, view: CurrentView, wanted: Filtered, page: Page = 1) -> Response:
    found = view.find(kind, wanted)
    pages = max(math.ceil(len(found) / PAGE_ROWS), 1)
    page = min(page, pages)
    rows = found.rows((page - 1) * PAGE_ROWS, PAGE_ROWS).to_pylist()
    shown = {"kind": kind, "found": found, "rows": rows, "page": page, "pages": pages, "wanted": wanted}
    return render(request, "ranking", view, **shown, most_exported=MOST_EXPORTED)


def _download(name: str, frame: pd.DataFrame) -> Response:
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(csv_bytes(frame), media_type="text/csv", headers=saved_as)
