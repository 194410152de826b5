"""Which column is the label, and which of its values are bad. Only words can tell."""

import re
from dataclasses import dataclass, field

import pandas as pd

from risk_pipeline.core.label_words import senses
from risk_pipeline.draft.name_hints import OUTCOME, words
from risk_pipeline.errors import UserError
from risk_pipeline.names import fold, suggestion

_STATUS = (
    r"\b(class|outcome|status|result|flag|dlq\w*|delinq\w*|risk|performance)\b"
    r"|逾期|风险|等级|是否|연체|여부"
)
_YES, _NO = {"1", "yes", "y", "t", "是"}, {"0", "no", "n", "f", "否"}
_RUNNING = r"\b(current|active|open|up to date)\b"  # good so far, which must do where no value says more
MOST_VALUES = 20


@dataclass(frozen=True)
class LabelGuess:
    column: str
    values: list[str]  # the commonest first
    bad: list[str] = field(default_factory=list)
    good: list[str] = field(default_factory=list)
    evidence: int = 0  # 2 or more is enough to take it for the label
    sure_of_values: bool = True

    @property
    def unlabelled(self) -> list[str]:
        return [value for value in self.values if self.good and value not in (*self.bad, *self.good)]


def _senses(text: str) -> set[str]:
    return senses(words(text))


def _flag(name: str, counts: dict[str, int], evidence: int) -> LabelGuess | None:
    """A yes or no, perhaps beside one value for "not known". The name says what a yes means."""
    yes, no = ([value for value in counts if value.lower() in side] for side in (_YES, _NO))
    others = len(counts) - len(yes) - len(no)
    if not yes or not no or others > 1:
        return None
    yeses, noes = (sum(counts[value] for value in side) for side in (yes, no))
    said = meant if len(meant := _senses(name)) == 1 else None
    yes_is_bad = said == {"bad"} if said else yeses <= 2 * noes
    bad, good = (yes, no) if yes_is_bad else (no, yes)
    sure = not others and bool(said or yeses <= noes)
    return LabelGuess(name, list(counts), bad, good, evidence - (set(counts) != {"0", "1"}), sure)


def label_in(column: pd.Series, counted: pd.Index | None = None) -> LabelGuess:
    """How the column would serve as the label; without `bad`, it would not. Values are counted in these rows."""
    name, listed = str(column.name), column.dropna().drop_duplicates()[: MOST_VALUES + 1].sort_values()
    commonest = (column if counted is None else column[counted]).value_counts().reindex(listed, fill_value=0)
    commonest = commonest.sort_values(ascending=False, kind="stable")
    counts = {f"{value:g}" if isinstance(value, float) else str(value): count for value, count in commonest.items()}
    values = list(counts)
    evidence = 3 if re.search(OUTCOME, words(name)) else 2 if re.search(_STATUS, words(name)) else 0
    bad = [value for value in values if "bad" in _senses(value)]
    good = [value for value in values if _senses(value) == {"good"}]
    if not 2 <= len(values) <= MOST_VALUES or column.dtype.kind == "M":
        return LabelGuess(name, values)
    if flag := _flag(name, counts, evidence):
        return flag
    if 0 < len(bad) < len(values):
        others = [value for value in values if value not in bad]
        standing = good or [value for value in others if re.search(_RUNNING, words(value))]
        return LabelGuess(name, values, bad, standing, evidence + 1 + bool(good), len(standing or [0]) == len(others))
    if len(values) == 2 or good:
        rest = [value for value in values if value not in good]
        return LabelGuess(name, values, rest if good else rest[-1:], good, evidence - 2, sure_of_values=False)
    return LabelGuess(name, values, values[-1:], [], -1, sure_of_values=False)


def _candidates(frame: pd.DataFrame) -> list[LabelGuess]:
    """The columns that could be the label, likeliest first. Of two alike, the plainer name wins."""
    guesses = (label_in(column) for _, column in frame.items() if column[:1000].nunique() <= MOST_VALUES)
    usable = (guess for guess in guesses if guess.bad and guess.evidence >= -(len(guess.values) == 2) * 2)
    return sorted(
        usable, key=lambda guess: (-guess.evidence, not guess.sure_of_values, len(words(guess.column).split()))
    )


def label_of(frame: pd.DataFrame, wanted: str | None, where: str) -> LabelGuess:
    if not wanted:
        candidates = _candidates(frame)
        if candidates and candidates[0].evidence >= 2:
            return candidates[0]
        listed = ", ".join(f"{each.column} ({' / '.join(each.values[:3])})" for each in candidates[:10])
        raise UserError(
            f"{where}: no column is clearly the label. Name it with --label. Candidates: {listed or 'none'}."
        )
    if not (name := next((name for name in frame if fold(name) == fold(wanted)), None)):
        raise UserError(f"--label: {where} has no column '{wanted}'. {suggestion(wanted, frame.columns)}")
    if not (guess := label_in(frame[name])).bad:
        count = frame[name].nunique()
        raise UserError(f"--label: '{name}' in {where} has {count:,} distinct values. Name a column with 2 to 20.")
    return guess
