"""A supply-chain workflow in the spine's own terms: joins, derived columns, entities and aggregates."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, ClassVar

from risk_pipeline.names import suggestion
from risk_pipeline.recipes.supply_chain.chain_card_settings import ChainCard, Plan
from risk_pipeline.recipes.supply_chain.section import PLACES, ROLES, FirmTable, Place, SupplyChain
from risk_pipeline.workflow.schema import Conflict, Workflow
from risk_pipeline.workflow.sections.features import Aggregate
from risk_pipeline.workflow.sections.join import Join


class RecipeWorkflow(Workflow):
    supply_chain: SupplyChain = SupplyChain()
    """For the supply chain: tables about firms, weights and rankings."""

    OPERATING: ClassVar[tuple[str, ...]] = (
        *Workflow.OPERATING,
        *(f"supply_chain.{key}" for key in ("ranked", "roll_up", "steadying", "inspection_plan", "max_chains")),
        "supply_chain.weights",  # they shape the card that is fitted, and no feature
        "label.recorded_priority",
    )

    @property
    def learns_from_rows(self) -> bool:
        return not self.supply_chain.firm_list

    def own_conflicts(self) -> Iterator[Conflict]:
        return conflicts(self)

    def expanded(self) -> "RecipeWorkflow":
        return expanded(self)


def of(workspace: Any) -> RecipeWorkflow:
    """The workflow of a workspace or snapshot, as this recipe's."""
    return workspace.workflow


PAIRS = [("owner", "overseas"), ("owner", "declarant"), ("owner", "commodity")]
LOG_PRICE = "log_unit_price"


def roles(workflow: RecipeWorkflow) -> dict[str, str]:
    """The roles that the workflow has, each with its column of firm ids."""
    return {role: workflow.entities[role][0] for role in ROLES if workflow.entities.get(role)}


def firm_tables(workflow: RecipeWorkflow, role: str) -> dict[str, str]:
    """Which of `register`, `penalties` and `listing` a role has, each with its key in `joins` and `sides`."""
    wanted = {f"{role}_{table}": table for table in ("register", "penalties", "listing")}
    return {wanted[join.name]: side for side, join in workflow.joins.items() if join.name in wanted}


def conflicts(workflow: RecipeWorkflow) -> Iterator[Conflict]:
    chain, entities = workflow.supply_chain, workflow.entities
    for key in ("time", "id"):
        if not getattr(workflow, key):
            yield (key,), "a supply chain needs this key. Name the declarations' column"
    if not roles(workflow) or "commodity" not in entities:
        yield ("entities",), f"name `commodity` and the roles that you have: {', '.join(ROLES)}"
    for name in (*ROLES, "commodity"):
        if len(entities.get(name, ())) > 1:
            yield ("entities", name), "name one column. `derive` can make one from several"
    for name in chain.entities.keys() - entities.keys():
        yield ("supply_chain", "entities", name), f"there is no such entity. {suggestion(name, entities)}"
    if chain.weights.roles and chain.weights.roles.keys() != roles(workflow).keys():
        yield ("supply_chain", "weights", "roles"), f"give a weight to each of {', '.join(roles(workflow))}"
    if workflow.looks_ahead:
        yield ("history", "whole_table"), "an officer cannot see later declarations. Remove this"
    if (register := chain.firm_register) and bool(register.changed) == register.static:
        yield (
            ("supply_chain", "firm_register"),
            "a rating that followed a seizure would give the seizure away. Either name under `changed` the date from "
            "which each row holds, or write `static: true` if the register's facts were there from the start",
        )
    if chain.firm_list and chain.inspections:
        yield ("supply_chain", "firm_list"), "learn from this list or from `inspections`. Remove one"
    if (chain.firm_list or chain.inspections) and not workflow.label.column:
        yield ("label", "column"), "name the column that holds the outcome"
    of_declarations: dict[tuple[str | int, ...], object] = {
        ("weight",): workflow.weight,
        ("validation", "schemes"): set(workflow.validation.schemes) - {"folds"},
        **{("split", key): getattr(workflow.split, key) for key in ("train", "test", "gap", "warm_up")},
    }
    for path in (path for path, value in of_declarations.items() if value and chain.firm_list):
        yield path, "with `firm_list` a row is a firm, which has no date or weight. Remove this"


def expanded(workflow: RecipeWorkflow) -> RecipeWorkflow:
    chain, firms = _with_defaults(workflow), roles(workflow)
    entities = workflow.entities | {
        name: key for name, key in _pairings(workflow, chain).items() if name not in workflow.entities
    }
    derive, label = dict(workflow.derive), workflow.label
    if "recorded_priority" not in label.model_fields_set:  # an officer's record corrects the tables
        label = label.model_copy(update={"recorded_priority": 1})
    history: dict[str, Any] = {"aggregates": [*_aggregates(workflow, chain), *workflow.history.aggregates]}
    hidden = [*firms.values()]  # a model should learn what a firm does, not who it is
    if chain.unit_price:
        derive[LOG_PRICE] = f"ln({_quoted(chain.unit_price)})"
        hidden.append(LOG_PRICE)
    for role in firms:
        derive |= _age(workflow, role)
        hidden += _bookkeeping(chain, role)
    if chain.firm_list:  # the label belongs to firms, so declarations have none
        derive[str(label.column)] = "cast(null as double)"
        label = label.model_copy(update={"known_after": timedelta(0)})
        history["label_windows"] = []
    codes = [*firms.values(), *workflow.entities["commodity"]]
    changed = {
        "supply_chain": chain,
        "join": [*_outcomes(workflow), *workflow.join, *_firm_joins(workflow)],
        "derive": derive,
        "label": label,
        "entities": entities,
        "history": workflow.history.model_copy(update=history),
        "ignore": list(dict.fromkeys([*workflow.ignore, *hidden])),
        "categories": list(dict.fromkeys([*workflow.categories, *codes])),
        "models": {
            name: each.model_copy(update={"plan": plan(workflow)}) if isinstance(each, ChainCard) else each
            for name, each in workflow.models.items()
        },
    }
    return workflow.model_copy(update=changed)


