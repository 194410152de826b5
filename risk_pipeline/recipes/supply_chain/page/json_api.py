"""The JSON API."""

from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from risk_pipeline.recipes.supply_chain.answers import Assessment
from risk_pipeline.recipes.supply_chain.assessment import assess
from risk_pipeline.recipes.supply_chain.indicators import Language
from risk_pipeline.recipes.supply_chain.officer_view import Filter
from risk_pipeline.recipes.supply_chain.page.requests import CurrentView, Filtered, Kind, Page
from risk_pipeline.recipes.supply_chain.questions import Question
from risk_pipeline.recipes.supply_chain.section import Role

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
def about(view: CurrentView) -> dict[str, Any]:
    """The night's results, and what an assessment may be told."""
    return {
        "workflow": view.snapshot.name,
        "model_version": view.record["model_version"],
        "last_day": str(view.last_day),
        "roles": list(view.roles),
        "levels": view.levels,
        "details": list(view.details),
        "max_chains": view.workflow.supply_chain.max_chains,
    }


@router.post("/assess")
def assess_chains(asked: Asked, view: CurrentView) -> Assessment:
    """Every chain that the firms make, from the riskiest."""
    return assess(view, asked.question()).answer(asked.language)


@router.get("/firm")
def firm(role: Role, id: str, view: CurrentView) -> dict[str, Any]:
    """A firm's line in the ranking, its months, its partners and what the firm tables say of it."""
    own = Filter(role=role, firm=id)
    if role not in view.roles or not (found := view.find("firms", own)):
        raise HTTPException(404, "No firm has declarations under this id and role.")
    return {
        "firm": found.rows(0, 1).to_pylist()[0],
        "months": view.months(view.find("declarations", own)),
        "partners": view.partners(role, view.find("chains", own), PARTNERS),
        "events": view.events(role, id),
    }


@router.get("/{kind}")
def ranking(
    kind: Kind,
    view: CurrentView,
    wanted: Filtered,
    page: Page = 1,
    size: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Ranking:
    """A page of a ranking, from the riskiest."""
    found = view.find(kind, wanted)
    return Ranking(total=len(found), search_was_cut=found.is_cut, rows=found.rows((page - 1) * size, size).to_pylist())
