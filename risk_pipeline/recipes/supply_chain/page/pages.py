"""The pages. They hold no script: every state is an address that can be kept or sent on."""

import math
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, unquote

import numpy as np
import pandas as pd
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from risk_pipeline.errors import UserError
from risk_pipeline.recipes.supply_chain.answering import answer
from risk_pipeline.recipes.supply_chain.inspection_plan import RANDOM
from risk_pipeline.recipes.supply_chain.officer_view import Filter
from risk_pipeline.recipes.supply_chain.page import json_api
from risk_pipeline.recipes.supply_chain.page.rendering import address, explained, render
from risk_pipeline.recipes.supply_chain.page.requests import (
    DETAIL,
    CurrentView,
    Filtered,
    Kind,
    Page,
    PlanDay,
    declared,
    language_of,
    question_of,
)
from risk_pipeline.recipes.supply_chain.questions import Proposal, Refusal, proposal, understood
from risk_pipeline.recipes.supply_chain.section import Role

router = APIRouter(include_in_schema=False)
PAGE_ROWS, TOP_ROWS, RECENT_DAYS, PLAN_DAYS = 25, 6, 30, 14
Id = Annotated[list[str], Query()]


def _paged(total: int, page: int) -> tuple[int, dict[str, int]]:
    """The first row of a page, or of the last page, and what the template needs to turn pages."""
    pages = max(math.ceil(total / PAGE_ROWS), 1)
    return (min(page, pages) - 1) * PAGE_ROWS, {"page": min(page, pages), "pages": pages, "total": total}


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
    counts["planned"] = len(view.planned(view.last_day))
    top = {
        kind: view.lines(view.find(kind, Filter(days=days)), 0, TOP_ROWS)
        for kind, days in (("declarations", 1), ("firms", RECENT_DAYS), ("chains", RECENT_DAYS))
    }
    return render(request, "today", view, counts=counts, top=top, high=high, recent=RECENT_DAYS)


@router.get("/plan")
def plan(request: Request, view: CurrentView, day: PlanDay, page: Page = 1) -> Response:
    found = view.planned(day)
    first, paging = _paged(len(found), page)
    drawn = found.table["pick"].take(found.positions).to_pylist().count(RANDOM)
    shown: dict[str, Any] = {"day": day, "days": np.unique(view.plan_days)[::-1][:PLAN_DAYS], "drawn": drawn}
    return render(request, "plan", view, rows=view.lines(found, first, PAGE_ROWS), **shown, **paging)


@router.get("/firm")
def firm(request: Request, role: Role, id: str, view: CurrentView) -> Response:
    record, declarations = json_api.firm_record(view, role, id)
    [now] = answer(view, Proposal({role: [id]}, {}, view.end), language_of(request), in_full=True).firms
    riskiest = view.lines(declarations, 0, TOP_ROWS)
    return render(request, "firm", view, **record, now=now, riskiest=riskiest)


@router.get("/partners")
def partners(request: Request, role: Role, id: str, other: Role, view: CurrentView, page: Page = 1) -> Response:
    firm = view.ranked([id]).get((role, id))
    if not firm or other not in view.roles.keys() - {role}:
        raise HTTPException(404)
    total, rows = view.partners(view.find("chains", Filter(role=role, firm=id)), other, 0, page * PAGE_ROWS)
    first, paging = _paged(total, page)
    return render(request, "partners", view, firm=firm, other=other, rows=rows[first:], **paging)


@router.get("/assess")
def assessment(request: Request, view: CurrentView) -> Response:
    form, language, shown = request.query_params, language_of(request), dict[str, Any]()
    if "edit" in form or not form.keys() & view.roles.keys():
        return render(request, "assess", view)
    try:
        shown["understood"] = found = understood(view, question := question_of(request, view))
        named = [id for own in found.values() for piece in own.namesakes for id in piece.ids]
        shown["ranked"] = view.ranked([*named, *(id for own in found.values() for id in own.firms)])
        shown["answer"] = answer(view, proposal(view, question, found), language)
    except UserError as error:
        is_question = isinstance(error, Refusal) and error.key == "namesakes"  # which the page puts to the officer
        refusal = None if is_question else explained(error, str(error), language, view)
        return render(request, "assess", view, 200 if is_question else 422, **shown, refusal=refusal)
    return render(request, "assess", view, **shown)


@router.get("/declaration")
def declaration(request: Request, id: Id, view: CurrentView) -> Response:
    line, chain = declared(view, id)
    result = answer(view, chain, language_of(request))
    when = pd.Timestamp(chain.when, tz="UTC").tz_convert(view.snapshot.clock.zone)
    details = {name: chain.columns[name] for name in view.details}
    fields = {name: line[name] for name in (*view.roles, "commodity")} | {DETAIL + n: v for n, v in details.items()}
    fields = {name: "" if value is None else value for name, value in fields.items()}
    date = when.date() if when == when.normalize() else when.isoformat(" ")
    history = [each | {"at": pd.Timestamp(each["at"]).tz_convert(when.tz)} for each in view.outcomes.history(line)]
    shown: dict[str, Any] = {"row": line, "id": id, "answer": result, "details": details, "history": history}
    shown |= {"ranked": view.ranked([each.id for each in result.firms]), "by": unquote(request.cookies.get("by", ""))}
    return render(
        request, "declaration", view, **shown, to_assess=address("/assess", fields, date=date, complete=1, edit=1)
    )


async def _posted(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


@router.post("/declaration")
def record_outcome(id: Id, view: CurrentView, posted: Annotated[dict[str, str], Depends(_posted)]) -> Response:
    try:
        inspected = json_api.Inspected.model_validate(posted | {"id": id})
    except ValidationError:
        raise Refusal("no_outcome", "Choose an outcome, and keep the name and the note short.") from None
    json_api.record_outcome(inspected, view)
    response = RedirectResponse(address("/declaration", id=id, saved=1), 303)
    response.set_cookie("by", quote(inspected.by), max_age=365 * 86400, httponly=True)
    return response


@router.get("/{kind}")
def ranking(request: Request, kind: Kind, view: CurrentView, wanted: Filtered, page: Page = 1) -> Response:
    found = view.find(kind, wanted)
    first, paging = _paged(len(found), page)
    shown: dict[str, Any] = {
        "kind": kind,
        "is_cut": found.is_cut,
        "rows": view.lines(found, first, PAGE_ROWS),
        "wanted": wanted,
    }
    if found.firms:
        shown |= {"firms": view.lines(found.firms, 0, TOP_ROWS), "firm_count": len(found.firms)}
    return render(request, "ranking", view, **shown, **paging)
