"""From what an officer types to the rows that the spine would have stored for it."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.derive import evaluate
from risk_pipeline.names import TIME, fold, suggestion
from risk_pipeline.pipeline.assembly import assemble
from risk_pipeline.pipeline.chains.desk import Desk
from risk_pipeline.pipeline.reading.manifest import MAIN
from risk_pipeline.pipeline.reading.staging import with_types
from risk_pipeline.supply_chain import pasted
from risk_pipeline.supply_chain.indicators import SUBJECTS
from risk_pipeline.tables.joins import joined_columns
from risk_pipeline.workflow.values import YEARS

MOST_WORDS = 5  # in a pasted list, for each chain that is allowed
NUMBER = r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"


class Refusal(UserError):
    """A question that cannot be answered. The page says `key` in the officer's language."""

    def __init__(self, key: str, message: str, **values: Any) -> None:
        super().__init__(message.format(**values))
        self.key, self.values = key, values


@dataclass(frozen=True)
class Question:
    firms: dict[str, str]  # by role, a pasted list
    commodity: str = ""
    when: datetime | date | None = None  # by default the day after the newest declaration
    details: dict[str, Any] = field(default_factory=dict)  # by column; None is empty on the declaration


def chains(desk: Desk, question: Question) -> list[tuple[str | None, ...]]:
    """Every combination of the firms, in the order of `desk.roles`. A role without any is left empty."""
    most = desk.workflow.supply_chain.max_chains
    lists: list[list[Any]] = []
    for role in question.firms.keys() - desk.roles.keys():
        if question.firms[role].strip():
            raise Refusal("no_role", "The workflow has no {role}. Leave it out.", role=role)
    for role in desk.roles:
        text = question.firms.get(role, "")
        pieces = len(re.findall(r"[^\s,;，；、|]+", text))
        headings = [desk.roles[role], role, f"{role}s", *SUBJECTS[role]]
        found = pasted.firms(text, cache(partial(desk.ids, role)), headings)
        # A very long text is refused by its length, before anything in it is looked up.
        lists.append(list(dict.fromkeys(found) if pieces <= MOST_WORDS * most else range(pieces)) or [None])
        if (count := math.prod(map(len, lists))) > most:
            message = "These lists make at least {count:,} chains, and the limit is {most:,}. Shorten them."
            raise Refusal("too_many", message, count=count, most=most)
    if all(ids == [None] for ids in lists):
        raise Refusal("no_firm", "Name at least one firm.")
    return list(product(*lists))


def commodity(desk: Desk, question: Question) -> str | None:
    """8471.30 is 847130, if that is how the declarations have it."""
    text = pasted.tidied(question.commodity)
    return next(iter(desk.commodities(text)), text) if text else None


def instant(desk: Desk, question: Question) -> np.datetime64:
    if question.when is None:
        return desk.end
    if question.when.year not in YEARS or (when := desk.session.clock.instant(question.when)) < desk.start:
        first = desk.session.clock.local(np.array([desk.start]))[0].astype("datetime64[D]")
        raise Refusal("bad_date", "Give a date from {first} on, which is where the rankings begin.", first=first)
    return when


def given(desk: Desk, question: Question) -> dict[str, Any]:
    """The details under their columns' own names, and with numbers as numbers."""
    types, found = desk.types, {}
    columns = {fold(name): name for name in types if name != TIME}
    own_fields: dict[Any, Any] = {key: question.firms.get(role) for role, key in desk.roles.items()}
    own_fields[desk.workflow.entities["commodity"][0]] = question.commodity
    own_fields[desk.session.inputs[MAIN].time] = question.when
    for typed_name, value in question.details.items():
        if not (name := typed_name if typed_name in types else columns.get(fold(typed_name))):
            hint = suggestion(typed_name, desk.details)
            raise Refusal("no_column", "There is no column '{column}'. {hint}", column=typed_name, hint=hint)
        if value is not None and name in own_fields and not own_fields[name]:
            raise Refusal("own_field", "'{column}' has a field of its own. Give it there.", column=name)
        value = str(value).strip() or None if isinstance(value, str | int) else value
        is_number = types[name] in ("int64", "float", "double")
        if is_number and value is not None:
            value = _number(name, pasted.tidied(str(value)))
        elif isinstance(value, str):  # jp is JP, and no new route
            value = next((each for each in desk.ids(name, value) if each.casefold() == value.casefold()), value)
        found[name] = value
    return found


