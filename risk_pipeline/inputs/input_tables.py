"""The tables that a workflow names, and how one piece of each is read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.manifest import MAIN, StagedTable
from risk_pipeline.inputs.pieces import Hints, Kind, Piece, conform, pieces, table_name
from risk_pipeline.names import ADDED, TIME, fold, suggestion
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.sources import Source

REPORTS = "reports"


@dataclass(frozen=True)
class Input:
    role: str  # MAIN, `join_1` and so on, or REPORTS
    name: str
    sources: list[Source]
    clock: Clock
    time: str | None  # the column that TIME is made from
    key: list[str]  # the id, or what the join matches on
    needs: dict[str, str]  # columns that every piece must have, with the workflow key that says so
    codes: list[str]
    spellings: list[str]  # the workflow's, which win over the files'
    unused: list[str] = field(default_factory=list)  # ignored columns that nothing reads, which may hold anything
    our_key: list[str] = field(default_factory=list)  # the main table's side of `key`
    aliases: dict[str, str] = field(default_factory=dict)  # our names for its columns, in any of its joins
    time_else: str | None = None  # the column that stands in where `time` is empty

    @property
    def origin(self) -> str:
        return signature([source.model_dump(exclude_defaults=True) for source in self.sources], self.key, self.time)

    @property
    def reading(self) -> str:
        return signature(self.origin, self.clock, self.codes, *filter(None, [self.time_else]))

    def pieces(self, project: Path) -> list[Piece]:
        by_month = self.time if self.role == MAIN and not self.clock.seconds_since else None
        found = [piece for source in self.sources for piece in pieces(source, project, by_month)]
        return list({(piece.name, piece.fingerprint): piece for piece in found}.values())

    def hints(self, known: StagedTable | None) -> Hints:
        """What is known of the columns, so that a small new file is read as the large old ones were."""
        kinds: dict[str, Kind] = {}
        for column, kind in (known.kinds if known else {}).items():
            if kind == "text" or column not in (*self.key, *self.unused):  # a key may gain a leading zero or a letter
                kinds[fold(column)] = kind
        if self.time and not self.clock.seconds_since:
            kinds[fold(self.time)] = "time"
        kinds |= {fold(column): "text" for column in self.codes}
        return Hints(kinds, tuple(self.spellings), self.clock.zone)

    def prepared(self, table: pa.Table, where: str, known: Iterable[str]) -> pa.Table:
        """The table with its names spelled as before, its codes as text, and TIME."""
        names = respelled(table.column_names, [*self.spellings, *known])
        if taken := set(names) & set(ADDED):
            raise UserError(f"{where} has a column '{min(taken)}', a name that the pipeline uses. Rename it.")
        table = table.rename_columns(names)
        for column, key in self.needs.items():
            if column not in table.column_names:
                raise UserError(
                    f"{where} has no column '{column}', which `{key}` names. {suggestion(column, table.column_names)}"
                )
        codes: dict[str, Kind] = {column: "text" for column in self.codes if column in table.column_names}
        table = conform(table, codes, where, self.clock.zone)
        if self.role == MAIN and not self.key:
            if "row" in table.column_names:
                raise UserError(f"{where} has a column 'row', and the workflow no `id`. Name the unique key as `id`.")
            table = table.append_column("row", pa.array(np.arange(len(table))))
        if self.time:
            instants = self.clock.instants(table[self.time], f"{where}: column '{self.time}'")
            if self.time_else in table.column_names:
                others = self.clock.instants(table[self.time_else], f"{where}: column '{self.time_else}'")
                instants = pc.coalesce(instants, others)
            table = table.append_column(TIME, instants)
        return table


def respelled(names: list[str], preferred: list[str]) -> list[str]:
    """Each name as `preferred` spells it, unless the file tells two such names apart."""
    spelling = {fold(name): name for name in reversed(preferred)}
    folds = [fold(name) for name in names]
    twins = {each for each in folds if folds.count(each) > 1} if len(set(folds)) < len(folds) else set()
    return [name if each in twins else spelling.get(each, name) for name, each in zip(names, folds, strict=True)]


def inputs(workflow: Workflow) -> dict[str, Input]:
    time = workflow.time.column if workflow.time else None
    needs = dict.fromkeys(workflow.id, "id") | ({time: "time"} if time else {})
    spellings = [*needs, *dict.fromkeys(name for name, _ in mentions(workflow))]
    expressions = fold(" ".join([*workflow.derive.values(), workflow.exclude or ""]))
    used = {name for name, key in mentions(workflow) if key not in ("ignore", "label.column")}

    def unread(columns: list[str | None]) -> list[str]:
        return [name for name in columns if name and name not in used and fold(name) not in expressions]

    main = Input(
        role=MAIN,
        name=table_name(workflow.table),
        sources=workflow.table,
        clock=Clock.of(workflow.time),
        time=time,
        key=workflow.id,
        needs=needs,
        codes=workflow.categories + unread([workflow.label.column]),  # a word among 0s and 1s means no label
        spellings=spellings,
        unused=unread([*workflow.ignore]),
    )
    found = {MAIN: main}

    def add(role: str, sources: list[Source], ours: list[str], key: list[str], time: str | None, where: str) -> None:
        needs = dict.fromkeys([*key, *([time] if time else [])], where)
        found[role] = replace(
            main, role=role, name=table_name(sources), sources=sources, time=time, key=key, needs=needs,
            spellings=[*needs, *spellings], codes=workflow.categories, unused=[], our_key=ours, aliases={},
        )  # fmt: skip

    for number, join in enumerate(workflow.join, 1):
        add(f"join_{number}", join.table, join.key, join.their_key or join.key, join.as_of, "join")
        found[f"join_{number}"] = replace(found[f"join_{number}"], time_else=join.as_of_else)
    if reports := workflow.label.reports:
        add(REPORTS, reports.table, workflow.id, reports.key or workflow.id, reports.time, "label.reports")
    joined = [side for side in found.values() if side.our_key]
    for side in joined:
        for twin in (each for each in joined if each.sources == side.sources):
            side.aliases.update(zip(twin.our_key, twin.key, strict=True))
    return found
