"""One file's cells: where they are, what they show of the file's conventions, and its columns of text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import map_distinct
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.contract import ColumnContract
from risk_pipeline.inputs.kinds import Column, Hints
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.sources import Source

_GAPS = ["N/A", "N.A.", "#N/A", "#NA", "<NA>", "NULL", "(null)", "NaN", "NaT", "\\N", "?", "--", "–", "—"]
_GAPS += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "(blank)"]
GAPS = {"", *_GAPS, *map(str.lower, _GAPS), "Null", "NAN", "N/a"} - {"nat"}
GAPS_AMONG_NUMBERS = {"NA", "na", "None", "none", "NONE", "-", ".", "nil", "missing", "Missing"}
DOUBTFUL_WORDS = GAPS | {"NA", "-"}  # in text, these may or may not mean that there is no value
NUMBER_OR_FLAG = re.compile(r"(?i)-?[0-9.]+|true|false")
_PLACE = re.compile("country|nation|region|continent|origin|国|국가", re.I)
_FLOATED_CODE = r"^(-?(?:0|[1-9]\d*))\.0$"


class Ambiguous(UserError):
    """The column reads in two ways. Another column, or another file, may yet show which is meant."""


def without(text: Column, words: Collection[str]) -> Column:
    gaps = pc.is_in(text, pa.array(list(words), pa.string()))
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def doubtful_gaps(name: str, values: list[str]) -> set[str]:
    """NA is also Namibia and North America, and a dash is a value where there is a plus."""
    others = set(values) - {"NA", "-"}
    places = _PLACE.search(name) or (others and all(re.fullmatch("[A-Za-z]{2}", each) for each in others))
    return {word for word, is_value in (("NA", places), ("-", "+" in others)) if not is_value}


def _composed(text: Column) -> Column:
    """One spelling for what looks alike: é as one character, and a no-break space as a space."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return map_distinct(text, lambda each: unicodedata.normalize("NFC", each).replace("\xa0", " "))


@dataclass
class Cells:
    """Copies of one file's `Cells` share `shown` and `notes`."""

    where: str
    source: Source
    zone: str = "UTC"
    row_number: Callable[[int], int] = (1).__add__
    delimiter: str = ","
    hints: Hints = field(default_factory=Hints)
    is_typed: bool = False  # the file says which columns are text, so it has its own way to say that there is no value
    infers: bool = True  # its text may turn out to be numbers or times
    last_try: bool = False  # every other column has been read, so no more will be shown
    shown: defaultdict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))  # by convention
    notes: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))  # for the contract

    def place(self, name: str, position: int) -> str:
        return f"{self.where}, row {self.row_number(position):,}, column '{name}'"

    def rule(self, name: str) -> ColumnContract | None:
        return self.hints.rules.get(fold(name))

    def is_key(self, name: str) -> bool:
        return fold(name) in self.hints.keys

    def chosen_spelling(self, name: str) -> str | None:
        return next((choice for key, choice in (self.source.spelling or {}).items() if fold(key) == fold(name)), None)

    def convention(self, name: str, possible: Collection[Any], usual: Any = None) -> Any:
        """What the file's other columns show, or else earlier files, or else is usual. None if nothing tells."""
        if not self.last_try:
            return None
        for shown in (self.shown[name], self.hints.conventions.get(name, ())):
            if shown:
                left = set(shown).intersection(possible)
                return left.pop() if len(left) == 1 else None
        return usual

    def text(self, name: str, cells: Column) -> Column:
        """A column of text, or of codes into a dictionary of it, in its plain spelling."""
        if not pa.types.is_dictionary(cells.type):
            if len(cells) < 10_000 or len(pc.unique(cells[:2000])) > 1000:
                return self._tidied(name, cells)
            coded = pa.table([cells], [name])[0].dictionary_encode()  # a category: tidy each value once
        else:
            coded = pa.table([cells], [name])[0]
        coded = coded.combine_chunks()
        tidied = self._tidied(name, coded.dictionary.cast(pa.string()))
        return cells if cells.type == pa.string() and tidied.equals(coded.dictionary) else tidied.take(coded.indices)

    def _tidied(self, name: str, cells: Column) -> Column:
        self.notes[name]["is_typed"] = self.is_typed
        text = _composed(pc.utf8_trim_whitespace(cells))
        if pc.any(pc.starts_with(text, '="')).as_py():  # how exports keep Excel from reading a code as a number
            text = pc.replace_substring_regex(text, '^="([^"]*)"$', r"\1")
        if pc.any(pc.ends_with(text, ".0")).as_py():  # the code 7, saved from a column of floats
            text = pc.replace_substring_regex(text, _FLOATED_CODE, r"\1")
        if self.source.missing is not None:
            text = without(text, {"", *(re.sub(_FLOATED_CODE, r"\1", word) for word in self.source.missing)})
        elif held := set(pc.unique(text.filter(pc.is_in(text, pa.array(list(DOUBTFUL_WORDS))))).to_pylist()):
            missing = held & self._missing_words(name, text, held)
            self.notes[name]["words"] = {word: word in missing for word in sorted(held - {""})}
            text = without(text, missing)
        return text

    def _missing_words(self, name: str, text: Column, held: set[str]) -> set[str]:
        """A word keeps the meaning that it first had. A new one means no value, unless all comes with types."""
        rule = self.rule(name)
        if rule and rule.words is not None:
            values = (held if rule.is_typed else {"Null"}) if self.is_typed else set()  # a surname
            return {word for word in held if not word or rule.words.get(word, word not in values)}
        if self.is_typed and not rule:
            return {""}
        return (
            GAPS if held <= GAPS else GAPS | doubtful_gaps(name, pc.unique(without(text, GAPS)).drop_null().to_pylist())
        )
