"""A commented workflow, drafted from the user's own file."""

import json
import re
import textwrap
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from risk_pipeline.core.sample import Sample
from risk_pipeline.draft import guesses
from risk_pipeline.draft.guesses import LabelGuess, TimeGuess
from risk_pipeline.errors import UserError
from risk_pipeline.features.labels import label_columns
from risk_pipeline.inputs import excel
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.pieces import Hints, pieces
from risk_pipeline.names import LABEL, fold, suggestion
from risk_pipeline.selection import leaks
from risk_pipeline.selection.leaks_settings import Leaks
from risk_pipeline.workflow.registry import recipes
from risk_pipeline.workflow.sections.label import Label
from risk_pipeline.workflow.sections.sources import Source

LEAK_ROWS = 200_000
FRAUD_DELAY, CREDIT_DELAY = timedelta(days=30), timedelta(days=365)
WIDTH = 108


def _flow(value: Any) -> str:
    """YAML on one line. Text is quoted unless it is a plain word, so it can never become a key or comment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    plain = r"(?!(?i:true|false|null)$)[^\W\d][\w./-]*( [\w./-]+)*|0|[1-9]\d*d?|\d{4}-[\d.-]+"
    if isinstance(value, str) and re.fullmatch(plain, value):
        return value
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False))


def _comment(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.fill(printable, WIDTH, initial_indent="# ", subsequent_indent="# ")


def _entry(why: str, off: bool = False, **keys: Any) -> str:
    """Keys under their comment, or nothing when none has a value. With `off`, they are only a suggestion."""
    lines = []
    for key, value in keys.items():
        if len(line := f"{key}: {_flow(value)}") > WIDTH and isinstance(value, dict):
            lines += [f"{key}:", *(f"  {_flow(name)}: {_flow(item)}" for name, item in value.items())]
        elif len(line) > WIDTH and isinstance(value, list):
            lines += [f"{key}:", *(f"  - {_flow(item)}" for item in value)]
        elif value:
            lines.append(line)
    return "\n".join([_comment(why), *("# " * off + line for line in lines)]) if lines else ""


def _read(source: Source, project: Path, label: str | None) -> tuple[Source, pa.Table, str]:
    """The source gains the order that its dates show, which a file of days 1 to 12 would leave open."""
    found = pieces(source, project)
    tables = [piece.read(Hints(expected=(label,) if label else ())) for piece in found]
    orders = {order for table in tables for order in json.loads(table.schema.metadata[b"day_first"])}
    source = source.model_copy(update={"day_first": orders.pop()}) if len(orders) == 1 else source
    try:
        return source, pa.concat_tables(tables, promote_options="permissive"), found[0].name
    except pa.ArrowException:  # files that disagree on a type; the run reconciles them
        return source, max(tables, key=len), found[0].name


def _label(frame: pd.DataFrame, wanted: str | None, where: str) -> LabelGuess:
    if not wanted:
        candidates = guesses.labels(frame)
        if candidates and candidates[0].evidence >= 2:
            return candidates[0]
        listed = ", ".join(f"{each.column} ({' / '.join(each.values[:3])})" for each in candidates[:10])
        raise UserError(
            f"{where}: no column is clearly the label. Name it with --label. Candidates: {listed or 'none'}."
        )
    if not (name := next((name for name in frame if fold(name) == fold(wanted)), None)):
        raise UserError(f"--label: {where} has no column '{wanted}'. {suggestion(wanted, frame.columns)}")
    if not (guess := guesses.label_in(frame[name])).bad:
        count = frame[name].nunique()
        raise UserError(f"--label: '{name}' in {where} has {count:,} distinct values. Name a column with 2 to 20.")
    return guess


def _labelled_table(source: Source, project: Path, label: str | None) -> tuple[Source, pa.Table, LabelGuess]:
    """Of a workbook's sheets, the one with the clearest label."""
    sheets = [] if source.sheet else excel.sheet_names(project / str(source.path))
    found, failures = [], []
    for each in [source.model_copy(update={"sheet": sheet}) for sheet in sheets if len(sheets) > 1] or [source]:
        try:
            settled, table, where = _read(each, project, label)
            found.append((settled, table, _label(table.to_pandas(), label, where)))
        except UserError as failure:
            failures.append(str(failure))
    if not found:
        raise UserError("\n".join(failures))
    return max(found, key=lambda each: each[2].evidence)


