"""Which column says when a row happened, and the finest form in which the file has it."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.column_guesses import is_number, is_text, may_be_code, spread_rows
from risk_pipeline.draft.draft_text import sql_name
from risk_pipeline.inputs.times import times_of_day, unix_times

PLACEHOLDER_ORIGIN = date(2000, 1, 1)
LONGEST_SPAN = timedelta(days=30 * 365)
DIGITS = {"%Y%m%d": (1900_01_01, 2199_12_31), "%Y%m": (1900_01, 2199_12), "%y%m%d": (1_01, 99_12_31)}
EXCEL_DAYS = (36_526, 51_136)  # the years 2000 to 2039
UNITS = {"seconds": "s", "minutes": "min", "hours": "h", "days": "D", "weeks": "W", "months": "M"}


@dataclass(frozen=True)
class TimeGuess:
    column: str
    times: pd.Series  # for every row of the file
    settings: dict[str, str] = field(default_factory=dict)  # further keys of `time`
    date_format: str | None = None  # what its table needs
    formula: str | None = None  # where the column is derived
    copies: list[str] = field(default_factory=list)  # columns that say the same in another form
    rivals: list[str] = field(default_factory=list)  # other times that it might have been

    @property
    def span(self) -> timedelta:
        return self.times.max() - self.times.min()

    @property
    def key(self) -> Any:
        if self.settings.get("unit") == "seconds":
            return {"column": self.column, "seconds_since": self.settings["since"]}
        return {"column": self.column, **self.settings} if self.settings else self.column

    @property
    def sql(self) -> str:
        """The row's instant, in an expression."""
        return "_time" if self.settings else sql_name(self.column)


def time_of(frame: pd.DataFrame, since: date | None = None) -> TimeGuess | None:
    """The time by which the file is sorted, or else one that is named like an event's; of several, the latest."""
    full = [name for name in frame if frame[name].count() >= 0.99 * len(frame)]
    found = [each for each in times_in(frame[full]) if each.span <= LONGEST_SPAN]
    usable = [each for each in found if not hints.says(each.column, hints.OTHER_TIME) or is_sorted(each.times)]
    usable = usable or list(
        filter(None, [_from_parts(frame[full]) or _counter(frame[full], since or PLACEHOLDER_ORIGIN)])
    )
    if not usable:
        return None
    best = max(usable, key=lambda t: (is_sorted(t.times), hints.says(t.column, hints.EVENT), t.times.median()))
    alike = [best, *(each for each in found if each is not best and _agree(each.times, best.times))]
    finest = max(alike, key=lambda each: (round(np.log(spread_rows(each.times).nunique())), not each.date_format))
    if (finest.times.dropna() == finest.times.dropna().dt.normalize()).all():
        finest = _with_time_of_day(finest, frame[full])
    copies = [each.column for each in alike if each.column != finest.column]
    rivals = [each.column for each in usable if all(each is not other for other in alike)]
    return replace(finest, copies=[*finest.copies, *copies], rivals=rivals)


def times_in(frame: pd.DataFrame) -> list[TimeGuess]:
    """The columns that hold dates or times, in any form that a table can be read with."""
    found = (_as_time(str(name), column) for name, column in frame.items() if column.count())
    return [each for each in found if each and spread_rows(each.times).nunique() >= 4]


def _as_time(name: str, column: pd.Series) -> TimeGuess | None:
    if column.dtype.kind == "M":
        return TimeGuess(name, column.dt.tz_localize(None))
    is_named = hints.says(name, hints.EVENT, but=f"{hints.COUNT}|{hints.ID}")
    some = spread_rows(column).dropna()
    if is_text(column):
        if not len(some) or not some.str.fullmatch(r"\d{6}( 00:00:00)?").all() or not is_named:
            return None
        column, some = pd.to_numeric(column.str[:6], errors="coerce"), some.str[:6].astype(int)
    if not is_number(column) or not len(some) or hints.is_id(name):
        return None
    for form, ends in DIGITS.items():
        # Many different numbers are not all real days by chance, but they may well all be real months.
        is_evident = is_named or (form != "%Y%m" and some.nunique() >= 100)
        if is_evident and some.between(*ends).all() and _from_digits(some, form).notna().all():
            return TimeGuess(name, _from_digits(column, form), date_format=form if form == "%y%m%d" else None)
    if is_named and some.between(*EXCEL_DAYS).all():
        return TimeGuess(name, pd.to_datetime(column, unit="D", origin="1899-12-30"), date_format="serial")
    if (instants := unix_times(pa.array(column), {10, 13, 16, 19})) is None:
        return None
    times = instants.to_pandas().dt.tz_localize(None).set_axis(column.index)
    is_recent = times.min() > pd.Timestamp("1995") and times.max() < pd.Timestamp.now() + timedelta(days=2)
    if is_named or (is_recent and some.nunique() > 0.9 * len(some) and times.max() - times.min() > timedelta(days=1)):
        return TimeGuess(name, times, date_format="unix" if some.max() < 1e11 else None)
    return None


