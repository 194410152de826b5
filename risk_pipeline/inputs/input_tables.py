"""The tables that a workflow names, and what it says of each one's columns."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text, label_key
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import times
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.contract import EMPTY, ColumnContract, Contract, Spelling, arrow_type
from risk_pipeline.inputs.formulas import formulas, is_arithmetic, names_column, with_ancestors
from risk_pipeline.inputs.kinds import Column, kind_of
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.pieces import Hints, Kind, Piece, conform, pieces, table_name
from risk_pipeline.inputs.spelling import Seen, speller
from risk_pipeline.names import ADDED, TIME, fold, suggestion
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.label import PERFORMANCE
from risk_pipeline.workflow.sections.sources import MEANING, Source

Derive = Callable[[Workflow, str, pa.Table], Column]  # a derived column of the main table's rows, by its name


@dataclass(frozen=True)
class Input:
    role: str  # MAIN, `join_1` and so on, or that of a table of labels
    name: str
    sources: list[Source]
    clock: Clock
    time: str | None  # the column that TIME is made from
    key: list[str]  # the id, or what the join matches on
    needs: dict[str, str]  # columns that every piece must have, with the workflow key that says so
    codes: list[str]
    spellings: list[str]  # the workflow's names for columns, which win over the files'
    unused: list[str] = field(default_factory=list)  # ignored columns that nothing reads, which may hold anything
    our_key: list[str] = field(default_factory=list)  # the main table's side of `key`
    aliases: dict[str, str] = field(default_factory=dict)  # our names for its columns, in any of its joins
    time_else: str | None = None  # the column that stands in where `time` is empty
    time_of_day: str | None = None  # the column that adds to the date in `time`
    time_formula: str = ""  # where `time` is a derived column: its expression, with those that it reads
    derived_time: Callable[[pa.Table], Column] | None = field(default=None, compare=False)
    only: list[str] | None = None  # the columns that are read at all, where the workflow lists them
    keys: dict[str, str] = field(default_factory=dict)  # the columns that rows are matched on, and the key in each
    id_else: dict[str, str] = field(default_factory=dict)  # what its key meets, if we have no such column
    key_formulas: str = ""  # the expressions that make keys
    amounts: list[str] = field(default_factory=list)
    labels: str = ""  # the label's column, or the expressions that make it
    label_values: frozenset[str] = frozenset()  # those to which the workflow gives a meaning
    text_formulas: str = ""  # the expressions that may tell 5411 from 5411.0
    remedies: dict[str, str] = field(default_factory=dict)  # by column, what to do about a word among its numbers
    contract: Contract = field(default_factory=Contract)
    seen: Seen = field(default_factory=Seen, compare=False)

    @property
    def origin(self) -> str:
        return signature([source.model_dump(exclude_defaults=True) for source in self.sources], self.key, self.time)

    @property
    def reading(self) -> str:
        """A signature of where the table is and how its rows get their keys, times and codes."""
        return signature(self.origin, self.clock, self.codes, *self._further_times)

    @property
    def timing(self) -> str:
        """A signature of all that the stored rows depend on, beside their file and the contract."""
        return signature(self.role == MAIN, self.key, self.time, self.clock, *self._further_times)

    @property
    def basis(self) -> str:
        """A signature of the settings from which a contract is settled. Where the table is has no part in it."""
        meanings = sorted({source.model_dump_json(include=MEANING, exclude_defaults=True) for source in self.sources})
        roles = (self.codes, self.keys, self.our_key, self.amounts, self.labels, self.unused, self.only)
        return signature(self.timing, meanings, *roles)

    @property
    def _further_times(self) -> list[str]:
        return [each for each in (self.time_else, self.time_of_day, self.time_formula) if each]

    def fits(self, contract: Contract) -> bool:
        """Whether the contract was settled under today's settings."""
        return contract.basis == self.basis and not contract.inherited

    def under(self, contract: Contract, seen: Seen | None = None) -> "Input":
        return replace(self, contract=contract, seen=seen or self.seen)

    def rule(self, name: str) -> ColumnContract | None:
        """None for a column that the contract lacks, or that has held no value so far."""
        rule = self.contract.columns.get(name)
        return rule if rule and rule.type != EMPTY else None

    def speller(self, name: str) -> Callable[[str], str]:
        rule = self.contract.columns[name]
        return speller(rule.spelling or Spelling(), partial(self.seen.of, rule.key or name), bool(rule.key))

    def chosen_spelling(self, name: str) -> str | None:
        choices = {fold(key): choice for source in self.sources for key, choice in (source.spelling or {}).items()}
        return choices.get(fold(name))

    def is_unused(self, name: str) -> bool:
        return fold(name) in map(fold, self.unused) or not (self.only is None or fold(name) in map(fold, self.only))

    def is_label(self, name: str, type: pa.DataType) -> bool:
        """The label's own column, or one of words from which it is derived."""
        return name == self.labels or (
            type == pa.string() and name not in self.keys and names_column(self.labels, name)
        )

    def must_stay_whole(self, name: str) -> bool:
        """Whether a fraction in this column of whole numbers would change what the others mean."""
        return name in self.keys or names_column(self.text_formulas, name)

    def date_only(self, instants: np.ndarray) -> np.ndarray:
        """Which of these values of the table's TIME are only dates, and so may stand for any time of their day."""
        if self.contract.grain == "instant":
            return np.zeros(len(instants), bool)
        at_midnight = instants == self.clock.midnights(instants)
        return at_midnight & (self.contract.grain == "day" or 2 * at_midnight.sum() > (~np.isnat(instants)).sum())

    def pieces(self, project: Path) -> list[Piece]:
        by_month = self.time if self.role == MAIN and not (self.clock.origin or self.time_formula) else None
        found = [piece for source in self.sources for piece in pieces(source, project, by_month)]
        return list({(piece.name, piece.fingerprint): piece for piece in found}.values())

    def hints(self) -> Hints:
        """What the readers need to know, so that a small new file is read as the large old ones were."""
        return self._hints

    @cached_property
    def _hints(self) -> Hints:
        kinds: dict[str, Kind] = {}
        if self.time and not self.clock.origin:
            kinds |= {fold(column): "time" for column in (self.time, self.time_else) if column}
        kinds |= {fold(column): "text" for column in (*self.codes, self.time_of_day) if column}
        rules = {fold(name): rule for name in self.contract.columns if (rule := self.rule(name))}
        kinds |= {name: kind_of(arrow_type(rule.type)) for name, rule in rules.items()}
        return Hints(
            kinds,
            tuple(self.spellings),
            self.clock.zone,
            rules,
            self.contract.conventions,
            keys={fold(column) for column in (*self.keys, *self.codes)},
            key_inputs={fold(word.strip('"')) for word in re.findall(r'"[^"]*"|\w+', self.key_formulas)},
            amounts={fold(column) for column in self.amounts},
            time=self.time and fold(self.time),
            dates_end_late=self.role != MAIN and self.contract.grain == "instant",
            is_unused=self.is_unused,
            remedies={fold(column): remedy for column, remedy in self.remedies.items()},
        )

    def prepared(self, table: pa.Table, where: str, known: Iterable[str]) -> pa.Table:
        """The table with its names spelled as before, its codes as text, and TIME."""
        names = respelled(table.column_names, [*self.spellings, *known])
        if taken := set(names) & set(ADDED):
            raise UserError(f"{where} has a column '{min(taken)}', a name that the pipeline uses. Rename it.")
        table = table.rename_columns(names)
        for column, key in self.needs.items():
            if column not in names:
                raise UserError(f"{where} has no column '{column}', which `{key}` names. {suggestion(column, names)}")
        if codes := [each for each in self.codes if each in names and not self.rule(each)]:
            table = conform(table, dict.fromkeys(codes, "text"), where, self.clock.zone)
        if self.role == MAIN and not self.key:
            if "row" in names:
                raise UserError(f"{where} has a column 'row', and the workflow no `id`. Name the unique key as `id`.")
            table = table.append_column("row", pa.array(np.arange(len(table))))
        return table.append_column(TIME, self._instants(table, where)) if self.time else table

    def _instants(self, table: pa.Table, where: str) -> Column:
        if self.time_formula:
            assert self.derived_time
            column = pa.table({self.time: self.derived_time(table)})
            column = (column if self.clock.origin else conform(column, {str(self.time): "time"}, where))[0]
        else:
            column = table[self.time]
        if self.time_of_day and pa.types.is_timestamp(column.type):
            column = pc.add(column, self._times_of_day(table, where))
        instants = self.clock.instants(column, f"{where}: column '{self.time}'")
        if self.time_else in table.column_names:
            others = self.clock.instants(table[self.time_else], f"{where}: column '{self.time_else}'")
            return pc.coalesce(instants, others)
        return instants

    def _times_of_day(self, table: pa.Table, where: str) -> Column:
        text = as_text(table[self.time_of_day])
        found = times.times_of_day(text)
        if (position := pc.index(pc.and_(found.is_null(), text.is_valid()), True).as_py()) >= 0:
            raise UserError(
                f"{where}, row {position + 1:,} under the header, column '{self.time_of_day}': '{text[position]}' is "
                "not a time of day such as 14:05:09. Correct it, or make the time in `derive` and name that as `time`."
            )
        return found.fill_null(pa.scalar(0, found.type))


