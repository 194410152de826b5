"""A commented workflow, drafted from the user's own files. It proposes; a run then chooses on its training rows."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from risk_pipeline.draft import column_guesses as columns
from risk_pipeline.draft import given_files
from risk_pipeline.draft.draft_text import comment, entry, listed, sql_name, written
from risk_pipeline.draft.findings import Findings
from risk_pipeline.draft.given_files import File
from risk_pipeline.draft.label_guess import label_of
from risk_pipeline.draft.parties import windows_of
from risk_pipeline.draft.time_guess import PLACEHOLDER_ORIGIN, TimeGuess, time_of
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.registry import recipes
from risk_pipeline.workflow.sections.features import History

# In multiples of the label's delay: the shortest file that can wait for its labels, and that can also leave a gap.
SPAN_TO_WAIT, SPAN_FOR_GAP = 1.8, 3
STILL_DELIVERED = timedelta(days=4 * 365)  # an older file is an archive, and open months would only be empty
SMALL = 150_000  # rows
SOON = timedelta(days=90)  # an archive was likely taken after so short a wait, but not after a loan's


def draft(
    path: Path | str,
    project: Path,
    label: str | None = None,
    recipe: str | None = None,
    children: Sequence[Path | str] = (),
    known_after: timedelta | None = None,
    since: date | None = None,
    **reading: Any,
) -> str:
    """The workflow's text. `since` is the start of a time that is a counter.

    `reading` holds keys of the main `table`, such as `encoding` and `sheet`.
    """
    if recipe and recipe not in recipes():
        raise UserError(f"--recipe: there is no recipe '{recipe}'. {suggestion(recipe, recipes())}")
    main, column, others = _labelled_file(path, project, label, reading)
    shared = {
        key: value for key, value in reading.items() if key in ("encoding", "decimal", "day_first", "date_format")
    }
    others += [
        given_files.read(source, project)
        for child in children
        for source in given_files.sources_in(child, project, shared)
    ]
    found = Findings(main, column, time_of(main.frame.drop(columns=column), since), others, recipe, known_after)
    entries = (*_tables(found), _time(found), *_label(found), *_features(found), _models(found), *_columns(found))
    return "\n\n".join(filter(None, entries)) + "\n"


def _labelled_file(
    path: Path | str, project: Path, label: str | None, reading: dict[str, Any]
) -> tuple[File, str, list[File]]:
    """The file, its label, and a workbook's other sheets. The sheet with the clearest label is the main one."""
    read, found, failures = [], [], []
    for source in given_files.sources_in(path, project, reading):
        try:
            read.append(file := given_files.read(source, project, label))
            found.append((label_of(file.frame, label, file.where), file))
        except UserError as failure:
            failures.append(str(failure))
    if not found:
        raise UserError("\n".join(failures))
    guess, main = max(found, key=lambda each: each[0].evidence)
    return main, guess.column, [file for file in read if file is not main]


def _tables(found: Findings) -> Iterator[str]:
    main, time = found.main, found.time
    yield comment(
        f"Drafted from {len(main.frame):,} rows, and from the labels of {len(found.y):,} "
        f"{'early' if time else 'random'} ones. Each key is a guess. CHECK marks what no file can tell."
    )
    yield entry(f"One of: {', '.join(recipes())}.", recipe=found.recipe)
    tables = [file.key(time.date_format if time else None) for file in (main, *found.parts)]
    doubts = [f"CHECK: {why}" for name, why in main.doubts.items() if name in found.visible]
    yield entry(["A file or glob, relative to the project.", *doubts], table=tables if found.parts else tables[0])
    for off in (False, True):
        joins = [each for each in found.joins if each.off == off]
        yield entry([each.why for each in joins], off, join=[each.settings for each in joins])
    if found.unjoined:
        yield comment(f"CHECK: no key was found by which to join {listed([file.where for file in found.unjoined])}.")
    if not found.id:
        yield comment("No column is a unique key. The nightly run needs an `id`.")
    doubt = " CHECK: it looks like a row's position, which every file counts afresh."
    yield entry("Unique in every row." + doubt * columns.is_position(found.id or ""), id=found.id)


def _is_archive(time: TimeGuess) -> bool:
    return datetime.now() - time.times.max() >= STILL_DELIVERED


def _time(found: Findings) -> str:
    if not (time := found.guessed_time):
        return comment("No column seems to say when a row happened. With `time`, the test is on the latest rows.")
    is_open = found.id and not _is_archive(time)  # only with an id are there nights
    why = "When each row happened. The test is on the latest rows. "
    why += "The months run up to today." if is_open else "Leave off the last month to run up to today."
    if not found.time:
        why = "Too few of the early rows are bad, or good, for a test by time. With `time`, add label.known_after."
    if time.settings.get("since") == str(PLACEHOLDER_ORIGIN):
        why += f" CHECK: the column seems to count {time.settings['unit']}, and this start is made up."
        why += " Correct `months` with it, or draft again with --since."
    why += f" CHECK: it could also be {listed(time.rivals)}." if time.rivals else ""
    last = "" if is_open else f"{time.times.max():%Y-%m}"
    return entry(why, not found.time, time=time.key, months=f"{time.times.min():%Y-%m}..{last}")