def _number(column: str, text: str) -> float:
    digits = text.replace(",", "")
    if re.fullmatch(r"[-+]?\d{1,18}", digits) and re.fullmatch(NUMBER, text):
        return int(digits)
    if re.fullmatch(NUMBER, text) and re.match(r"[-+]?\.?\d", text) and math.isfinite(float(digits)):
        return float(digits)
    raise Refusal(
        "no_number",
        "'{text}' in {column} is not a number. Write it as 1234.5.",
        text=text[:40],
        column=column,
    )


def whole_rows(desk: Desk, columns: dict[str, list[Any]], when: np.datetime64) -> pa.Table:
    """Joined and derived as the `rows` stage does it, but with only these firms' rows of the other tables."""
    session, workflow, types = desk.session, desk.workflow, desk.types
    assert workflow.time
    count, column = len(next(iter(columns.values()))), workflow.time.column
    moment: Any = when if "tz" in types[column] else session.clock.local(np.array([when]))[0]
    if session.clock.seconds_since:
        moment = (when - session.clock.instant(session.clock.seconds_since)) / pd.Timedelta(seconds=1)
    times = pa.array(np.full(count, moment))
    times = times.cast(pa.timestamp("us", "UTC")) if "tz" in types[column] else times
    table = pa.table(columns | {column: times, TIME: np.full(count, when)})
    rows = with_types(table, types, "The assessment", session.clock.zone)
    # A role or commodity that the workflow joins or derives is taken as the officer gave it.
    made = {name: pa.array(values, pa.string()) for name, values in columns.items() if name not in types}
    added = _firm_facts(desk, _beside(rows, made)) | {name: made[name] for name in workflow.derive if name in made}
    rows = _beside(rows, added)
    rest = {
        "join": [join for role, join in desk.joins.items() if role not in desk.firm_joins],
        "derive": {name: expression for name, expression in workflow.derive.items() if name not in added},
    }
    sides = {role: desk.side_rows(role, rows) for role in desk.sides if role not in desk.firm_joins}
    return assemble(rows, sides, workflow.model_copy(update=rest), session.inputs, pa.table(made)).rows


def _beside(rows: pa.Table, columns: dict[str, Any]) -> pa.Table:
    return pa.Table.from_arrays([*rows.columns, *columns.values()], [*rows.column_names, *columns])


def _firm_facts(desk: Desk, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """What the firm tables say. A join takes as long for a few rows as for many, so the roles share one."""
    workflow, found = desk.workflow, {}
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    for joined, join in desk.firm_joins.items():
        role, _, table = str(join.name).partition("_")
        tables[table][role] = joined
    for table, roles in tables.items():
        first, joined = next(iter(roles.items()))
        join, side, key = desk.joins[joined], desk.session.inputs[joined], desk.roles[first]
        firms = pa.concat_tables(
            rows.set_column(rows.column_names.index(key), key, rows[desk.roles[role]]) for role in roles
        )
        for name, _, values in joined_columns(firms, desk.side_rows(joined, firms), join, side.name, side.clock):
            firms = firms.append_column(f"{join.name}_{name}", values)
        if table == "register" and (age := workflow.supply_chain.facts(first).get("years_registered")):
            firms = firms.append_column(age, evaluate(workflow.derive[age], age, firms, side.clock.zone))
        for name in firms.column_names[rows.num_columns :]:
            for at, role in enumerate(roles):
                column, own = role + name.removeprefix(first), firms[name].slice(at * len(rows), len(rows))
                found[column] = as_text(own) if column in workflow.categories else own
    return found
