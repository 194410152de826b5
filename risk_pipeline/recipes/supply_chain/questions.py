"""From what an officer types to the chains that are to be scored."""

import math
import re
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import numpy as np

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import TIME, fold, suggestion
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.pasted import Piece, pieces
from risk_pipeline.recipes.supply_chain.spellings import tidied
from risk_pipeline.workflow.values import YEARS

MOST_WORDS = 20  # in a pasted list, for each chain that is allowed
NUMBER = r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"


class Refusal(UserError):
    """A question that cannot be answered. The page says `key` in the officer's language."""

    def __init__(self, key: str, message: str, **values: Any) -> None:
        super().__init__(message.format(**values))
        self.key, self.values = key, values


@dataclass(frozen=True)
class Question:
    """As it was typed. Everywhere, None means empty on the declaration, and what is absent or blank is not given."""

    firms: dict[str, str | None]  # by role, pasted text
    commodity: str | None = ""
    when: datetime | date | None = None  # by default the day after the newest declaration
    details: dict[str, Any] = field(default_factory=dict)  # by column
    # The officer's corrections, by role: skipped text or namesakes to take as firms, and firms to leave out.
    taken: dict[str, list[str]] = field(default_factory=dict)
    dropped: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Understood:
    """What one role's pasted text was found to hold."""

    firms: dict[str, Piece] = field(default_factory=dict)  # by id
    dropped: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    namesakes: list[Piece] = field(default_factory=list)  # that the officer has yet to choose between


@dataclass(frozen=True)
class Proposal:
    """Chains to score: every combination of the firms, with the same goods, date and details."""

    firms: dict[str, list[Any]]  # for the roles that are given, their ids
    columns: dict[str, Any]  # the commodity and the details that are given, as the declarations spell them
    when: np.datetime64


def understood(view: OfficerView, question: Question) -> dict[str, Understood]:
    most, found = view.workflow.supply_chain.max_chains, {}
    for role, text in question.firms.items():
        if not text or not text.strip():
            continue
        if role not in view.roles:
            raise Refusal("no_role", "The workflow has no {role}. Leave it out.", role=role)
        if len(re.findall(r"\w+", text)) > MOST_WORDS * most:
            raise Refusal("too_long", "This text is too long: the limit is {most:,} chains. Shorten it.", most=most)
        found[role] = own = Understood()
        taken, dropped = set(question.taken.get(role, ())), question.dropped.get(role, ())
        for piece in dict.fromkeys(pieces(text, role, view.directory)):
            ids = [*piece.ids] if len(piece.ids) == 1 else [id for id in piece.ids if id in taken]
            if not piece.ids and piece.text in taken:  # a name that had yielded to an id, or a new firm
                ids = view.directory.named(role, piece.text) or [piece.text]
            if not ids:
                own.namesakes.append(piece) if piece.ids else own.skipped.append(piece.text)
            for id in ids:
                own.dropped.append(id) if id in dropped else own.firms.setdefault(id, piece)
    return found


def proposal(view: OfficerView, question: Question, found: dict[str, Understood]) -> Proposal:
    for piece in (piece for own in found.values() for piece in own.namesakes):
        message = "Several firms are called '{name}': {ids}. Choose by id."
        raise Refusal("namesakes", message, name=piece.text, ids=", ".join(piece.ids))
    firms: dict[str, list[Any]] = {role: list(own.firms) for role, own in found.items() if own.firms}
    if not firms:
        raise Refusal("no_firm", "Name at least one firm, by its id or by a name in the register.")
    if (count := math.prod(map(len, firms.values()))) > (most := view.workflow.supply_chain.max_chains):
        message = "These lists make {count:,} chains, and the limit is {most:,}. Shorten them."
        raise Refusal("too_many", message, count=count, most=most)
    firms |= {role: [None] for role in view.roles if question.firms.get(role, "") is None}
    return Proposal(firms, _commodity(view, question.commodity) | _details(view, question), _instant(view, question))


def _commodity(view: OfficerView, typed: str | None) -> dict[str, str | None]:
    """8471.30 is 847130, if that is how the declarations have it."""
    if not (text := tidied(typed or "")):
        return {view.commodity: None} if typed is None else {}
    directory = view.directory
    shortest = (directory.code_width or 5) - 1
    codes = [each for each in re.findall(r"\d[\d.]*\d", text) if len(each.replace(".", "")) >= shortest]
    if len(codes) > 1 and not directory.ids("commodity", text):
        message = "Give one commodity code at a time. This field has {codes}."
        raise Refusal("many_codes", message, codes=", ".join(codes[:5]))
    return {view.commodity: next(iter(directory.commodities(text)), text)}


def _instant(view: OfficerView, question: Question) -> np.datetime64:
    if question.when is None:
        return view.end
    if question.when.year not in YEARS or (when := view.snapshot.clock.instant(question.when)) < view.start:
        first = view.snapshot.clock.local(np.array([view.start]))[0].astype("datetime64[D]")
        raise Refusal("bad_date", "Give a date from {first} on, which is where the rankings begin.", first=first)
    return when


def _details(view: OfficerView, question: Question) -> dict[str, Any]:
    """Under their columns' own names, and with numbers as numbers."""
    types, found = view.types, {}
    columns = {fold(name): name for name in types if name != TIME}
    own_fields: dict[Any, Any] = {key: question.firms.get(role) for role, key in view.roles.items()}
    own_fields |= {view.commodity: question.commodity, view.snapshot.inputs[MAIN].time: question.when}
    for typed_name, value in question.details.items():
        if not (name := typed_name if typed_name in types else columns.get(fold(typed_name))):
            hint = suggestion(typed_name, view.details)
            raise Refusal("no_column", "There is no column '{column}'. {hint}", column=typed_name, hint=hint)
        if name in own_fields:
            if value is not None and not own_fields[name]:
                raise Refusal("own_field", "'{column}' has a field of its own. Give it there.", column=name)
            continue
        value = str(value).strip() or None if isinstance(value, str | int) else value
        if types[name] in ("int64", "float", "double") and value is not None:
            value = _number(name, tidied(str(value)))
            if name in view.prices and value <= 0:  # it has no ratio to the norm, and would pass for no price
                raise Refusal("not_positive", "{column} must be above 0. Correct it or leave it out.", column=name)
        elif isinstance(value, str):  # jp is JP, and no new route
            spellings = view.directory.ids(name, value)
            value = next((each for each in spellings if each.casefold() == value.casefold()), value)
        found[name] = value
    return found


def _number(column: str, text: str) -> float:
    digits = text.replace(",", "")
    if re.fullmatch(r"[-+]?\d{1,18}", digits) and re.fullmatch(NUMBER, text):
        return int(digits)
    if re.fullmatch(NUMBER, text) and re.match(r"[-+]?\.?\d", text) and math.isfinite(float(digits)):
        return float(digits)
    message = "'{text}' in {column} is not a number. Write it as 1234.5."
    raise Refusal("no_number", message, text=text[:40], column=column)