def _with_defaults(workflow: RecipeWorkflow) -> SupplyChain:
    chain = workflow.supply_chain
    offices = (name for name in workflow.categories if re.search(r"(?<![a-z])(office|port)", name.lower()))
    price = "unit_price" if "unit_price" in workflow.derive else workflow.amount
    taken = {*workflow.derive, *roles(workflow).values(), *workflow.entities["commodity"]}
    routes = ([column for column in key if column not in taken] for key in workflow.entities.values())
    defaults = {"place": next(offices, None), "unit_price": price, "route": next(filter(None, routes), [])}
    return chain.model_copy(update={k: v for k, v in defaults.items() if k not in chain.model_fields_set})


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _pairings(workflow: RecipeWorkflow, chain: SupplyChain) -> dict[str, list[str]]:
    """Entities whose counts show how usual a pairing or a route is."""
    known = workflow.entities
    found = {f"{a}_{b}": [*known[a], *known[b]] for a, b in PAIRS if a in known and b in known}
    return found | ({"route": [*known["commodity"], *chain.route]} if chain.route else {})


def _aggregates(workflow: RecipeWorkflow, chain: SupplyChain) -> Iterator[Aggregate]:
    firms, [commodity] = roles(workflow), workflow.entities["commodity"]
    if workflow.amount:
        yield Aggregate(by=[*firms], of=[workflow.amount], statistics=["sum"])
    for role in firms:
        partner = firms.get("overseas" if role == "owner" else "owner")
        yield Aggregate(by=[role], of=[*filter(None, [partner, chain.place, commodity])], statistics=["distinct"])
    if chain.unit_price:
        yield Aggregate(by=["commodity"], of=[LOG_PRICE], statistics=["excess"])


def _age(workflow: RecipeWorkflow, role: str) -> dict[str, str]:
    register, name = workflow.supply_chain.firm_register, f"{role}_years_registered"
    if not register or not workflow.time or name not in workflow.supply_chain.facts(role).values():
        return {}
    if register.changed in (None, register.registered):
        return {name: f"{role}_register_days_since / 365.25"}
    today = "_time" if workflow.time.origin else _quoted(workflow.time.column)
    return {name: f"date_diff('day', {_quoted(f'{role}_register_{register.registered}')}, {today}) / 365.25"}


def _bookkeeping(chain: SupplyChain, role: str) -> Iterator[str]:
    """Joined columns that are no indicators."""
    facts, register = chain.facts(role), chain.firm_register
    yield from (facts[topic] for topic in ("name", "since_listing", "listed_until") if topic in facts)
    if register and role in register.roles and (register.changed or register.registered):
        yield f"{role}_register_days_since"
    if "names" in facts:
        yield from (f"{role}_names_rows", f"{role}_names_days_since")


def _outcomes(workflow: RecipeWorkflow) -> Iterator[Join]:
    if found := workflow.supply_chain.inspections:
        columns = [str(workflow.label.column)]  # whatever else an inspection records gives its outcome away
        yield Join(table=found.table, key=workflow.id, their_key=found.key, columns=columns)


def _firm_joins(workflow: RecipeWorkflow) -> Iterator[Join]:
    """The last of a workflow's joins, each named ROLE_TABLE."""
    chain = workflow.supply_chain

    def joins(source: FirmTable, name: str, as_of: str | None, *columns: str | None, **more: Any) -> list[Join]:
        more |= {
            "as_of": as_of,
            "static": not as_of,
            "columns": [column for column in columns if column and column != as_of],
        }
        return [
            Join(table=source.table, key=[key], their_key=[source.firm], name=f"{role}_{name}", **more)
            for role, key in roles(workflow).items()
            if role in source.roles
        ]

    if chain.firm_list:
        yield from joins(chain.firm_list, "list", None, workflow.label.column)
    if register := chain.firm_register:
        undated = {"as_of_else": register.registered}  # a firm's first state often has no date of change
        shown = (register.name, register.kind, register.rating, register.registered)
        yield from joins(register, "register", register.changed or register.registered, *shown, **undated)
        if register.changed and register.name:
            names = {register.name: ["distinct"]}
            yield from joins(register, "names", register.changed, register.name, aggregate=names, **undated)
    if penalties := chain.penalties:
        fines = {penalties.amount: ["sum"]} if penalties.amount else True
        yield from joins(penalties, "penalties", penalties.date, penalties.amount, aggregate=fines)
    if dishonest := chain.dishonest:
        yield from joins(dishonest, "listing", dishonest.date, dishonest.until)


def plan(workflow: RecipeWorkflow) -> Plan:
    chain = _with_defaults(workflow)
    entities: dict[str, Place] = {place: place for place in PLACES if place != "trade"}
    columns: dict[str, Place] = {column: role for role in ROLES for column in chain.facts(role).values()}
    columns[workflow.entities["commodity"][0]] = "commodity"
    columns |= dict.fromkeys([*filter(None, [workflow.amount, chain.unit_price]), LOG_PRICE], "trade")
    return Plan(
        entities=entities | chain.entities,
        columns=columns | chain.columns,
        weights=chain.weights,
        by_firm=bool(chain.firm_list),
    )