def _from_digits(column: pd.Series, form: str) -> pd.Series:
    codes, distinct = pd.factorize(column)
    days = pd.to_datetime([f"{value:06.0f}" for value in distinct], format=form, errors="coerce")
    return pd.Series(days.array.take(codes, allow_fill=True), column.index)


def is_sorted(values: pd.Series) -> bool:
    ranks = spread_rows(values).dropna().rank().to_numpy()
    return bool(
        len(ranks) > len(spread_rows(values)) / 2
        and np.ptp(ranks)
        and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.99
    )


def _agree(one: pd.Series, other: pd.Series) -> bool:
    """Whether they tell the same moment: one is the other's day or month, or they differ by a fixed shift."""
    one, other = spread_rows(one), spread_rows(other)
    if (one - other).std() < timedelta(hours=1):
        return True
    for coarse, fine in ((one, other), (other, one)):
        for unit in ("D", "M"):
            if (coarse.to_numpy() == fine.to_numpy().astype(f"datetime64[{unit}]")).mean() > 0.99:
                return True
        if (coarse == coarse.dt.normalize()).all() and (fine - coarse).between(
            *pd.to_timedelta([-0.6, 1.6], "D")
        ).all():
            return True  # the day in another time zone
    return False


def _with_time_of_day(guess: TimeGuess, frame: pd.DataFrame) -> TimeGuess:
    for name in (
        name for name in frame if is_text(frame[name]) and frame[name][:200].str.contains(r"^\d\d?:\d\d").all()
    ):
        hours = times_of_day(pa.array(frame[name], pa.string())).to_pandas().set_axis(frame.index)
        if hours.count() == frame[name].count():
            settings = guess.settings | {"time_of_day": name}
            return replace(guess, times=guess.times + hours, settings=settings, copies=[*guess.copies, name])
    return guess


def _from_parts(frame: pd.DataFrame) -> TimeGuess | None:
    """A year, a month and a day in three columns side by side."""
    ranges = {"year": (1970, 2100), "month": (1, 12), "day": (1, 31)}
    for at in range(frame.shape[1] - 2):
        three = frame.iloc[:, at : at + 3]
        for names in (list(three), list(three)[::-1]) if all(each.kind == "i" for each in three.dtypes) else ():
            parts = three[names].set_axis(list(ranges), axis=1)
            fits = all(parts[part].between(*ends).all() for part, ends in ranges.items()) and parts["day"].max() > 27
            if fits and (days := pd.to_datetime(parts, errors="coerce")).notna().all():
                formula = f"make_date({', '.join(map(sql_name, names))})"
                return TimeGuess(hints.fresh("event_date", frame), days, formula=formula, copies=names)
    return None


def _counter(frame: pd.DataFrame, since: date) -> TimeGuess | None:
    """A count of seconds, hours or days from a start that the file does not give."""
    for name in sorted(frame, key=lambda name: not hints.says(name, hints.EVENT)):
        column = frame[name].dropna()
        if not is_number(column) or hints.is_id(name) or not column.between(0, 6e8).all() or column.nunique() < 6:
            continue
        if _counts_time(name, column):
            unit = _unit(name, column)
            elapsed = pd.to_timedelta(column * 30.44, "D") if unit == "months" else pd.to_timedelta(column, UNITS[unit])
            settings = {"since": str(since), "unit": unit}
            if elapsed.max() <= LONGEST_SPAN:
                return TimeGuess(name, (pd.Timestamp(since) + elapsed).reindex(frame.index), settings)
    return None


def _counts_time(name: str, counts: pd.Series) -> bool:
    """A file may also be sorted by an amount, so without a name it takes a daily rhythm or unbroken steps."""
    if hints.says(name, r"^(time ?)?(step|stamp)$"):
        return True
    steps, is_named = counts.nunique(), hints.says(name, hints.EVENT, but=hints.COUNT)
    is_unbroken = (
        counts.min() <= 1 and 20 <= steps <= len(counts) / 10 and 0.9 * counts.max() <= steps <= counts.max() + 1
    )
    if counts.is_monotonic_increasing:
        return is_named or is_unbroken or bool(_unit_by_rhythm(counts))
    return may_be_code(counts) and (is_unbroken or is_named) and bool(_unit_by_rhythm(counts))


def _unit(name: str, counts: pd.Series) -> str:
    said = next((unit for unit in UNITS if hints.says(name, rf"\b{unit}?\b")), None)
    return said or _unit_by_rhythm(counts) or ("seconds" if counts.max() > 20_000 else "days")


def _unit_by_rhythm(counts: pd.Series) -> str | None:
    """The unit in which the traffic repeats every 24 hours, if there is one."""
    for unit, per_hour in {"hours": 1, "minutes": 60, "seconds": 3600}.items():
        hours = ((counts - counts.min()) // per_hour).astype(int)
        if not 72 < hours.max() < len(counts) / 2 or (traffic := pd.Series(np.bincount(hours)).rank()).nunique() < 4:
            continue
        # Round values are commoner in many a measure, but they would repeat after 12 or 30 steps too.
        if traffic.autocorr(24) > max(traffic.autocorr(12), traffic.autocorr(30), 0) + 0.2:
            return unit
    return None
