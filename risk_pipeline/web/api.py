"""The JSON API."""

from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from risk_pipeline.pipeline.chains.assessment import assess
from risk_pipeline.pipeline.chains.desk import Filter
from risk_pipeline.pipeline.chains.questions import Question
from risk_pipeline.supply_chain.answers import Assessment
from risk_pipeline.supply_chain.indicators import Language
from risk_pipeline.web.requests import CurrentDesk, Filtered, Kind, Page
from risk_pipeline.workflow.sections.supply_chain import Role

router = APIRouter(prefix="/api")
Firms = Annotated[list[str | None] | str | None, Field(description="Ids or names: a list, or text as pasted.")]
Moment = datetime | date | None
PARTNERS = 20


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    operator: Firms = None
    owners: Firms = None
    declarants: Firms = None
    overseas: Firms = None
    commodity: str | None = Field(None, max_length=200)
    date: Moment = Field(None, description="By default the day after the newest declaration.")
    details: dict[str, int | float | str | None] = Field(
        {},
        description="Price, mass, route and other columns of a declaration, as `/api/about` lists them. "
        "Null is empty on the declaration. What is left out is not assessed.",
    )
    language: Language = "en"

    def question(self) -> Question:
        lists = {
            "operator": self.operator,
            "owner": self.owners,
            "declarant": self.declarants,
            "overseas": self.overseas,
        }
        firms = {
            role: "\n".join(filter(None, each)) if isinstance(each, list) else each or ""
            for role, each in lists.items()
        }
        return Question(firms, self.commodity or "", self.date, dict(self.details))


class Ranking(BaseModel):
    total: int
    search_was_cut: bool = Field(description="The search matched so many firms that only the riskiest count.")
    rows: list[dict[str, Any]]


@router.get("/about")
def about(desk: CurrentDesk) -> dict[str, Any]:
    """The night's results, and what an assessment may be told."""
    return {
        "workflow": desk.session.name,
        "model_version": desk.record["model_version"],
        "last_day": str(desk.last_day),
        "roles": list(desk.roles),
        "levels": desk.levels,
        "details": list(desk.details),
        "max_chains": desk.workflow.supply_chain.max_chains,
    }


@router.post("/assess")
def assess_chains(asked: Asked, desk: CurrentDesk) -> Assessment:
    """Every chain that the firms make, from the riskiest."""
    return assess(desk, asked.question()).answer(asked.language)


@router.get("/firm")
def firm(role: Role, id: str, desk: CurrentDesk) -> dict[str, Any]:
    """A firm's line in the ranking, its months, its partners and what the firm tables say of it."""
    own = Filter(role=role, firm=id)
    if role not in desk.roles or not (found := desk.find("firms", own)):
        raise HTTPException(404, "No firm has declarations under this id and role.")
    return {
        "firm": found.rows(0, 1).to_pylist()[0],
        "months": desk.months(desk.find("declarations", own)),
        "partners": desk.partners(role, desk.find("chains", own), PARTNERS),
        "events": desk.events(role, id),
    }


@router.get("/{kind}")
def ranking(
    kind: Kind,
    desk: CurrentDesk,
    wanted: Filtered,
    page: Page = 1,
    size: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Ranking:
    """A page of a ranking, from the riskiest."""
    found = desk.find(kind, wanted)
    return Ranking(total=len(found), search_was_cut=found.is_cut, rows=found.rows((page - 1) * size, size).to_pylist())
