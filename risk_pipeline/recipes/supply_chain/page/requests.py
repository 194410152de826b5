"""What the pages and the API both take from a request."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, HTTPException, Query, Request

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.features import history
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain.answering import answer
from risk_pipeline.recipes.supply_chain.indicators import Language
from risk_pipeline.recipes.supply_chain.officer_view import Filter, OfficerView
from risk_pipeline.recipes.supply_chain.questions import Proposal, Question, Refusal
from risk_pipeline.recipes.supply_chain.section import Role
from risk_pipeline.recipes.supply_chain.spellings import tidied

Kind = Literal["declarations", "chains", "firms"]
DETAIL = "d."  # what the names of a form's detail fields begin with
YEAR_FIRST = r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?"


def opened(workspace: Workspace) -> OfficerView:
    """With a first assessment made, which builds the indexes that later ones use."""
    view = OfficerView(workspace)
    history.is_worth_compiling(history.COMPILE_FROM)  # a server has that much work ahead of it
    columns = dict.fromkeys(view.details) | {view.commodity: "0"}
    answer(view, Proposal({role: ["0"] for role in view.roles}, columns, view.end), "en", in_full=True)
    return view


def _view(request: Request) -> OfficerView:
    try:
        return request.app.state.latest()
    except (UserError, OSError) as error:  # the old view may hold people who have since been erased
        raise HTTPException(503, str(error)) from None


CurrentView = Annotated[OfficerView, Depends(_view)]


def language_of(request: Request) -> Language:
    asked = request.query_params.get("lang") or request.cookies.get("lang")
    return "zh" if (asked or request.headers.get("accept-language", "")).lower().startswith("zh") else "en"


def _filter(
    view: CurrentView,
    q: Annotated[str, Query(max_length=200, description="Part of a firm's id or name, or a whole code.")] = "",
    level: Annotated[str, Query(description="This level and above.")] = "",
    days: Annotated[int, Query(ge=0, le=36_500, description="Active in the last so many days; 0 for all.")] = 0,
    listed: Annotated[bool, Query(description="Only those with a firm on the dishonest list.")] = False,
    role: Role | Literal[""] = "",
    firm: Annotated[str | None, Query(description="One firm's id, in `role`.")] = None,
) -> Filter:
    if level and level not in view.levels:
        raise Refusal("no_choice", "{field}: choose from {choices}.", field="level", choices=", ".join(view.levels))
    if (role or firm is not None) and role not in view.roles:
        raise Refusal("no_choice", "{field}: choose from {choices}.", field="role", choices=", ".join(view.roles))
    return Filter(q, level or None, days or None, listed, role or None, firm)


Filtered = Annotated[Filter, Depends(_filter)]
Page = Annotated[int, Query(ge=1, le=10**9)]


def _plan_day(
    view: CurrentView, day: Annotated[date | None, Query(description="By default the newest.")] = None
) -> np.datetime64:
    return np.datetime64(day, "D") if day else view.last_day


PlanDay = Annotated[Any, Depends(_plan_day)]


def question_of(request: Request, view: OfficerView) -> Question:
    """From the form. An empty field was not given, unless the officer says that the details are complete."""
    form = request.query_params
    empty = None if form.get("complete") else ""
    details = {
        name.removeprefix(DETAIL): value
        for name, value in form.items()
        if name.startswith(DETAIL) and (value.strip() or empty is None)
    }
    try:
        text = re.sub(YEAR_FIRST, lambda day: "{}-{:0>2}-{:0>2}".format(*day.groups()), tidied(form.get("date", "")))
        when = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal("no_date", "Write the date as 2024-03-31.") from None
    firms = {role: text if (text := form.get(role, "")).strip() else empty for role in view.roles}
    taken, dropped = ({role: form.getlist(f"{verb}.{role}") for role in view.roles} for verb in ("take", "drop"))
    return Question(firms, form.get("commodity", "").strip() or empty, when, details, taken, dropped)


def declared(view: OfficerView, id: list[str]) -> tuple[dict[str, Any], Proposal]:
    """A ranked declaration, and the chain whose assessment gives its score in detail."""
    if not (found := view.declared(id)):
        raise HTTPException(404, "No ranked declaration has this id.")
    line, row = found
    firms = {role: [line[role]] for role in view.roles}
    columns = {name: row[name] for name in view.details} | {view.commodity: line["commodity"]}
    return line, Proposal(firms, columns, np.datetime64(row[TIME], "us"))