def _label(found: Findings) -> Iterator[str]:
    guess, time, delay = found.label, found.time, found.delay
    why = f"The outcome to learn: {found.y.mean():.1%} of the labels that were looked at are bad."
    keys: dict[str, Any] = {"column": guess.column}
    if (guess.bad, guess.good) != (["1"], ["0"]) or not guess.sure_of_values:
        why += f" It holds: {'; '.join(guess.values)}."
        why += "" if guess.sure_of_values else " CHECK which are bad and which are good: the words leave it open."
        why += f" Rows with {' or '.join(guess.unlabelled)} get no label." if guess.unlabelled else ""
        keys |= {"bad": guess.bad} | ({"good": guess.good} if guess.good else {})
    if time:
        keys["known_after"] = written(delay)
    if time and found.given_delay is None:
        why += " CHECK known_after, the time until a row's outcome is known: too short a time flatters the test."
    is_made_up = bool(time and time.settings.get("since") == str(PLACEHOLDER_ORIGIN))
    is_short = bool(time and time.span < SPAN_TO_WAIT * delay)
    if time and (is_short or (_is_archive(time) and not is_made_up and timedelta(0) < delay <= SOON)):
        keys["as_of"] = f"{time.times.max() + delay + timedelta(days=1):%Y-%m-%d}"
        why += " CHECK as_of, the day when the labels were taken: the file is so "
        why += "short that all must be final." if is_short else "old that all are taken as final."
    yield entry(why, label=keys)
    if time and time.span < SPAN_FOR_GAP * delay:
        why = "The file is too short to leave known_after between training and the test. Remove this when it has grown."
        yield entry(why, split={"gap": "0d"})


def _features(found: Findings) -> Iterator[str]:
    time, parties, names = found.time, found.parties, found.entity_names
    yield entry("The money at stake.", amount=found.amount)
    yield entry("It follows the label, as a sample's weights do. CHECK that it is one.", weight=found.weight)
    formula = {time.column: time.formula} if time and time.formula else {}
    yield entry("New columns, as SQL over one row.", derive=formula | found.derived.sql)

    why = "Parties that come back, the client first."
    if proven := [f"{names[key]} {share:.0%}" for key, share in parties.keys.items() if share]:
        why += f" Their past predicted later rows, and cut the error that was left by: {', '.join(proven)}."
    if time and (others := [names[key] for key, share in parties.keys.items() if not share]):
        why += f" No further gain was seen for {listed(others)}, but the run tries again."
    yield entry(why, entities=found.entities)

    why = "`search` tries many further features, and keeps those that help on held-out training rows."
    history: dict[str, Any] = {"search": any("aggregate" in each.settings for each in found.joins if not each.off)}
    if time and (parties.keys or not found.usual.is_sparing):
        windows = windows_of(found.evidence, parties, time.span)
        why += " The windows follow the pace at which parties come back."
        if not set(History().windows) <= set(windows):
            short = [each for each in windows if each <= max(History().windows)]
            history["windows"] = [written(each) for each in short[-3:] or windows[:2]]
        history["search"] = {"over": [*map(written, windows), "all"]}
        history["roles"] = [[found.entity_of(name) for name in pair] for pair in parties.roles]
        why += " The `roles` hold the same parties, so each gets its history in the other role too." * bool(
            parties.roles
        )
        history |= _travel(found)
    if found.usual.searches:
        yield entry(why, history={key: value for key, value in history.items() if value})


def _models(found: Findings) -> str:
    why: list[str] = []
    models: dict[str, Any] = {}
    if found.time and len(found.main.frame) <= SMALL and found.usual.unhurried:
        why.append(
            "A table this small has time for many small steps, which rank a little better than a few large ones."
        )
        models |= found.usual.unhurried
    if not (found.time and found.entities) and found.usual.without_history:
        why.append("There is no history, so no need to compare with a model that lacks it.")
        models |= found.usual.without_history
    return entry(" ".join(why), models=models)


def _travel(found: Findings) -> dict[str, Any]:
    """How fast the client would have had to move since its previous row."""
    if not found.moving:
        return {}
    client = found.entity_of(found.parties.single[0])
    ends = ", ".join(map(sql_name, [*found.moving, *(f"{client}_{name}_last_all" for name in found.moving)]))
    return {
        "aggregates": [
            {"by": client, "of": list(found.moving), "statistics": "last", "over": "all"},
            {"by": client, "statistics": "since", "over": "all"},
        ],
        "derive": {"speed_kmh": f"distance_km({ends}) / (24 * {sql_name(f'{client}_since_all')})"},
    }


def _columns(found: Findings) -> Iterator[str]:
    derived = {*found.derived.sql, *found.derived.of_addresses}
    some = columns.spread_rows(found.rows[[name for name in found.visible if name not in derived]], 50_000)
    categories = columns.categories_of(some)
    yield entry("Numbers whose names say that they are codes.", categories=categories)
    special = columns.special_values_of(some.drop(columns=categories))
    yield entry("Values that look like codes among measures. Each gets its own bin.", special_values=special)
    why = ["Kept from the models. Add any column that is filled in after the outcome."]
    why += [f"{reason}: {listed(names)}." for reason, names in found.hidden.items()]
    if doubtful := [name for name in found.suspects.doubtful if name in found.visible]:
        why.append(f"CHECK that these are known at scoring time: {', '.join(doubtful)}.")
    yield entry(why, ignore=[name for names in found.hidden.values() for name in names]) or comment(why)
    yield entry("Kept from every model, with results reported by their groups.", protected=found.protected)
