"""A column's value as a sentence, such as "8 payments of the card in an hour; usually 1".

Scores, `explain`, the review queue and served pages all get their words here. The words of each language are in
`languages/`.
"""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from risk_pipeline.core.sample import Origin
from risk_pipeline.core.types import UNSEEN
from risk_pipeline.workflow.sections.scores import Reasons
from risk_pipeline.workflow.values import SECONDS

Value = float | str | None  # None or NaN for a missing value
# 12 to 16 digits, or 19, perhaps in groups. Firms' registration numbers have 18, and stay whole.
CARD_NUMBER = re.compile(r"(?<![\d.])(?:\d{15}|\d{8,12}|(?:\d{4}[ -]){3})(\d{4})(?!\d)")
MOST_REMEMBERED = 5000  # sentences of one column
TOO_LONG = 1e12  # a number of so many digits identifies an account, and is never written out


@functools.cache
def language_file(language: str) -> dict[str, Any]:
    """A language's words, with the English ones wherever it has none."""
    text = (Path(__file__).with_name("languages") / f"{language}.yaml").read_bytes()
    own = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    english = own if language == "en" else language_file("en")
    return english | own | {"phrases": english["phrases"] | own["phrases"]}


def masked(text: str) -> str:
    """The text, with only the last four digits of anything as long as a card number."""
    return CARD_NUMBER.sub(r"…\1", text)


@dataclass(frozen=True)
class Phrase:
    """How one column is put into words. In the texts, `{value}` and `{usual}` are filled in and nothing else is."""

    code: str  # the reason without its value. Columns that share a code count as one reason
    says: str
    missing: str
    exactly: Mapping[float | str, str] = field(default_factory=dict)  # the texts of particular values, such as 0
    unit: str = "number"  # or share, days, hour, weekday, or code for a number that is only a name
    compares: bool = True  # whether "; usually ..." follows
    convert: Callable[[Any], Any] | None = None  # from the column's numbers to those shown; it takes arrays too

    def shown(self, numbers: Any) -> Any:
        """Numbers as they are shown: whole, or to three significant digits, so that few sentences serve many rows."""
        numbers = self.convert(numbers) if self.convert else numbers
        digits = 2 if self.unit == "share" else 3  # as `_written` gives a share, or it would be rounded twice
        factor = 10.0 ** np.maximum(digits - 1 - np.floor(np.log10(np.fmax(np.abs(numbers), 1e-9))), 0)
        return np.rint(numbers * factor) / factor + 0.0  # adding zero turns -0.0 into 0.0


