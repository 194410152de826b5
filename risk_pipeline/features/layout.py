"""Which columns a workflow has, where each comes from, and which a model may see."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import pyarrow as pa

from risk_pipeline import names
from risk_pipeline.core.sample import Origin
from risk_pipeline.errors import UserError
from risk_pipeline.features import calendar, history
from risk_pipeline.features.assembly import Assembled
from risk_pipeline.features.candidates import Candidates
from risk_pipeline.features.joins import require
from risk_pipeline.features.planning import conditions, with_formulas
from risk_pipeline.features.plans import Plan
from risk_pipeline.inputs.pieces import kind_of
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.schema import Workflow

OF_STEPS = ("selection", "models", "stages")  # keys that may name encodings, which exist once they are fitted


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema  # of stored rows
    origins: dict[str, Origin]  # the columns that models see, unless a search adds more
    made_from: dict[str, tuple[str, ...]]  # every derived column's inputs
    copy_of: dict[str, str]  # a joined column's name in its own table
    joined_from: dict[str, str]  # and that table's input: `join_1` and so on
    protected: list[str]  # in every table that has them
    answers: set[str]  # the label, and all that gives it away
    off_limits: set[str]  # those, protected columns and all that is made from them
    history: Plan
    candidates: Candidates  # what a search may compute
    optional: dict[str, Origin]  # the joined summaries among which it chooses
    carried: list[str]  # the rows' columns that the features table holds too
    context: list[str]  # the rows' columns that fitting and judging read beside the features

    @cached_property
    def every_origin(self) -> Mapping[str, Origin]:
        """Of all that a model may read: `origins`, and what a search may add."""
        return ChainMap(self.origins, self.optional, _Origins(self.candidates))  # type: ignore[arg-type]

    @property
    def reach(self) -> timedelta | None:
        """How far back any feature may look, or None if one has no limit."""
        own, searched = self.history.reach, self.candidates.reach
        return None if own is None or searched is None else max(own, searched)

    @property
    def has_history(self) -> bool:
        return bool(self.history.features or self.candidates.reads)

    @property
    def timing(self) -> list[str]:
        """The columns that say when a row happened, and when its label was known."""
        return [name for name in (names.TIME, names.LABEL, names.KNOWN_AT, names.EARLIER) if name in self.schema.names]

    @property
    def history_reads(self) -> list[str]:
        return list(dict.fromkeys([*self.timing, *self.history.reads, *self.candidates.reads]))

    def plan_for(self, features: Iterable[str]) -> Plan:
        """The plan that computes those of these features that are neither the rows' own nor the calendar's."""
        own = {*self.schema.names, *calendar.ORIGINS}
        made = (self.history.by_name.get(n) or self.candidates.by_name.get(n) for n in features if n not in own)
        return self.history.of(filter(None, made))

    def sources_of(self, columns: list[str]) -> set[str]:
        """These columns, with all that they are derived from."""
        return _sources(columns, self.made_from)


class _Origins(Mapping[str, Origin]):
    """There may be thousands of candidates, so each is put into words only when it is asked for."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates

    def __getitem__(self, name: str) -> Origin:
        return self._candidates.by_name[name].origin

    def __iter__(self) -> Iterator[str]:
        return iter(self._candidates.by_name)

    def __len__(self) -> int:
        return len(self._candidates.by_name)


def _sources(columns: Collection[str], made_from: dict[str, tuple[str, ...]]) -> set[str]:
    found = set(columns)
    for name in reversed(made_from):  # each is made from earlier ones
        found.update(made_from[name] if name in found else ())
    return found


def _of_label_tables(sources: set[str], example: Assembled, workflow: Workflow) -> list[str]:
    """All the columns of each join that the label is worked out from, and of undated joins to the same table."""
    joins = {f"join_{number}": join for number, join in enumerate(workflow.join, 1)}
    used = {role: joins[role] for column, role in example.joined_from.items() if column in sources}
    used = {role: join for role, join in used.items() if join.aggregate or workflow.label.column in example.made_from}
    tables = [join.table for join in used.values()]
    twins = {role for role, join in joins.items() if join.table in tables and not join.as_of}
    return [column for column, role in example.joined_from.items() if role in used or role in twins]


