"""From what an officer types to the rows that the spine would have stored for it."""

import math
import re
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.dataset.past import sides_for
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import assemble
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.staging import with_types
from risk_pipeline.names import TIME, fold, suggestion
from risk_pipeline.recipes.supply_chain import pasted
from risk_pipeline.recipes.supply_chain.indicators import SUBJECTS
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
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


def chains(view: OfficerView, question: Question) -> list[tuple[str | None, ...]]:
    """Every combination of the firms, in the order of `view.roles`. A role without any is left empty."""
    most = view.workflow.supply_chain.max_chains
    lists: list[list[Any]] = []
    for role in question.firms.keys() - view.roles.keys():
        if question.firms[role].strip():
            raise Refusal("no_role", "The workflow has no {role}. Leave it out.", role=role)
    for role in view.roles:
        text = question.firms.get(role, "")
        pieces = len(re.findall(r"[^\s,;，；、|]+", text))
        headings = [view.roles[role], role, f"{role}s", *SUBJECTS[role]]
        found = pasted.firms(text, cache(partial(view.ids, role)), headings)
        # A very long text is refused by its length, before anything in it is looked up.
        lists.append(list(dict.fromkeys(found) if pieces <= MOST_WORDS * most else range(pieces)) or [None])
        if (count := math.prod(map(len, lists))) > most:
            message = "These lists make at least {count:,} chains, and the limit is {most:,}. Shorten them."
            raise Refusal("too_many", message, count=count, most=most)
    if all(ids == [None] for ids in lists):
        raise Refusal("no_firm", "Name at least one firm.")
    return list(product(*lists))


def commodity(view: OfficerView, question: Question) -> str | None:
    """8471.30 is 847130, if that is how the declarations have it."""
    text = pasted.tidied(question.commodity)
    return next(iter(view.commodities(text)), text) if text else None


def instant(view: OfficerView, question: Question) -> np.datetime64:
    if question.when is None:
        return view.end
    if question.when.year not in YEARS or (when := view.snapshot.clock.instant(question.when)) < view.start:
        first = view.snapshot.clock.local(np.array([view.start]))[0].astype("datetime64[D]")
        raise Refusal("bad_date", "Give a date from {first} on, which is where the rankings begin.", first=first)
    return when


def given(view: OfficerView, question: Question) -> dict[str, Any]:
    """The details under their columns' own names, and with numbers as numbers."""
    types, found = view.types, {}
    columns = {fold(name): name for name in types if name != TIME}
    own_fields: dict[Any, Any] = {key: question.firms.get(role) for role, key in view.roles.items()}
    own_fields[view.workflow.entities["commodity"][0]] = question.commodity
    own_fields[view.snapshot.inputs[MAIN].time] = question.when
    for typed_name, value in question.details.items():
        if not (name := typed_name if typed_name in types else columns.get(fold(typed_name))):
            hint = suggestion(typed_name, view.details)
            raise Refusal("no_column", "There is no column '{column}'. {hint}", column=typed_name, hint=hint)
        if value is not None and name in own_fields and not own_fields[name]:
            raise Refusal("own_field", "'{column}' has a field of its own. Give it there.", column=name)
        value = str(value).strip() or None if isinstance(value, str | int) else value
        is_number = types[name] in ("int64", "float", "double")
        if is_number and value is not None:
            value = _number(name, pasted.tidied(str(value)))
        elif isinstance(value, str):  # jp is JP, and no new route
            value = next((each for each in view.ids(name, value) if each.casefold() == value.casefold()), value)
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


def whole_rows(view: OfficerView, columns: dict[str, list[Any]], when: np.datetime64) -> pa.Table:
    """Joined and derived as the `rows` stage does it, but with only these firms' rows of the other tables."""
    snapshot, workflow, types = view.snapshot, view.workflow, view.types
    assert workflow.time
    count, column = len(next(iter(columns.values()))), workflow.time.column
    moment: Any = when if "tz" in types[column] else snapshot.clock.local(np.array([when]))[0]
    if snapshot.clock.seconds_since:
        moment = (when - snapshot.clock.instant(snapshot.clock.seconds_since)) / pd.Timedelta(seconds=1)
    times = pa.array(np.full(count, moment))
    times = times.cast(pa.timestamp("us", "UTC")) if "tz" in types[column] else times
    table = pa.table(columns | {column: times, TIME: np.full(count, when)})
    rows = with_types(table, types, "The assessment", snapshot.clock.zone)
    # A role or commodity that the workflow joins or derives is taken as the officer gave it.
    made = {name: pa.array(values, pa.string()) for name, values in columns.items() if name not in types}
    keys = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | made)
    return assemble(rows, sides_for(snapshot, keys), workflow, snapshot.inputs, pa.table(made)).rows
