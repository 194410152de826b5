"""Today's policy, as it applies to a version's scores."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.dataset.current_tables import Current
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.decisions import key_lists
from risk_pipeline.decisions.policy import Limits, Policy, Threshold, holds
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import require
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import ADDED, TIME, fold
from risk_pipeline.scoring.stored_columns import Fetch, stored_fetch
from risk_pipeline.scoring.versions import Version
from risk_pipeline.workflow.sections.decisions import Limit

NO_SHARE = "So its `share` cannot be fixed: give a probability or a score."
OF_THE_SCORE = ("probability", "score")


def policy(snapshot: Snapshot, version: Version) -> Policy:
    """The workflow's `decisions`, with shares fixed as probabilities of this version."""
    return snapshot.views.remember(("policy", version.number), lambda: _resolved(version.view(snapshot), version))


def policy_columns(view: Snapshot, reads: list[str], fetch: Fetch) -> pa.Table:
    """The columns, features and lists that conditions name, for the rows that `fetch` gives.

    A column is the version's own where it has one. Any other is made as the workflow file says today.
    """
    lists = {name: view.workflow.decisions.lists[name] for name in reads if name in view.workflow.decisions.lists}
    names = [name for name in reads if name not in lists] + [name for each in lists.values() for name in each.key]
    own = [name for name in names if name in _known(view)]
    wanted = [*view.workflow.id_columns, *[TIME] * bool(lists and view.workflow.time), *own]
    table = fetch(view, wanted)
    columns = {name: table[name] for name in wanted}
    if others := [name for name in names if name not in own]:
        table = fetch(view.views.of_file.in_mode(view.mode), others)
        columns |= {name: table[name] for name in others}
    table = pa.table(columns)
    time = table[TIME].to_numpy() if TIME in columns else None
    for name, settings in lists.items():
        is_listed = _list(view, name)().at([table[column] for column in settings.key], time)
        table = table.append_column(name, [is_listed.astype(np.int8)])
    return table


def _known(view: Snapshot) -> dict[str, None]:
    layout = view.layout
    return view.remember(
        "names for rules",
        lambda: dict.fromkeys([*(n for n in layout.schema.names if n not in ADDED), *layout.every_origin]),
    )


def _list(view: Snapshot, name: str) -> Current[key_lists.Listed]:
    def current() -> Current[key_lists.Listed]:
        settings = view.workflow.decisions.lists[name]
        table = key_lists.as_input(name, settings, view.inputs[MAIN])
        return Current(
            view, table, lambda: key_lists.Listed(key_lists.entries(table, settings.until, view.project), view.clock)
        )

    return view.views.remember(("list", name), current)


def _names_read(view: Snapshot, condition: str, key: str, further: tuple[str, ...] = ()) -> list[str]:
    from risk_pipeline.features import derive  # DuckDB is imported only where there are conditions

    lists, sources = view.workflow.decisions.lists, [view]
    known = [*_known(view), *lists, *further]
    wanted = [*derive.inputs(condition, key), *(column for each in lists.values() for column in each.key)]
    if not set(map(fold, wanted)) <= set(map(fold, known)):
        sources.append(view.views.of_file)
        known = [*_known(sources[-1]), *known]
    for name, each in lists.items():
        if name in _known(view):
            raise UserError(f"decisions.lists: '{name}' is also the name of a column. Rename the list.")
        for column in each.key:
            require(column, f"decisions.lists.{name}.key", known)
    read = [name for name in derive.columns_read(condition, key, known).values() if name not in further]
    for source in sources:
        if answers := source.layout.answers.intersection(read):
            raise UserError(f"{key}: '{min(answers)}' tells the label, which no decision can know yet. Leave it out.")
    return read


def _resolved(view: Snapshot, version: Version) -> Policy:
    settings = view.workflow.decisions
    reads = [
        name for r in settings.rules for name in _names_read(view, r.when, f"decisions.rules: '{r.name}'", OF_THE_SCORE)
    ]
    reads += [name for segment in settings.segments for name in _names_read(view, segment.when, "decisions.segments")]
    reads = list(dict.fromkeys(reads))
    held_out: Callable[[], tuple[pa.Table, np.ndarray, np.ndarray]] = partial(
        view.remember,
        ("held out", version.number),
        partial(_held_out, view, version, reads if settings.segments else []),
    )

    def threshold(limit: Limit | None, segment: int | None = None) -> Threshold | None:
        if limit is None:
            return None
        if limit.score is not None:
            return Threshold("score", limit.score)
        if limit.share is None:
            return Threshold("probability", limit.probability or 0.0)
        rows, probability, weight = held_out()
        if segment is not None:
            inside = [holds(each.when, "decisions.segments", rows, view.clock.zone) for each in settings.segments]
            weight = weight * (inside[segment] & ~np.any([np.zeros(len(rows), bool), *inside[:segment]], axis=0))
            if not weight.any():
                raise UserError(f"decisions.segments: no held-out row is in segment {segment + 1}. {NO_SHARE}")
        return Threshold("probability", riskiest_share(probability, weight, limit.share))

    review, decline = threshold(settings.review), threshold(settings.decline)
    if not (review or decline):
        review = Threshold("probability", version.bundle.cutoff)
    limits = [
        Limits(threshold(each.review, at) or review, threshold(each.decline, at) or decline, each.when)
        for at, each in enumerate(settings.segments)
    ]
    return Policy(
        [*limits, Limits(review, decline)], settings.rules, reads, version.bundle.scale.higher_is, view.clock.zone
    )


def riskiest_share(probability: np.ndarray, weight: np.ndarray, share: float) -> float:
    """The probability from which on the rows weigh most nearly this share. Rows that tie stay together."""
    values, position = np.unique(probability[weight > 0], return_inverse=True)
    taken = np.bincount(position, weight[weight > 0])[::-1].cumsum()[::-1] / weight.sum()
    return float(values[np.abs(taken - share).argmin()])


def _held_out(view: Snapshot, version: Version, reads: list[str]) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """These columns of the version's held-out rows, with the probabilities that they had then, and their weights."""
    if not (version.folder / "held_out.zip").exists():
        raise UserError(
            f"decisions: version {version.number} did not keep its held-out rows, on which a `share` is fixed. "
            f"Give a probability or a score, or call `risk-pipeline run {view.name}`."
        )
    ids, probability, weight = version.load("held_out")
    if not reads:
        return pa.table({}), probability, weight
    parts, found = [], []
    for month in view.months:
        stored = key_hashes(ROWS.read(view, month, version.identity(view)))
        if (mask := among(stored, ids)).any():
            parts.append(policy_columns(view, reads, stored_fetch(view, month)).filter(mask))
            found.append(ids.searchsorted(stored[mask]))
    if not parts:
        raise UserError(f"decisions.segments: the rows of version {version.number} are no longer stored. {NO_SHARE}")
    positions = np.concatenate(found)
    return pa.concat_tables(parts), probability[positions], weight[positions]