def lay_out(example: Assembled, workflow: Workflow) -> Layout:
    """`example` needs rows only where there are Python columns, whose type no other thing tells."""
    fields = (each.with_type(pa.float64()) if each.type == pa.null() else each for each in example.rows.schema)
    schema, of_conditions = pa.schema(fields), {each.column for each in conditions(workflow)}
    columns = [name for name in schema.names if name not in names.ADDED and name not in of_conditions]

    def with_copies(roots: list[str | None]) -> set[str]:
        folded = {names.fold(root) for root in roots if root}
        return {c for c in columns if {names.fold(c), names.fold(example.copy_of.get(c, c))} & folded}

    def with_descendants(roots: set[str]) -> set[str]:
        for name, inputs in example.made_from.items():
            roots = roots | {name} if roots.intersection(inputs) else roots
        return roots

    time = workflow.time.column if workflow.time else None
    entity_keys = [column for key in workflow.entities.values() for column in key]
    # What a derived label is made from gives it away, unless the workflow says that it is known beforehand.
    known = {time, workflow.amount, *workflow.id_columns, *entity_keys}
    label = {workflow.label.column or ""}
    sources = label | (_sources(label, example.made_from) - known)
    answers = with_descendants(with_copies([*sources]) | set(_of_label_tables(sources, example, workflow)) - known)
    groups = sorted(with_copies([*workflow.protected]), key=columns.index)
    protected = with_descendants(set(groups))
    keys = with_copies([*workflow.id_columns, time, workflow.weight, workflow.keep_latest, *workflow.label.hidden])
    hidden = answers | protected | keys | with_copies([*workflow.ignore])
    kinds = {name: kind_of(schema.field(name).type) for name in columns if name not in hidden}
    origins = {
        name: Origin("derived", example.made_from[name])
        if name in example.made_from
        else Origin(words=example.words.get(name, ""))
        for name, kind in kinds.items()
        if kind != "time"
    }
    plan = with_formulas(history.plan(workflow, kinds), workflow, columns)
    if leaking := answers.intersection(name for origin in plan.origins.values() for name in origin.inputs):
        culprit = min((_sources(leaking, example.made_from) & answers) - of_conditions)
        raise UserError(
            f"'{culprit}' gives the label away, so `entities` and `history` cannot use it. Remove it there."
        )
    made = (calendar.ORIGINS if time else {}) | plan.origins
    for name, origin in made.items():
        read = {*origin.inputs, *workflow.entities.get(origin.entity or "", ())}
        if name in columns and origin.is_history:
            raise UserError(f"'{name}' is both a column and a history feature. Rename the entity.")
        if name not in columns and name not in workflow.ignore and not read & protected:
            origins[name] = origin

    summed_up = {f"join_{number}" for number, join in enumerate(workflow.join, 1) if join.aggregate}
    summaries = [name for name, role in example.joined_from.items() if role in summed_up and name in origins]
    optional = {name: origins.pop(name) for name in summaries if workflow.history.search}
    words = {name: origin.words for name, origin in optional.items()}
    candidates = Candidates(workflow, plan, kinds, protected | answers, {*columns, *made}, words)
    _check_names(workflow, schema, [*columns, *example.copy_of.values()], list(made), candidates)
    named = [name for name, key in mentions(workflow) if key.startswith(("evaluation", "encode", "amount", "weight"))]
    carried = [*workflow.id_columns, *filter(None, [time]), *(c for c in columns if c in kinds or c in entity_keys)]
    context = [*workflow.id_columns, *entity_keys, *groups, *(name for name in named if name in columns)]
    return Layout(
        schema=schema,
        origins=origins,
        made_from=example.made_from,
        copy_of=example.copy_of,
        joined_from=example.joined_from,
        protected=groups,
        answers=answers,
        off_limits=protected | answers,
        history=plan,
        candidates=candidates,
        optional=optional,
        carried=[name for name in dict.fromkeys(carried) if name not in answers and name not in optional],
        context=list(dict.fromkeys(context)),
    )


def check_step_names(workflow: Workflow, inputs: list[str]) -> None:
    for name, key in mentions(workflow):
        if key.startswith(OF_STEPS) and not set(name) & set("*?["):
            require(name, key, inputs)


def _check_names(
    workflow: Workflow, schema: pa.Schema, in_tables: list[str], features: list[str], candidates: Candidates
) -> None:
    if not (workflow.encode.frequency or workflow.encode.combine or workflow.history.search):
        check_step_names(workflow, [*schema.names, *features])
    if not {*in_tables, *features}.issuperset(workflow.ignore):
        features = [*features, *candidates.by_name]
    allowed = {"protected": in_tables, "categories": in_tables, "ignore": in_tables + features}
    allowed |= dict.fromkeys(("encode", "special_values", "monitoring"), schema.names + features)
    for name, key in mentions(workflow):
        if not key.startswith((*OF_STEPS, "join")):
            require(name, key, allowed.get(key.partition(".")[0], schema.names))
    for key in ("amount", "weight"):
        if (name := getattr(workflow, key)) and kind_of(schema.field(name).type) not in ("integer", "number"):
            raise UserError(f"{key}: column '{name}' does not hold numbers. Name one that does.")