@dataclass(frozen=True)
class Wording:
    """The words for one model's columns in one language.

    A column's phrase is the user's `reasons.wording`, else the one in `phrases`, else one made from its origin.
    """

    origins: Mapping[str, Origin]
    usual: Mapping[str, Value]  # empty for a version from before these were stored
    settings: Reasons = field(default_factory=Reasons)
    language: str = "en"
    keys: Collection[str] = ()  # columns that identify something, and so have no usual value
    names: Mapping[str, str] = field(default_factory=dict)  # of columns and entities, where the user gives none
    phrases: Mapping[str, Phrase] = field(default_factory=dict)  # a recipe's own, by column
    _made: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def name(self, column: str) -> str:
        """What a reader calls this column or entity."""
        given: Any = self.settings.names.get(column)
        given = given.get(self.language) if isinstance(given, dict) else given
        return given or self.names.get(column) or column

    def phrase(self, column: str) -> Phrase:
        if column not in self._made:
            self._made[column] = self._users(column) or self.phrases.get(column) or self._of_origin(column)
        return self._made[column]

    def groups(self, columns: list[str]) -> dict[str, list[int]]:
        """The positions of these columns, by the code of their reason."""
        if (key := ("groups", tuple(columns))) not in self._made:
            groups: dict[str, list[int]] = {}
            for position, column in enumerate(columns):
                groups.setdefault(self.phrase(column).code, []).append(position)
            self._made[key] = groups
        return self._made[key]

    def sentence(self, column: str, value: Value) -> str:
        """The reason for one value of a column."""
        return self.sentences(column, [self._shown(self.phrase(column), value)])[0]

    def value(self, column: str, value: Value) -> str:
        """The value alone, with its unit; empty if it is missing."""
        phrase = self.phrase(column)
        return self._written(self._shown(phrase, value), phrase.unit)

    def sentences(self, column: str, values: list[Any]) -> list[str]:
        """The reason for each value. Numbers must be as `Phrase.shown` gives them."""
        known = self._made.setdefault((column, "sentences"), {})  # later batches meet the same values
        if len(known) > MOST_REMEMBERED:
            known.clear()
        return [known.get(value) or known.setdefault(value, self._sentence(column, value)) for value in values]

    def _sentence(self, column: str, value: Value) -> str:
        phrase, (usual, comparison) = self.phrase(column), self._usual(column)
        written = self._written(value, phrase.unit)
        text = (phrase.exactly.get(value) or phrase.says) if written and value is not None else phrase.missing
        text = text.replace("{usual}", usual or "?").replace("{value}", written)
        return text + comparison if written != usual else text

    def _usual(self, column: str) -> tuple[str, str]:
        """The usual value in writing, and the clause that gives it."""
        if (key := (column, "usual")) not in self._made:
            words, phrase = language_file(self.language), self.phrase(column)
            usual = self.value(column, self.usual.get(column))
            absent = words["usually_none" if self.origins[column].is_history else "usually_missing"]
            clause = words["usually"].format(reason="", usual=usual or absent)
            self._made[key] = usual, clause if phrase.compares and column in self.usual else ""
        return self._made[key]

    @staticmethod
    def _shown(phrase: Phrase, value: Value) -> Value:
        return value if value is None or isinstance(value, str) else float(phrase.shown(float(value)))

    def _written(self, value: Value, unit: str) -> str:
        if value is None or isinstance(value, str):
            return masked(value or "")
        if math.isnan(value):
            return ""
        if not abs(value) < TOO_LONG:
            return "…"
        if unit == "days":
            return self._duration(value * SECONDS["d"])
        if unit == "hour":
            return language_file(self.language)["hour"].format(hour=f"{value:02.0f}")
        if unit == "weekday":
            return language_file(self.language)["weekdays"][int(value) % 7]
        if unit == "share":
            return f"{_number(float(f'{value * 100:.2g}'))}%"
        return f"{value:.12g}" if unit == "code" else _number(value)

    def _duration(self, seconds: float) -> str:
        unit = next((unit for unit in "dhm" if abs(seconds) >= 2 * SECONDS[unit]), "s")
        return self._span(round(seconds / SECONDS[unit]), unit)

    def _span(self, count: int, unit: str) -> str:
        return language_file(self.language)["spans"][unit][count != 1].format(count=f"{count:,}")

    def _users(self, column: str) -> Phrase | None:
        """The user's words stand as they were written, since they may go into a letter to an applicant."""
        if not (text := self.settings.wording.get(column)):
            return None
        code = next(name for name, other in self.settings.wording.items() if other == text)
        absent = language_file(self.language)["usually_missing"]
        ours = self.phrases.get(column) or self._of_origin(column)
        return Phrase(code, text, text.replace("{value}", absent), unit=ours.unit, compares=False, convert=ours.convert)

    def _of_origin(self, column: str) -> Phrase:
        words, origin = language_file(self.language), self.origins[column]
        statistic, subject = _statistic(column, origin), self.name(column)
        if statistic not in words["phrases"] or subject != column:
            described = origin.words and subject == column
            unit = words["phrases"].get(statistic, {}).get("unit", "number")
            entry = words["phrases"]["described" if described else "own"] | {"unit": unit}
            subject = origin.words if described else subject
        else:
            entry = words["phrases"][statistic]
        noun, window = self.settings.noun, origin.window
        row, rows = words["nouns"].get(noun) or (noun, noun + "s" * noun.isascii())
        entity = self.name(origin.entity) if origin.entity else words["and"].join(map(self.name, origin.inputs))
        facts = {
            "name": subject,
            "entity": entity.replace("_", " ") if origin.entity else entity,
            "of": self.name(origin.of),
            "row": row,
            "rows": rows,
            "when": words["within"].format(span=self._span(int(window[:-1]), window[-1])) if window else words["ever"],
            "value": "{value}",
        }
        exactly = {key: text for key, text in entry.items() if not isinstance(key, str)} | {UNSEEN: words["unseen"]}
        return Phrase(
            column,
            entry["says"].format_map(facts),
            entry.get("missing", words["no_history"]).format_map(facts),
            {key: text.format_map(facts) for key, text in exactly.items()},
            "code" if column in self.keys else entry.get("unit", "number"),
            compares=column not in self.keys and origin.kind != "calendar",
        )


def _statistic(column: str, origin: Origin) -> str:
    """The column's key among a language's phrases, if it has one."""
    if origin.kind == "calendar":
        return column
    if origin.kind == "encoding" and column.endswith("_frequency"):
        return "frequency"
    return origin.statistic


def _number(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() else f"{value:.11f}".rstrip("0")
