"""Reading a night's snapshot: the rankings, searched and filtered, and a firm's record."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.indexed import Indexed
from risk_pipeline.dataset.past import indexed_past, sides_for, stored_rows
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain import officer_files, rankings
from risk_pipeline.recipes.supply_chain.pasted import commodity_codes, folded, tidied
from risk_pipeline.recipes.supply_chain.score_columns import detail_columns, route_columns
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scoring import versions

MOST_FIRMS = 200  # of those that a search matches, the riskiest so many have their rows looked up


@dataclass(frozen=True)
class Filter:
    search: str = ""
    level: str | None = None  # this level and above
    days: int | None = None  # active in the last so many days
    listed: bool = False
    role: str | None = None
    firm: str | None = None  # an exact id, in `role`


@dataclass(frozen=True)
class Found:
    table: pa.Table
    positions: np.ndarray | range
    is_cut: bool = False  # the search matched more than MOST_FIRMS firms

    def __len__(self) -> int:
        return len(self.positions)

    def rows(self, first: int, count: int) -> pa.Table:
        shown = [name for name in self.table.column_names if name not in officer_files.FOR_FILTERS]
        return self.table.select(shown).take(np.asarray(self.positions[first : first + count], np.int64))


class OfficerView:
    """One snapshot, with the model version that made it. Nothing in it changes."""

    def __init__(self, workspace: Workspace) -> None:
        name, workflow = workspace.name, of(workspace)
        self.record = officer_files.current(workspace.store)
        if not self.record:
            raise UserError(f"{name} has no results yet. Make them with `risk-pipeline run {name}`.")
        pinned = {"model_version": self.record["model_version"], "challenger_version": None}
        self.snapshot = snapshot = replace(workspace, workflow=workflow.model_copy(update=pinned)).accepted()
        self.workflow, self.roles = of(snapshot), roles(workflow)
        self.firm_tables = {role: firm_tables(workflow, role) for role in self.roles}
        self.bundle, self.types = versions.scoring(snapshot)[""].bundle, snapshot.manifest.main.types
        self.details, self.route = detail_columns(snapshot), route_columns(snapshot)
        self.start, self.end = (np.datetime64(self.record[key]) for key in ("start", "end"))
        self.last_day = snapshot.clock.local(np.array([self.end]))[0].astype("datetime64[D]") - 1
        self.levels = list(self.bundle.band(np.empty(0)).categories)
        self.rankings = {kind: officer_files.read(snapshot.store, self.record, kind) for kind in rankings.KINDS}
        self.directory = officer_files.read(snapshot.store, self.record, "directory")
        months = rankings.months_from(snapshot, self.start)
        self.declarations = Indexed(stored_rows(snapshot, months, [TIME, *snapshot.layout.context, *self.details]))
        indexed_past(snapshot, self.start)  # now, while the night's files are sure to be there

    def find(self, kind: str, wanted: Filter) -> Found:
        ranking, is_cut = self.rankings[kind], False
        positions: np.ndarray | None = None
        if wanted.firm is not None:
            positions = ranking.having("firm" if kind == "firms" else str(wanted.role), [wanted.firm])
        elif search := tidied(wanted.search):
            positions, is_cut = self._searched(kind, search, wanted.role)
        least = {
            "_level": self.levels.index(wanted.level) if wanted.level else None,
            "_day": int(self.last_day.astype(int)) - wanted.days + 1 if wanted.days else None,
            "_listed": 1 if wanted.listed else None,
        }
        for name in (name for name, value in least.items() if value is not None):
            values = ranking.table[name].to_numpy()
            keep = (values if positions is None else values[positions]) >= least[name]
            positions = np.flatnonzero(keep) if positions is None else positions[keep]
        if kind == "firms" and wanted.role:
            keep = ranking.table["_role"].to_numpy() == [*self.roles].index(wanted.role)
            positions = np.flatnonzero(keep) if positions is None else positions[keep[positions]]
        return Found(ranking.table, range(len(ranking)) if positions is None else positions, is_cut)

    def _searched(self, kind: str, search: str, role: str | None) -> tuple[np.ndarray, bool]:
        """Part of a firm's id or of a name that it has had; or a whole declaration id or commodity code."""
        firms, ranking = self.rankings["firms"].table, self.rankings[kind]
        matches = np.flatnonzero(pc.match_substring(firms["_search"], folded(search) or search).to_numpy())
        if kind == "firms":
            return matches, False
        ids = firms["firm"].take(matches[:MOST_FIRMS]).to_pylist()
        found = [ranking.having(each, [search, *ids]) for each in ([role] if role else self.roles)]
        if kind == "declarations":
            found += [ranking.having("commodity", self.ids("commodity", search))]
            found += [ranking.having(self.workflow.id[0], [search])]
        return np.unique(np.concatenate(found)), len(matches) > MOST_FIRMS

    def _entries(self, entity: str, text: str) -> list[dict[str, Any]]:
        texts, wanted = self.directory.table["text"], folded(text)
        first = end = bisect_left(texts, wanted, key=str)
        while end < len(texts) and str(texts[end]) == wanted:
            end += 1
        rows = self.directory.table[first:end].to_pylist() if end > first else []
        return [row for row in rows if row["entity"] in (entity, *self.firm_tables.get(entity, ()))]

    def ids(self, entity: str, text: str) -> list[str]:
        """The firms of this role, the commodities or the values of this column that a text spells or names."""
        found = sorted({row["id"] for row in self._entries(entity, text)})
        return [text] if text in found else found

    def knows(self, entity: str, id: str) -> bool:
        """Whether a declaration has it there, or the register does."""
        return any(row["id"] == id and row["entity"] in (entity, "register") for row in self._entries(entity, id))

    def commodities(self, text: str) -> list[str]:
        def width() -> int | None:
            codes = self.directory.table.filter(pc.field("entity") == "commodity")["id"]
            widths = pc.unique(pc.utf8_length(codes)).to_pylist()
            return widths[0] if len(widths) == 1 else None

        spellings = commodity_codes(text, self.snapshot.remember("width of codes", width))
        return next(filter(None, (self.ids("commodity", each) for each in spellings)), [])

    def declared(self, id: list[str]) -> dict[str, Any] | None:
        """A stored declaration's columns, as far as they bear on its score."""
        keys = pa.table({name: [value] for name, value in zip(self.workflow.id, id, strict=False)})
        rows = self.declarations.rows(keys).to_pylist() if len(id) == len(self.workflow.id) else []
        return rows[0] if rows else None

    def ranked(self, ids: list[str]) -> dict[tuple[str, str], dict[str, Any]]:
        """These firms' lines in the ranking, by role and id."""
        found = Found(self.rankings["firms"].table, self.rankings["firms"].having("firm", ids))
        return {(row["role"], row["firm"]): row for row in found.rows(0, len(found)).to_pylist()}

    def events(self, role: str, firm: str) -> list[dict[str, Any]]:
        """What the firm tables say of a firm up to now, from the latest."""
        found, sides = [], sides_for(self.snapshot, pa.table({self.roles[role]: [firm]}))
        for source, side in self.firm_tables[role].items():
            if (table := self.snapshot.inputs[side]).time:
                rows = Indexed(sides[side]).rows(pa.table({table.key[0]: [firm]}))
                rows = rows.filter(pc.less_equal(rows[TIME], pa.scalar(self.end)))
                days = self.snapshot.clock.local(rows[TIME].to_numpy()).astype("datetime64[D]").tolist()
                found += [
                    {"day": day, "source": source, "row": row} for day, row in zip(days, rows.to_pylist(), strict=True)
                ]
        return sorted(found, key=lambda event: event["day"], reverse=True)

    def months(self, declarations: Found) -> list[dict[str, Any]]:
        """These declarations by month, up to the last ranked one."""
        rows = declarations.table.select(["time", "seized", "high_risk"]).take(declarations.positions)
        month = rows["time"].to_numpy().astype("datetime64[M]")
        last = self.last_day.astype("datetime64[M]")
        months = np.arange(month.min(initial=last - 11), last + 1)
        at = (month - months[0]).astype(int)
        weights = {"high_risk": rows["high_risk"].to_numpy(), "seizures": rows["seized"].to_numpy() == 1}
        counts = {
            name: np.bincount(at, each, len(months)).astype(int)
            for name, each in {"declarations": None, **weights}.items()
        }
        return pd.DataFrame({"month": months.astype(str), **counts}).to_dict("records")

    def partners(self, role: str, chains: Found, count: int) -> dict[str, list[dict[str, Any]]]:
        """For each other role, the firms that share the most declarations with these chains' firm."""
        figures, found = ["declarations", "inspections", "seizures"], {}
        others = [other for other in self.roles if other != role]
        rows = to_frame(chains.table.select([*others, *figures]).take(chains.positions))
        for other in others:
            shared = rows.groupby(other)[figures].sum().nlargest(count, "declarations").to_dict("index")
            ranked = self.ranked(list(shared))
            found[other] = [ranked[other, firm] | together for firm, together in shared.items()]
        return found