def respelled(names: list[str], preferred: list[str]) -> list[str]:
    """Each name as `preferred` spells it, unless the file tells two such names apart."""
    spelling = {fold(name): name for name in reversed(preferred)}
    folds = [fold(name) for name in names]
    twins = {each for each in folds if folds.count(each) > 1} if len(set(folds)) < len(folds) else set()
    return [name if each in twins else spelling.get(each, name) for name, each in zip(names, folds, strict=True)]


def inputs(workflow: Workflow, derived: Derive | None = None) -> dict[str, Input]:
    """Each table by its role, without a contract yet. `derived` is needed where `time` names a derived column."""
    main = _main(workflow, derived)
    found = {MAIN: main}

    def side(role: str, sources: list[Source], ours: list[str], key: list[str], time: str | None, where: str) -> Input:
        needs = dict.fromkeys([*key, *([time] if time else [])], where)
        keys = {name: each for name, each in main.keys.items() if name not in workflow.id}
        return Input(
            role, table_name(sources), sources, main.clock, time, key, needs, workflow.categories,
            spellings=[*needs, *main.spellings], unused=[name for name in main.unused if name not in needs],
            our_key=ours, keys=keys | {theirs: main.keys[our] for our, theirs in zip(ours, key, strict=True)},
            labels=main.labels, label_values=main.label_values, text_formulas=main.text_formulas,
        )  # fmt: skip

    for role, join in workflow.joins.items():
        joined = side(role, join.table, join.key, join.their_key or join.key, join.as_of, "join")
        prefix = f"{join.name or joined.name}_"
        keys = {name.removeprefix(prefix): key for name, key in joined.keys.items()} | joined.keys
        needs = joined.needs | dict.fromkeys(join.range.between if join.range else (), "join.range")
        is_plain = join.columns is not None and not (join.derive or join.where or join.aggregate)
        only = [*needs, *(join.columns or ()), join.as_of_else or ""] if is_plain else None
        found[role] = replace(
            joined, needs=needs, spellings=[*needs, *main.spellings], time_else=join.as_of_else, keys=keys, only=only
        )
    for role, section in workflow.label.tables.items():
        ours = section.our_key(workflow.id)
        table = side(role, section.table, ours, section.key or workflow.id, section.time, section.where)
        needs = table.needs | dict.fromkeys(section.needs, section.where)
        found[role] = replace(
            table, needs=needs, spellings=[*needs, *table.spellings], codes=[*table.codes, *section.codes],
            only=list(needs), unused=[], labels="", id_else=dict(zip(table.key, workflow.id, strict=False)),
        )  # fmt: skip
    if arrears := workflow.label.performance:  # to call a word such as "Charged off" missing would lose bad loans
        found[PERFORMANCE].remedies[arrears.days_past_due] = (
            "Give its days under `label.performance.buckets`, as in {Charged off: 180}."
        )
    sides = [each for each in found.values() if each.our_key]
    for each in sides:
        for twin in (other for other in sides if other.sources == each.sources):
            each.aliases.update(zip(twin.our_key, twin.key, strict=True))
    return found


