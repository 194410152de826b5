"""What a table's columns probably mean, judged by their names and values."""

import re
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import pandas as pd

from risk_pipeline.names import fold

# Patterns over a name's words, as `_words` spaces them. Chinese and Korean have no spaces to go by.
_OUTCOME = r"\b(fraud\w*|default\w*|bad|target|label|chargeback|y|illicit)\b|欺诈|违约|标签|우범|사기|부도"
_STATUS = (
    r"\b(class|outcome|status|result|flag|dlq\w*|delinq\w*|risk|performance)\b"
    r"|逾期|风险|等级|是否|연체|여부"
)
_BAD = (
    r"\b(bad|fraud\w*|default\w*|(charged?|chg) ?off|written off|late|delinquent|unpaid|high risk)\b"
    r"|(?<![非无未低中])(风险|欺诈|违约|坏)"
)
_GOOD = r"\b(good|paid|repaid|performing|legit\w*|genuine|normal|clean|low risk)\b|正常|^好"
_NEGATION = r"\b(not?|non|never) (fully )?$"
_YES, _NO = {"1", "yes", "y", "t", "是"}, {"0", "no", "n", "f", "否"}
_ID = r"\b(id|key|no|number|ref|reference|uuid|unnamed)\b|^(row|index)$|\b(cc|card|acc\w+|trans\w*) num$|[号號]$|번호"
_CODE = (
    _ID
    + r"|\b(code|type|zip|postcode|mcc|category|mode|region|channel|branch|education|addr)\b"
    + r"|代码|类别|코드|부호"
)
_COUNT = r"\b(num(?!$)|^number|number of|no of|count|cnt|amount|amt|total|sum|avg|mean|rate|days|months|mths|since)\b"
_EVENT = (
    r"\b(time|date|datetime|timestamp|dt|ts|issued?|created|applied|application|opened|month|period|vintage)\b"
    r"|日期|时间|月份|일자|일시"
)
_OTHER_TIME = r"\b(birth|dob|last|next|earliest|end|due|updated|closed|expir\w+|settle\w+)\b|出生"
_AFTERMATH = (
    r"\b(last|pymnts?|paid|repaid|(?<!pub )rec|received|recover\w*|settle\w*|refund\w*|outstanding|prncp|accrued"
    r"|hardship|deferral|forbearance|(charged?|write|written) ?off|disputed?)\b|催收|核销|已还"
)
_LOOKS_BACK = r"\b(since|ever|prev\w*|prior|past|\d+)\b"  # as in inquiries_last_6m, which a bureau knew beforehand
_RECIPES = {  # by the words of the label
    "fraud": r"fraud|chargeback|欺诈|사기",
    "scorecard": r"\b(loan|credit\w*|default\w*|charged? ?off|written off|delinq\w*|dlq\w*|dpd)\b|违约|逾期|부도|연체",
}
_MONEY = r"\b(amount|amt|amnt|price)\b|金额|금액|^loan$"
_CLIENT = r"\b(customer|client|cust|user|account|acct|member|card|cc|borrower|payer|sender)\b|客户|卡号"
_PARTY = r"\b(terminal|merchant|device|ip|email|store|shop|payee|receiver|vendor)\b|商户|设备"
_PROTECTED = (
    r"\b(sex|gender|race|ethnic\w*|religion|marital|marriage|married|nationality|foreign worker|disability)\b"
    r"|性别|民族|婚姻|성별"
)
ROLES = {
    "owner": r"\b(importer|owner|consignee)\b|货主|收货人|수입자",
    "declarant": r"\b(declarant|broker)\b|申报单位|신고인",
    "operator": r"\b(operator|courier|carrier)\b|经营单位|특송업체",
    "overseas": r"\b(seller|exporter|overseas|consignor)\b|境外|해외거래처",
    "commodity": r"\b(hs|commodity|tariff)\b|商品编",
}
_SENTINELS = (-99999, -9999, -999, -99, 99, 999, 9999, 99999, 999999, 9999999)
_DIGITS = {"%Y%m%d": (1900_01_01, 2199_12_31), "%Y%m": (1900_01, 2199_12)}
_EXCEL_DAYS = (36_526, 51_136)  # the years 2000 to 2039
SHORTEST_SPAN, LONGEST_SPAN = timedelta(days=14), timedelta(days=20 * 365)
PLACEHOLDER_ORIGIN = date(2000, 1, 1)


def _words(name: str) -> str:
    name = re.sub(r"\.\d$", "", name)  # a repeated column means what the first does
    seams = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])|[\W_]+"
    return re.sub(seams, " ", name).lower().strip()


