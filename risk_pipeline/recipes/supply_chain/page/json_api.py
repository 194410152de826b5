"""The JSON API."""

from datetime import date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from risk_pipeline.recipes.supply_chain.answering import answer
from risk_pipeline.recipes.supply_chain.answers import Assessment
from risk_pipeline.recipes.supply_chain.indicators import Language
from risk_pipeline.recipes.supply_chain.officer_view import Filter, Found, OfficerView
from risk_pipeline.recipes.supply_chain.outcomes import Outcome
from risk_pipeline.recipes.supply_chain.page.requests import CurrentView, Filtered, Kind, Page, PlanDay, declared
from risk_pipeline.recipes.supply_chain.questions import Question, proposal, understood
from risk_pipeline.recipes.supply_chain.section import Role

router = APIRouter(prefix="/api")
FIRMS = "Ids or names: a list, or text as pasted. Null is empty on the declaration. An absent role is not assessed."
Firms = Annotated[list[str | None] | str | None, Field(description=FIRMS)]
FIELDS = {"operator": "operator", "owners": "owner", "declarants": "declarant", "overseas": "overseas"}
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
        """An item of a list, or a text of one line, is taken as a new firm where nothing in it is known."""
        given = {role: getattr(self, name) for name, role in FIELDS.items() if name in self.model_fields_set}
        items = {role: [*filter(None, each if isinstance(each, list) else [each])] for role, each in given.items()}
        firms = {role: None if given[role] in (None, [None]) else "\n".join(each) for role, each in items.items()}
        commodity = self.commodity if "commodity" in self.model_fields_set else ""
        return Question(firms, commodity, self.date, dict(self.details), taken=items)


class Inspected(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: list[str] | str = Field(description="The declaration's id; a list where that has several columns.")
    outcome: Outcome = Field(description="A later outcome corrects an earlier one, and `withdrawn` takes it back.")
    by: str = Field("", max_length=100)
    note: str = Field("", max_length=1000)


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
    found = understood(view, question := asked.question())
    result = answer(view, proposal(view, question, found), asked.language)
    result.skipped = {role: own.skipped for role, own in found.items() if own.skipped}
    return result


@router.get("/declaration")
def declaration(id: Annotated[list[str], Query()], view: CurrentView) -> dict[str, Any]:
    """A declaration's line in the ranking, and the outcomes recorded for it, from the latest."""
    line, _ = declared(view, id)
    return {"declaration": line, "outcomes": view.outcomes.history(line)}


@router.post("/outcome")
def record_outcome(inspected: Inspected, view: CurrentView) -> dict[str, Any]:
    """Record an inspection's outcome. It is on disk before the answer, and the next night takes it up as a label."""
    id = inspected.id if isinstance(inspected.id, list) else [inspected.id]
    view.outcomes.record(declared(view, id)[0], inspected.outcome, inspected.by, inspected.note)
    return declaration(id, view)


@router.get("/plan")
def plan(view: CurrentView, day: PlanDay) -> dict[str, Any]:
    """A day's declarations to inspect. `pick` says whether each is among the riskiest or was drawn at random."""
    found = view.planned(day)
    return {"day": str(day), "rows": view.lines(found, 0, len(found))}


@router.get("/firm")
def firm(role: Role, id: str, view: CurrentView) -> dict[str, Any]:
    """A firm's line in the ranking, its months, its partners and what the firm tables say of it."""
    return firm_record(view, role, id)[0]


def firm_record(view: OfficerView, role: str, id: str) -> tuple[dict[str, Any], Found]:
    """The same with the firm's declarations, which the page would otherwise look up again."""
    own = Filter(role=role, firm=id)
    if role not in view.roles or not (found := view.find("firms", own)):
        raise HTTPException(404, "No firm has this id and role.")
    declarations, chains = view.find("declarations", own), view.find("chains", own)
    partners = {other: view.partners(chains, other, 0, PARTNERS) for other in view.roles if other != role}
    record = {
        "firm": view.lines(found, 0, 1)[0],
        "months": view.months(declarations),
        "partners": {other: some for other, (_, some) in partners.items()},
        "partner_counts": {other: count for other, (count, _) in partners.items()},
        "events": view.events(role, id),
    }
    return record, declarations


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
    return Ranking(total=len(found), search_was_cut=found.is_cut, rows=view.lines(found, (page - 1) * size, size))
