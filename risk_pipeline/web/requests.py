"""What the pages and the API both take from a request."""

import threading
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Query, Request

from risk_pipeline.errors import UserError
from risk_pipeline.pipeline.chains import snapshot
from risk_pipeline.pipeline.chains.assessment import assess
from risk_pipeline.pipeline.chains.desk import Desk, Filter
from risk_pipeline.pipeline.chains.questions import Question
from risk_pipeline.supply_chain.indicators import Language
from risk_pipeline.workflow.sections.supply_chain import Role

Kind = Literal["declarations", "chains", "firms"]


def _opened(project: Path, name: str, file: Path) -> Desk:
    """With a first assessment made, which loads the history engine and all that the night must not change under it."""
    desk = Desk(project, name, file)
    assess(desk, Question(dict.fromkeys(desk.roles, "0"), "0", details=dict.fromkeys(desk.details)), in_full=True)
    return desk


class Latest:
    """The desk of the latest night. A request that has begun keeps the one that it began with."""

    def __init__(self, project: Path, name: str, file: Path) -> None:
        self._source, self._lock = (project, name, file), threading.Lock()
        self._desk = _opened(*self._source)

    def __call__(self) -> Desk:
        with self._lock:
            if snapshot.current(self._desk.session.store) != self._desk.record:
                self._desk = _opened(*self._source)
            return self._desk


def _desk(request: Request) -> Desk:
    try:
        return request.app.state.latest()
    except (UserError, OSError) as error:  # the old desk may hold people who have since been erased
        raise HTTPException(503, str(error)) from None


CurrentDesk = Annotated[Desk, Depends(_desk)]


def language_of(request: Request) -> Language:
    asked = request.query_params.get("lang") or request.cookies.get("lang")
    return "zh" if (asked or request.headers.get("accept-language", "")).lower().startswith("zh") else "en"


def _filter(
    desk: CurrentDesk,
    q: Annotated[str, Query(max_length=200, description="Part of a firm's id or name, or a whole code.")] = "",
    level: Annotated[str, Query(description="This level and above.")] = "",
    days: Annotated[int, Query(ge=0, le=36_500, description="Active in the last so many days; 0 for all.")] = 0,
    listed: Annotated[bool, Query(description="Only those with a firm on the dishonest list.")] = False,
    role: Role | Literal[""] = "",
    firm: Annotated[str | None, Query(description="One firm's id, in `role`.")] = None,
) -> Filter:
    if level and level not in desk.levels:
        raise UserError(f"level: choose from {', '.join(desk.levels)}.")
    if (role or firm is not None) and role not in desk.roles:
        raise UserError(f"role: choose from {', '.join(desk.roles)}.")
    return Filter(q, level or None, days or None, listed, role or None, firm)


Filtered = Annotated[Filter, Depends(_filter)]
Page = Annotated[int, Query(ge=1, le=10**9)]