def _named(frame: pd.DataFrame, pattern: str, but: str = "$^") -> list[str]:
    return [name for name in frame if re.search(pattern, _words(name)) and not re.search(but, _words(name))]


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "if"


def _is_code(column: pd.Series) -> bool:
    return column.dtype.kind not in "fM" or (column.dtype.kind == "f" and (column.dropna() % 1 == 0).all())


@dataclass(frozen=True)
class LabelGuess:
    column: str
    values: list[str]  # the commonest first
    bad: list[str] = field(default_factory=list)
    good: list[str] = field(default_factory=list)
    evidence: int = 0  # 2 or more is enough to take it for the label
    sure_of_values: bool = True

    @property
    def recipe(self) -> str | None:
        words = _words(" ".join([self.column, *self.bad]))
        return next((recipe for recipe, pattern in _RECIPES.items() if re.search(pattern, words)), None)


def _senses(text: str) -> set[str]:
    """Whether the words speak of a bad outcome, a good one, both or neither."""
    words = _words(text)
    return {
        opposite if re.search(_NEGATION, words[: found.start()]) else sense
        for pattern, sense, opposite in ((_BAD, "bad", "good"), (_GOOD, "good", "bad"))
        for found in re.finditer(pattern, words)
    }


def _flag(name: str, counts: dict[str, int], evidence: int) -> LabelGuess | None:
    """A yes or no, perhaps beside one value for "not known". The name says what a yes means."""
    yes, no = ([value for value in counts if value.lower() in side] for side in (_YES, _NO))
    others = len(counts) - len(yes) - len(no)
    if not yes or not no or others > 1:
        return None
    yeses, noes = (sum(counts[value] for value in side) for side in (yes, no))
    said = senses if len(senses := _senses(name)) == 1 else None
    yes_is_bad = said == {"bad"} if said else yeses <= 2 * noes
    bad, good = (yes, no) if yes_is_bad else (no, yes)
    sure = not others and bool(said or yeses <= noes)
    return LabelGuess(name, list(counts), bad, good, evidence - (set(counts) != {"0", "1"}), sure)


def label_in(column: pd.Series) -> LabelGuess:
    """How the column would serve as the label. Without `bad`, it would not."""
    name, commonest = str(column.name), column.value_counts().head(21)
    counts = {f"{value:g}" if isinstance(value, float) else str(value): count for value, count in commonest.items()}
    values = list(counts)
    evidence = 3 if re.search(_OUTCOME, _words(name)) else 2 if re.search(_STATUS, _words(name)) else 0
    bad = [value for value in values if "bad" in _senses(value)]
    good = [value for value in values if _senses(value) == {"good"}]
    if not 2 <= len(values) <= 20 or column.dtype.kind == "M":
        return LabelGuess(name, values)
    if flag := _flag(name, counts, evidence):
        return flag
    if 0 < len(bad) < len(values):
        return LabelGuess(name, values, bad, good, evidence + 1 + bool(good))
    if len(values) == 2 or good:
        rest = [value for value in values if value not in good]
        return LabelGuess(name, values, rest if good else rest[-1:], good, evidence - 2, sure_of_values=False)
    return LabelGuess(name, values, values[-1:], [], -1, sure_of_values=False)


def labels(frame: pd.DataFrame) -> list[LabelGuess]:
    """The columns that could be the label, likeliest first. Of two alike, the plainer name wins."""
    guesses = (label_in(column) for _, column in frame.items() if column[:1000].nunique() <= 20)
    usable = (guess for guess in guesses if guess.bad and guess.evidence >= -(len(guess.values) == 2) * 2)
    return sorted(
        usable, key=lambda guess: (-guess.evidence, not guess.sure_of_values, len(_words(guess.column).split()))
    )


def id_of(frame: pd.DataFrame) -> str | None:
    """Rows that repeat exactly do not count against a key, since a run collapses them."""
    for name in identifiers_of(frame):
        if _is_code(frame[name]) and frame[name].notna().all() and frame[name].nunique() > len(frame) / 2:
            repeated = frame[frame[name].duplicated(keep=False)]
            if repeated.drop_duplicates()[name].is_unique:
                return name
    return None


@dataclass(frozen=True)
class TimeGuess:
    column: str
    times: pd.Series
    seconds_since: date | None = None
    date_format: str | None = None