def _main(workflow: Workflow, derived: Derive | None) -> Input:
    time, label = workflow.time, workflow.label
    time_formula = with_ancestors(time.column, workflow) if time and time.column in workflow.derive else ""
    functions = [how for how in workflow.derive.values() if not isinstance(how, str) and str(how) in time_formula]
    if time_formula and not derived:
        raise UserError("time: it cannot be a derived column here. Name a column of the table.")
    time_columns = [time.column * (not time_formula), time.time_of_day] if time else []
    needs = dict.fromkeys(workflow.id, "id") | {name: "time" for name in time_columns if name}
    expressions, keys = formulas(workflow), _keys(workflow)
    all_text = fold(" ".join(expressions))
    used = {name for name, key in mentions(workflow) if key not in ("ignore", "label.column")}

    def unread(columns: list[str | None]) -> list[str]:
        return [name for name in columns if name and name not in used and fold(name) not in all_text]

    labels = with_ancestors(label.column, workflow) if label.column in workflow.derive else label.column or ""
    listed = [*(label.bad or label.grades or ["1"]), *(label.good or label.grades or ([] if label.bad else ["0"]))]
    return Input(
        role=MAIN,
        name=table_name(workflow.table),
        sources=workflow.table,
        clock=Clock.of(time),
        time=time.column if time else None,
        key=workflow.id,
        needs=needs,
        codes=workflow.categories + unread([label.column]),  # a word among 0s and 1s means no label
        spellings=[*needs, *dict.fromkeys(name for name, _ in mentions(workflow))],
        unused=[name for name in unread([*workflow.ignore]) if name != label.column],
        time_of_day=time.time_of_day if time else None,
        time_formula=time_formula + "".join(map(repr, functions)),
        derived_time=partial(derived, workflow, time.column) if time and time_formula and derived else None,
        keys=keys,
        key_formulas=" ".join(with_ancestors(name, workflow) for name in keys if name in workflow.derive),
        amounts=[name for name in (workflow.amount, workflow.weight) if name and name not in workflow.categories],
        labels=labels,
        label_values=frozenset(map(label_key, [*listed, *label.grades, *re.findall("'([^']*)'", labels)])),
        text_formulas=" ".join(with_ancestors(each, workflow) for each in expressions if not is_arithmetic(each)),
    )


def _keys(workflow: Workflow) -> dict[str, str]:
    """Each column that rows are matched on, with the name of its key. An amount or a time is no key, wherever it is."""
    entities = [column for columns in workflow.entities.values() for column in columns]
    measures = {workflow.amount, workflow.time and workflow.time.column}
    matched = [*workflow.id, *(column for join in workflow.join for column in join.key)]
    matched += [column for section in workflow.label.tables.values() for column in section.our_key(workflow.id)]
    keys = {column: column for column in (*matched, *(each for each in entities if each not in measures))}
    history = workflow.history
    roles = [*history.roles, *([name, each.role] for each in history.aggregates if each.role for name in each.by)]
    for one, other in roles:
        for ours, theirs in zip(workflow.entities[one], workflow.entities[other], strict=False):
            if ours in keys and theirs in keys:  # two roles of the same parties, such as sender and receiver
                keys = {column: keys[ours] if key == keys[theirs] else key for column, key in keys.items()}
    return keys
