"""The one rule for keys and codes: letter case and padding with zeros never tell two of them apart.

Values are respelled as they come in, so that joins, history and SQL expressions can all compare them exactly.
"""

import re
import threading
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import NUMERAL, loose, loose_text, map_distinct
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.contract import Spelling
from risk_pipeline.inputs.kinds import Column

MANY = 0.05  # the share of keys in two letter cases past which these may be meant as different keys
CHOOSE = "Say which in the table's settings: spelling: {{{0}: loose}} if they are one, or {{{0}: exact}} if not."


class Seen:
    """The spelling that each value first had, for the keys and codes that no rule describes."""

    def __init__(self, stored: Callable[[str], Iterable[Column]] = lambda key: ()) -> None:
        self._stored, self._lock = stored, threading.Lock()
        self._spellings: dict[str, dict[str, str]] = {}

    def __reduce__(self) -> tuple[type, tuple[Callable[[str], Iterable[Column]]]]:
        return Seen, (self._stored,)

    def of(self, key: str) -> dict[str, str]:
        with self._lock:
            if key not in self._spellings:
                values = [value for column in self._stored(key) for value in pc.unique(column).drop_null().to_pylist()]
                self._spellings[key] = {loose_text(value): value for value in reversed(values)}
            return self._spellings[key]


def speller(spelling: Spelling, seen: Callable[[], dict[str, str]], is_key: bool) -> Callable[[str], str]:
    """The function from any spelling of a value to the contract's."""
    recase: Callable[[str], str] = {"lower": str.lower, "upper": str.upper}.get(spelling.case or "", str)

    def spell(text: str) -> str:
        text = spelling.value_labels.get(text, text)
        if spelling.digits and text.isascii() and text.isdigit():
            return text.lstrip("0").zfill(spelling.digits if spelling.padded else min(spelling.digits, len(text)))
        if spelling.zeros_count and NUMERAL.fullmatch(text):
            return text
        if spelling.first_seen and (is_key or NUMERAL.fullmatch(text)):
            return seen().setdefault(loose_text(text), recase(text))
        return recase(text)

    return spell


def respelled_values(column: Column, spelling: Spelling, spell: Callable[[str], str]) -> Column:
    """The column itself where it needs no change, which is found without looking at each value in Python."""
    doubtful = spelling.first_seen or bool(spelling.value_labels)
    if spelling.case and not doubtful:
        doubtful = not (pc.utf8_lower if spelling.case == "lower" else pc.utf8_upper)(column).equals(column)
    if spelling.digits and not doubtful:
        digits = column.filter(pc.ascii_is_decimal(column))
        odd = digits.filter(pc.not_equal(pc.binary_length(digits), spelling.digits))
        too_short = spelling.padded and len(odd) and pc.min(pc.binary_length(odd)).as_py() < spelling.digits
        doubtful = too_short or pc.any(pc.starts_with(odd, "0")).as_py()
    return map_distinct(column, spell) if doubtful else column


def numerals(column: Column) -> pa.Array:
    """The distinct values that a program would take for whole numbers, or strip of their last zeros."""
    likely = pc.unique(column.filter(pc.or_(pc.ascii_is_decimal(column), pc.ends_with(column, "0"))))
    return likely.filter(pc.match_substring_regex(likely, f"^{NUMERAL.pattern}$"))


def twins(distinct: pa.Array) -> list[tuple[str, str]]:
    """Pairs of values that are two spellings of one."""
    folded = loose(distinct)
    if len(pc.unique(folded)) == len(distinct):
        return []
    first = distinct.take(pc.index_in(folded, folded))
    later = pc.not_equal(first, distinct)
    return list(zip(first.filter(later).to_pylist(), distinct.filter(later).to_pylist(), strict=True))


def refuse_padded_twins(column: Column, name: str, where: str) -> None:
    """One file that has both 007 and 7 may mean two clients by them."""
    digits = pc.unique(column.filter(pc.ascii_is_decimal(column)))
    if pc.any(pc.starts_with(digits, "0")).as_py() and (pairs := twins(digits)):
        raise UserError(
            f"{where}, column '{name}' holds both '{pairs[0][0]}' and '{pairs[0][1]}', which may be one value or two. "
            f"{CHOOSE.format(name)} If the column holds amounts, list it under the table's `numbers`."
        )


def settled_spelling(name: str, files: Sequence[tuple[str, pa.Array]], role: str, choice: str | None) -> Spelling:
    """From each file's name and distinct values. `role` is id, key or code, and `choice` the user's setting."""
    if choice == "exact":
        return Spelling(zeros_count=True)
    zeros = _zeros([numerals(values) for _, values in files])
    if zeros.first_seen and choice != "loose":
        for where, values in files:
            if role != "id":
                refuse_padded_twins(values, name, where)
            if role == "id" or any(NUMERAL.fullmatch(first) for first, _ in twins(values)):
                zeros = Spelling(zeros_count=True)
    if role == "code":
        return zeros
    values = pa.chunked_array([values for _, values in files], pa.string())
    is_lower, is_upper = (recase(values).equals(values) for recase in (pc.utf8_lower, pc.utf8_upper))
    if is_lower or is_upper:
        return zeros.model_copy(update={"case": None if is_lower == is_upper else "lower" if is_lower else "upper"})
    if choice != "loose" and (role == "id" or _are_tokens(values)):
        return zeros
    for where, distinct in files if choice != "loose" else ():
        if len(pairs := twins(distinct)) > max(1, MANY * len(distinct)):
            raise UserError(
                f"{where}, column '{name}': {len(pairs):,} keys differ from another only in letter case, "
                f"such as '{pairs[0][0]}' and '{pairs[0][1]}'. They may be one key or two. {CHOOSE.format(name)}"
            )
    return zeros.model_copy(update={"first_seen": True})


def _zeros(files: list[pa.Array]) -> Spelling:
    """A file without any leading zero may have lost them, so it says nothing against the others' padding."""
    padded, shortest, shortest_beside_zeros = set[int](), list[int](), list[int]()
    for values in files:
        if pc.any(pc.match_substring(values, ".")).as_py():
            return Spelling(first_seen=True)
        if len(values):
            lengths = pc.binary_length(values)
            own = set(pc.unique(lengths.filter(pc.starts_with(values, "0"))).to_pylist()) - {1}
            padded |= own
            (shortest_beside_zeros if own else shortest).append(pc.min(lengths).as_py())
    if not padded:
        return Spelling(digits=min(shortest, default=0))
    if padded == {min(shortest_beside_zeros)}:
        return Spelling(digits=padded.pop(), padded=True)
    return Spelling(first_seen=True)


def _are_tokens(values: pa.ChunkedArray) -> bool:
    """Random ids such as 0a1Bc9XyZ, whose letter case is part of them."""
    sample = values[:200].to_pylist()
    tokens = [each for each in sample if re.fullmatch(r"(?=.*\d)(?=.*[a-z]\d*[A-Z])[\w+/=-]+", each[:100])]
    shapes = {re.sub(r"\d+", "0", each) for each in tokens}
    return len(shapes) > max(3, len(sample) / 4)