def time_of(frame: pd.DataFrame) -> TimeGuess | None:
    """A full column of times, or of numbers that stand for them, that is long enough to test on later rows."""
    likely = _named(frame, _EVENT, but=f"{_OTHER_TIME}|{_COUNT}|{_ID}")
    dated = [name for name in _named(frame, "", but=_OTHER_TIME) if frame[name].dtype.kind == "M"]
    for name in sorted(dated, key=lambda name: name not in likely) + likely:
        column = frame[name].dropna()
        if len(column) < 0.99 * len(frame) or column.nunique() < 6:
            continue
        if column.dtype.kind == "M":
            guess = TimeGuess(name, column.dt.tz_localize(None))
        elif not _is_number(column):
            continue
        elif form := next((form for form, ends in _DIGITS.items() if column.between(*ends).all()), None):
            guess = TimeGuess(name, pd.to_datetime(column.astype("int64").astype(str), format=form, errors="coerce"))
        elif column.between(*_EXCEL_DAYS).all():
            guess = TimeGuess(name, pd.to_datetime(column, unit="D", origin="1899-12-30"), date_format="serial")
        elif column.between(6e8, 4e9).all() or (column.is_monotonic_increasing and column.between(0, 6e8).all()):
            origin = date(1970, 1, 1) if column.min() >= 6e8 else PLACEHOLDER_ORIGIN
            guess = TimeGuess(name, pd.Timestamp(origin) + pd.to_timedelta(column, "s"), origin)
        else:
            continue
        if guess.times.notna().all() and SHORTEST_SPAN <= guess.times.max() - guess.times.min() <= LONGEST_SPAN:
            return guess
    return None


def amount_of(frame: pd.DataFrame) -> str | None:
    others = r"\d$|income|salary|收入"  # a number marks one of a series, such as last month's bill
    return next((n for n in _named(frame, _MONEY, but=others) if _is_number(frame[n]) and frame[n].min() >= 0), None)


def entities_of(frame: pd.DataFrame) -> dict[str, str]:
    """Parties that come back, by name, the client first."""
    keys = frame[[name for name in _named(frame, "", but=_COUNT) if _is_code(frame[name])]]

    def returning(pattern: str, fewest: int) -> list[str]:
        return [n for n in _named(keys, pattern) if fewest <= keys[n].nunique() <= 0.95 * keys[n].count()]

    roles = {role: found[0] for role, pattern in ROLES.items() if (found := returning(pattern, 10))}
    if len(roles) >= 3:
        return roles
    found_by_word: dict[str, str] = {}
    for pattern in (_CLIENT, _PARTY):
        for name in returning(pattern, 20):
            word = re.search(pattern, _words(name))
            bare = word and _words(name).rstrip("0123456789 ") == word[0] and keys[name].nunique() >= 100
            if word and (bare or re.search(_ID, _words(name))):
                found_by_word.setdefault(word[1] or f"party_{len(found_by_word) + 1}", name)
    return found_by_word


def categories_of(frame: pd.DataFrame) -> list[str]:
    numeric = (name for name in _named(frame, _CODE, but=_COUNT) if _is_number(frame[name]))
    return [name for name in numeric if _is_code(frame[name]) and 2 < frame[name].nunique() <= len(frame) / 2]


def protected_of(frame: pd.DataFrame) -> list[str]:
    return _named(frame, _PROTECTED)


def aftermath_of(frame: pd.DataFrame) -> list[str]:
    """Columns whose names speak of what follows a decision."""
    return [name for name in _named(frame, _AFTERMATH, but=_LOOKS_BACK) if frame[name].nunique(dropna=False) > 1]


def identifiers_of(frame: pd.DataFrame) -> list[str]:
    return _named(frame, _ID, but=_COUNT)


def named_after(frame: pd.DataFrame, label: str) -> list[str]:
    """Columns such as fraud_type beside the label fraud. A name as common as `status` says nothing."""
    telling = len(fold(label)) > 3 and re.search(_OUTCOME, _words(label))
    return [name for name in frame if telling and f" {_words(label)} " in f" {_words(name)} "]


def special_values_of(frame: pd.DataFrame) -> dict[str, list[int]]:
    """Codes among measures: a few negatives set apart from zero, or a row of nines far from the rest."""
    found = {}
    for name, column in frame.items():
        if not _is_number(column) or len(values := np.unique(column.dropna())) < 4:
            continue
        negative = values[values < 0]
        codes = negative if len(negative) <= 3 and (negative % 1 == 0).all() else negative[:0]
        if len(codes) and codes.max() == -1 and len(values) < 20:  # a short scale that runs through zero
            codes = codes[:0]
        rest = np.abs(values[~np.isin(values, [*codes, *_SENTINELS])])
        far = [value for value in _SENTINELS if value in values and abs(value) > 3 * rest.max(initial=0)]
        if 2 < len(below := values[values < 90]) < len(values) and values[-1] <= 99 and below.max() < 30:
            far += list(values[values >= 90])  # the 96 to 99 of surveys and bureaus
        if common := [int(value) for value in sorted({*codes, *far}) if (column == value).sum() >= 3]:
            found[name] = common
    return found