def _delay(time: TimeGuess, y: np.ndarray, usual: timedelta) -> timedelta | None:
    """The usual wait for labels, cut to fit the data. None if a test on the latest rows would lack a class."""
    y, times = y[time.times.index], time.times.to_numpy()
    delay = min(usual, timedelta(days=(time.times.max() - time.times.min()).days // 10))
    mature = ~np.isnan(y) & (times <= times.max() - np.timedelta64(delay))
    if not mature.any():
        return None
    cut = np.sort(times[mature])[int(0.8 * mature.sum())]
    sides = (y[mature & (times < cut - np.timedelta64(delay))], y[mature & (times >= cut)])
    return delay if all(min(side.sum(), (1 - side).sum()) >= 10 for side in sides) else None


def _leaks(frame: pd.DataFrame, y: np.ndarray) -> tuple[list[str], list[str]]:
    """The columns that would stop a run, and those that would be warned of."""
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[:: 1 + len(rows) // LEAK_ROWS]
    inputs = frame.select_dtypes(exclude=["datetime", "datetimetz", "object"], include=["number", "str"]).iloc[rows]
    if inputs.empty or min(y[rows].sum(), (1 - y[rows]).sum()) < leaks.FOLDS:
        return [], []
    result = leaks.select(Sample.of(inputs, y[rows]), Leaks(stop_at=0.98))
    suspects = inputs.columns[result.verdicts["likely_leak"].to_numpy()]
    giveaways = [name for name in suspects if f"'{name}'" in (result.stop or "")]
    return giveaways, [name for name in suspects if name not in giveaways]


def _label_entry(guess: LabelGuess, y: np.ndarray, delay: timedelta | None) -> str:
    why = f"The outcome to learn: {(y == 1).sum():,} bad rows and {(y == 0).sum():,} good."
    keys: dict[str, Any] = {"column": guess.column}
    if (guess.bad, guess.good) != (["1"], ["0"]) or not guess.sure_of_values:
        why += f" It holds: {'; '.join(guess.values)}."
        why += "" if guess.sure_of_values else " CHECK which are bad: the words do not say."
        keys |= {"bad": guess.bad} | ({"good": guess.good} if guess.good else {})
    if delay is not None:
        why += " CHECK known_after, the time until a row's outcome is known: too short a time flatters the test."
        keys["known_after"] = f"{delay.days}d"
    return _entry(why, label=keys)


def _time_entry(time: TimeGuess, off: bool) -> str:
    why = "When each row happened. The test is on the latest rows. Leave off the last month to run up to today."
    if off:
        why = "Too few early or late rows are labelled for a test by time. With `time`, add label.known_after."
    if time.seconds_since == guesses.PLACEHOLDER_ORIGIN:
        why += " CHECK seconds_since: the column seems to count seconds, and this start is made up."
    column = {"column": time.column, "seconds_since": str(time.seconds_since)} if time.seconds_since else time.column
    return _entry(why, off, time=column, months=f"{time.times.min():%Y-%m}..{time.times.max():%Y-%m}")


def _ignore_entry(leaking: list[str], party_ids: list[str], doubtful: list[str]) -> str:
    why = "Kept from the models. List under `ignore` any column that is filled in after the outcome."
    why += " Those listed seem to come after it, or to give it away." if leaking else ""
    for reason, names in {
        "These ids would be learned by heart": party_ids,
        "CHECK that these are known at scoring time": doubtful,
    }.items():
        why += f" {reason}: {', '.join(names)}." if names else ""
    return _entry(why, ignore=leaking + party_ids) or _comment(why)


def _source(path: Path, project: Path, reading: dict[str, Any]) -> Source:
    whole, project = path.absolute(), project.absolute()
    try:
        return Source(
            path=(whole.relative_to(project) if whole.is_relative_to(project) else whole).as_posix(),
            **reading,
        )
    except ValidationError as failure:
        raise UserError(f"{failure.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def draft(path: Path, project: Path, label: str | None = None, recipe: str | None = None, **reading: Any) -> str:
    """The workflow's text. `reading` holds keys of `table`, such as `encoding` and `sheet`."""
    if recipe and recipe not in recipes():
        raise UserError(f"--recipe: there is no recipe '{recipe}'. {suggestion(recipe, recipes())}")
    source, table, outcome = _labelled_table(_source(path, project, reading), project, label)
    meaning = Label(column=outcome.column, bad=outcome.bad, good=outcome.good or None)
    y = label_columns(table.select([outcome.column]), meaning, Clock(), None)[LABEL]
    frame = table.drop_columns([outcome.column]).to_pandas()
    id, time = guesses.id_of(frame), guesses.time_of(frame)
    frame = frame.drop(columns=[name for name in (id, time and time.column) if name])
    (giveaways, strong), later = _leaks(frame, y), guesses.aftermath_of(frame)
    leaking = {*giveaways, *guesses.named_after(frame, outcome.column)}
    if set(later).intersection(giveaways + strong):  # the file was taken after the outcomes, then
        leaking.update(later)
    doubtful = [name for name in dict.fromkeys(strong + later) if name not in leaking]
    ignore = [name for name in frame if name in leaking]
    frame = frame.drop(columns=ignore)
    entities, amount = guesses.entities_of(frame), guesses.amount_of(frame)
    like_payments = (time and entities) or (amount and np.nanmean(y) < 0.05)
    likely = outcome.recipe or ("fraud" if like_payments else "scorecard")
    delay = _delay(time, y, CREDIT_DELAY if likely == "scorecard" else FRAUD_DELAY) if time else None
    has_history = delay is not None and bool(entities)
    if has_history and set(entities) <= set(guesses.ROLES):
        likely = "supply_chain"
    party_ids = guesses.identifiers_of(frame[list(entities.values())]) if likely != "supply_chain" else []
    frame = frame.drop(columns=party_ids)
    categories = guesses.categories_of(frame)
    special = guesses.special_values_of(frame.drop(columns=categories))
    sheets = [name for name in excel.sheet_names(path) if source.sheet not in (None, name)]
    joins = [{"table": {"path": source.path, "sheet": sheet}, "key": id} for sheet in sheets if id]
    source = source.model_copy(update={"date_format": time.date_format}) if time else source
    settings = source.model_dump(exclude_defaults=True)
    entries = [
        _comment(f"Drafted from {len(table):,} rows. Each key is a guess: check it."),
        _entry(f"One of: {', '.join(recipes())}.", recipe=recipe or likely),
        _entry("A file or glob, relative to the project.", table=settings if len(settings) > 1 else source.path),
        _entry("The other sheets can add columns, if they hold the key.", off=True, join=joins),
        _entry("Unique in every row.", id=id) or _comment("No column is a unique key. The nightly run needs an `id`."),
        _time_entry(time, off=delay is None) if time else "",
        _label_entry(outcome, y, delay),
        _entry("The money at stake.", amount=amount),
        _entry(
            "Parties that come back. With `time`, each gets history.",
            entities={k: [v] for k, v in entities.items()},
        ),
        _entry("Numbers whose names say that they are codes.", categories=categories),
        _entry("Values that look like codes among measures. Each gets its own bin.", special_values=special),
        _ignore_entry(ignore, party_ids, doubtful),
        _entry(
            "Kept from every model, with results reported by their groups.",
            protected=guesses.protected_of(frame),
        ),
        _entry(
            "Without `time` and `entities` there is no history, so no need to compare with a model that lacks it.",
            models={"no_history": False} if (recipe or likely) == "fraud" and not has_history else None,
        ),
    ]
    return "\n\n".join(filter(None, entries)) + "\n"
