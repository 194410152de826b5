"""What the pages and the API both take from a request."""

from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Query, Request

from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.features import history
from risk_pipeline.recipes.supply_chain.assessment import assess
from risk_pipeline.recipes.supply_chain.indicators import Language
from risk_pipeline.recipes.supply_chain.officer_view import Filter, OfficerView
from risk_pipeline.recipes.supply_chain.questions import Question
from risk_pipeline.recipes.supply_chain.section import Role

Kind = Literal["declarations", "chains", "firms"]


def opened(workspace: Workspace) -> OfficerView:
    """With a first assessment made, which builds the indexes that later ones use."""
    view = OfficerView(workspace)
    history.is_worth_compiling(history.COMPILE_FROM)  # a server has that much work ahead of it
    assess(view, Question(dict.fromkeys(view.roles, "0"), "0", details=dict.fromkeys(view.details)), in_full=True)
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
        raise UserError(f"level: choose from {', '.join(view.levels)}.")
    if (role or firm is not None) and role not in view.roles:
        raise UserError(f"role: choose from {', '.join(view.roles)}.")
    return Filter(q, level or None, days or None, listed, role or None, firm)


Filtered = Annotated[Filter, Depends(_filter)]
Page = Annotated[int, Query(ge=1, le=10**9)]
