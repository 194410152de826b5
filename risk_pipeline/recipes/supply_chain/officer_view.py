"""Reading a night's snapshot: the rankings, searched and filtered, and a firm's record."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.dataset.indexed import Indexed
from risk_pipeline.dataset.past import indexed_past, sides_for, stored_rows
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain import officer_files, rankings
from risk_pipeline.recipes.supply_chain.directory import Directory
from risk_pipeline.recipes.supply_chain.indicators import SENTENCES
from risk_pipeline.recipes.supply_chain.outcomes import Outcomes
from risk_pipeline.recipes.supply_chain.parts import place_of
from risk_pipeline.recipes.supply_chain.score_columns import (
    detail_columns,
    known_indicators,
    price_columns,
    route_columns,
)
from risk_pipeline.recipes.supply_chain.section import PLACES
from risk_pipeline.recipes.supply_chain.spellings import bare, folded, tidied
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, plan, roles
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.reason_lookup import wording_for
from risk_pipeline.scoring.reason_wording import Wording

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
    search: str = ""
    firms: "Found | None" = None  # those that the search matched

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_cut(self) -> bool:
        return len(self.firms or ()) > MOST_FIRMS

    def rows(self, first: int, count: int) -> pa.Table:
        rows = self.table.take(np.asarray(self.positions[first : first + count], np.int64))
        if self.search and "name" in rows.column_names and "_names" in rows.column_names:
            names = zip(rows["name"].to_pylist(), rows["_names"].to_pylist(), strict=True)
            rows = rows.append_column("former_name", pa.array([self._former(*each) for each in names], pa.string()))
        return rows.select([name for name in rows.column_names if not name.startswith("_")])

    def _former(self, name: str | None, names: str) -> str | None:
        """The name under which the search found a firm, unless that is its name today."""
        hits = [each for each in names.split("\n") if bare(self.search) in folded(each)]
        return None if name in hits else next(iter(hits), None)


class OfficerView:
    """One snapshot, with the model version that made it. Nothing in it changes."""

    def __init__(self, workspace: Workspace) -> None:
        self.record = officer_files.current(workspace.store)
        if not self.record:
            raise UserError(
                f"{workspace.name} has no results yet. Make them with `risk-pipeline run {workspace.name}`."
            )
        pinned = {"model_version": self.record["model_version"], "challenger_version": None}
        workspace = replace(workspace, workflow=workspace.workflow.model_copy(update=pinned))
        self.snapshot = snapshot = versions.champion(workspace.as_accepted())
        self.workflow = workflow = of(snapshot)
        self.roles = roles(workflow)
        self.firm_tables = {role: firm_tables(workflow, role) for role in self.roles}
        self.bundle, self.types = versions.scoring(snapshot)[""].bundle, snapshot.manifest.main.types
        self.details, self.route, self.prices = (
            detail_columns(snapshot),
            route_columns(snapshot),
            price_columns(snapshot),
        )
        self.commodity, self.origins = workflow.entities["commodity"][0], self.bundle.origins | snapshot.layout.origins
        self.start, self.end = (np.datetime64(self.record[key]) for key in ("start", "end"))
        self.last_day = snapshot.clock.local(np.array([self.end]))[0].astype("datetime64[D]") - 1
        self.levels = list(self.bundle.band(np.empty(0)).categories)
        self.towards_risk = 1 if self.bundle.scale.higher_is == "riskier" else -1
        stored = officer_files.read(snapshot, self.record)
        self.rankings = {kind: Indexed(stored[kind]) for kind in rankings.KINDS}
        self._picked = np.flatnonzero(stored["declarations"]["pick"].is_valid())
        self.plan_days = stored["declarations"]["_day"].take(self._picked).to_numpy().astype("datetime64[D]")
        self.directory = Directory(stored["directory"], self.firm_tables)
        self.outcomes = Outcomes(snapshot, self.record.get("recorded", 0))
        reasons = stored["reasons"].to_pydict()
        own = reasons.pop(workflow.reasons.language)
        self._translations = {language: dict(zip(own, texts, strict=True)) for language, texts in reasons.items()}
        self.columns: dict[str, list[str]] = {place: [] for place in PLACES}  # the features, by role or part
        for name in dict.fromkeys([*known_indicators(snapshot), *self.bundle.model.columns]):
            if name in self.origins:
                self.columns[place_of(name, self.origins[name], plan(workflow))].append(name)
        months = rankings.months_from(snapshot, self.start)
        self.declarations = Indexed(stored_rows(snapshot, months, [TIME, *snapshot.layout.context, *self.details]))
        indexed_past(snapshot, self.start)  # now, while the night's files are sure to be there

    def wording(self, language: str) -> Wording:
        return wording_for(self.snapshot, self.bundle, language)

    def translated(self, reason: str, language: str) -> str:
        """A stored reason in this language."""
        return self._translations.get(language, {}).get(reason, reason)

    def described(self, language: str) -> dict[str, dict[str, Any]]:
        """For each feature, its name in full and within its own role or part, its topic, window and usual value."""
        wording, indicators = self.wording(language), known_indicators(self.snapshot)

        def of_column(column: str) -> dict[str, Any]:
            indicator, usual = indicators.get(column), wording.usual.get(column)
            if column in wording.settings.wording or (not indicator and self.origins[column].is_history):
                name = short = wording.phrase(column).says.replace("{value}", "…").replace("{usual}", "…")
            elif not indicator or column in wording.settings.names:
                name = short = wording.name(column)
            else:
                subject, short = wording.name(indicator.entity).replace("_", " "), indicator.name(language)
                name = SENTENCES["subject_of"][language == "zh"].format(
                    subject=subject[:1].upper() + subject[1:], name=short
                )
                short = short if column in self.columns.get(indicator.entity, ()) else name
            usual = indicator.value(usual) if indicator and isinstance(usual, float) else usual
            topic, days = (indicator.topic, indicator.days) if indicator else (None, None)
            return {"column": column, "name": name, "short": short, "topic": topic, "days": days, "usual": usual}

        columns = (column for own in self.columns.values() for column in own)
        return self.snapshot.remember(("described", language), lambda: {each: of_column(each) for each in columns})

    def find(self, kind: str, wanted: Filter) -> Found:
        ranking, firms = self.rankings[kind], None
        positions: np.ndarray | None = None
        if wanted.firm is not None:
            positions = ranking.having("firm" if kind == "firms" else str(wanted.role), [wanted.firm])
        elif search := tidied(wanted.search):
            positions, firms = self._searched(kind, search, wanted.role)
        elif kind == "firms" and not wanted.listed:  # firms without declarations come only when asked for
            positions = np.flatnonzero(ranking.table["_day"].to_numpy() >= 0)
        least = {
            "_level": self.levels.index(wanted.level) if wanted.level else None,
            "_day": int(self.last_day.astype(int)) - wanted.days + 1 if wanted.days else None,
            "_listed": 1 if wanted.listed else None,
        }
        for name in (name for name, value in least.items() if value is not None):
            values = ranking.table[name].to_numpy()
            keep = (values if positions is None else values[positions]) >= least[name]
            positions = np.flatnonzero(keep) if positions is None else positions[keep]
        if kind == "declarations" and wanted.days and positions is not None:  # without stray later dates
            positions = positions[ranking.table["_day"].to_numpy()[positions] <= self.last_day.astype(int)]
        if kind == "firms" and wanted.role:
            keep = ranking.table["_role"].to_numpy() == [*self.roles].index(wanted.role)
            keep |= ranking.table["_day"].to_numpy() < 0  # a firm without declarations has no role yet
            positions = np.flatnonzero(keep) if positions is None else positions[keep[positions]]
        return Found(ranking.table, range(len(ranking)) if positions is None else positions, wanted.search, firms)

    def _searched(self, kind: str, search: str, role: str | None) -> tuple[np.ndarray, Found | None]:
        """Part of a firm's id or of a name that it has had; or a whole declaration id or commodity code."""
        firms, ranking = self.rankings["firms"].table, self.rankings[kind]
        matches = np.flatnonzero(pc.match_substring(firms["_search"], bare(search) or search).to_numpy())
        if kind == "firms":
            return matches, None
        ids = firms["firm"].take(matches[:MOST_FIRMS]).to_pylist()
        found = [ranking.having(each, [search, *ids]) for each in ([role] if role else self.roles)]
        if kind == "declarations":
            found += [ranking.having("commodity", self.directory.commodities(search))]
            found += [ranking.having(self.workflow.id[0], [search])]
        return np.unique(np.concatenate(found)), Found(firms, matches, search)

    def declared(self, id: list[str]) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """A declaration's line in the ranking, and its columns as far as they bear on its score."""
        if len(id) != len(self.workflow.id):
            return None
        keys, ranking = pa.table([[value] for value in id], self.workflow.id), self.rankings["declarations"]
        lines = self.lines(Found(ranking.table, ranking.positions(keys)), 0, 1)
        return (lines[0], self.declarations.rows(keys).to_pylist()[0]) if lines else None

    def planned(self, day: np.datetime64) -> Found:
        """The declarations in this day's inspection plan."""
        return Found(self.rankings["declarations"].table, self._picked[self.plan_days == day])

    def lines(self, found: Found, first: int, count: int) -> list[dict[str, Any]]:
        """Some of what was found. Declarations come with the outcomes that were recorded since the night."""
        rows = found.rows(first, count).to_pylist()
        if found.table is self.rankings["declarations"].table:
            self.outcomes.update(rows)
        return rows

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
        rows = declarations.table.select(["_day", "seized", "high_risk"]).take(declarations.positions)
        position, days = pd.factorize(rows["_day"].to_numpy())  # days are slow to turn into months, and few differ
        month = days.astype("datetime64[D]").astype("datetime64[M]")[position]
        last = self.last_day.astype("datetime64[M]")
        months = np.arange(month.min(initial=last - 11), month.max(initial=last) + 1)
        at = (month - months[0]).astype(int)
        weights = {"high_risk": rows["high_risk"].to_numpy(), "seizures": rows["seized"].to_numpy() == 1}
        counts = {
            name: np.bincount(at, each, len(months)).astype(int)
            for name, each in {"declarations": None, **weights}.items()
        }
        return pd.DataFrame({"month": months.astype(str), **counts}).to_dict("records")

    def partners(self, chains: Found, other: str, first: int, count: int) -> tuple[int, list[dict[str, Any]]]:
        """How many firms of a role these chains have, and some of them, from the one with most declarations."""
        figures = ["declarations", "inspections", "seizures"]
        rows = chains.table.select([other, *figures]).take(chains.positions).drop_null()
        shared = rows.group_by(other).aggregate([(name, "sum") for name in figures]).rename_columns(["firm", *figures])
        some = shared.sort_by([("declarations", "descending"), ("firm", "ascending")]).slice(first, count).to_pylist()
        ranked = self.ranked([each["firm"] for each in some])
        return len(shared), [ranked[other, each["firm"]] | each for each in some]
