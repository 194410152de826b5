"""Which columns a workflow has, where each comes from, and which a model may see."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa

from risk_pipeline import names
from risk_pipeline.core.sample import Origin
from risk_pipeline.errors import UserError
from risk_pipeline.features import calendar, history
from risk_pipeline.features.assembly import Assembled, require
from risk_pipeline.inputs.pieces import kind_of
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.schema import Workflow

OF_STEPS = ("selection", "models", "stages")  # keys that may name encodings, which exist once they are fitted


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema  # of stored rows
    origins: dict[str, Origin]  # the columns that models may see
    made_from: dict[str, tuple[str, ...]]  # every derived column's inputs
    copy_of: dict[str, str]
    protected: list[str]  # in every table that has them
    off_limits: set[str]  # the label, protected columns and all that is made from them
    history: history.Plan
    carried: list[str]  # the rows' columns that the features table holds too
    context: list[str]  # the rows' columns that fitting and judging read beside the features

    @property
    def history_reads(self) -> list[str]:
        timing = [
            name for name in (names.TIME, names.LABEL, names.KNOWN_AT, names.GOOD_FROM) if name in self.schema.names
        ]
        return list(dict.fromkeys([*timing, *self.history.reads]))

    def sources_of(self, columns: list[str]) -> set[str]:
        """These columns, with all that they are derived from."""
        return _sources(columns, self.made_from)


def _sources(columns: Collection[str], made_from: dict[str, tuple[str, ...]]) -> set[str]:
    found = set(columns)
    for name in reversed(made_from):  # each is made from earlier ones
        found.update(made_from[name] if name in found else ())
    return found


def lay_out(empty: Assembled, workflow: Workflow) -> Layout:
    schema = empty.rows.schema
    columns = [name for name in schema.names if name not in names.ADDED]

    def with_copies(roots: list[str | None]) -> set[str]:
        folded = {names.fold(root) for root in roots if root}
        return {c for c in columns if {names.fold(c), names.fold(empty.copy_of.get(c, c))} & folded}

    def with_descendants(roots: set[str]) -> set[str]:
        for name, inputs in empty.made_from.items():
            roots = roots | {name} if roots.intersection(inputs) else roots
        return roots

    time = workflow.time.column if workflow.time else None
    entity_keys = [column for key in workflow.entities.values() for column in key]
    # What a derived label is made from gives it away, unless the workflow says that it is known beforehand.
    known = {time, workflow.amount, *workflow.id_columns, *entity_keys}
    label = {workflow.label.column or ""}
    answers = with_descendants(with_copies([*label, *_sources(label, empty.made_from) - known]))
    groups = sorted(with_copies([*workflow.protected]), key=columns.index)
    protected = with_descendants(set(groups))
    keys = with_copies([*workflow.id_columns, time, workflow.weight, workflow.keep_latest])
    hidden = answers | protected | keys | with_copies([*workflow.ignore])
    kinds = {name: kind_of(schema.field(name).type) for name in columns if name not in hidden}
    origins = {
        name: Origin("derived", empty.made_from[name]) if name in empty.made_from else Origin()
        for name, kind in kinds.items()
        if kind != "time"
    }
    plan = history.plan(workflow, kinds)
    if leaking := answers.intersection(plan.reads):
        raise UserError(
            f"'{min(leaking)}' gives the label away, so `entities` and `history` cannot use it. Remove it there."
        )
    made = (calendar.ORIGINS if time else {}) | plan.origins
    for name, origin in made.items():
        read = {*origin.inputs, *workflow.entities.get(origin.entity or "", ())}
        if name in columns and origin.is_history:
            raise UserError(f"'{name}' is both a column and a history feature. Rename the entity.")
        if name not in columns and name not in workflow.ignore and not read & protected:
            origins[name] = origin

    _check_names(workflow, schema, [*columns, *empty.copy_of.values()], list(made))
    if not (workflow.encode.frequency or workflow.encode.combine):
        check_step_names(workflow, [*columns, *made])
    named = [name for name, key in mentions(workflow) if key.startswith(("evaluation", "encode", "amount", "weight"))]
    carried = [
        *workflow.id_columns,
        *([time] if time else []),
        *(c for c in columns if c in kinds or c in entity_keys),
    ]
    context = [*workflow.id_columns, *entity_keys, *groups, *(name for name in named if name in columns)]
    return Layout(
        schema=schema,
        origins=origins,
        made_from=empty.made_from,
        copy_of=empty.copy_of,
        protected=groups,
        off_limits=protected | answers,
        history=plan,
        carried=[name for name in dict.fromkeys(carried) if name not in answers],
        context=list(dict.fromkeys(context)),
    )


def check_step_names(workflow: Workflow, inputs: list[str]) -> None:
    for name, key in mentions(workflow):
        if key.startswith(OF_STEPS) and not set(name) & set("*?["):
            require(name, key, inputs)


def _check_names(workflow: Workflow, schema: pa.Schema, in_tables: list[str], features: list[str]) -> None:
    allowed = {"protected": in_tables, "categories": in_tables, "ignore": in_tables + features}
    allowed |= dict.fromkeys(("encode", "special_values", "monitoring"), schema.names + features)
    for name, key in mentions(workflow):
        if not key.startswith((*OF_STEPS, "join")):
            require(name, key, allowed.get(key.partition(".")[0], schema.names))
    for key in ("amount", "weight"):
        if (name := getattr(workflow, key)) and kind_of(schema.field(name).type) not in ("integer", "number"):
            raise UserError(f"{key}: column '{name}' does not hold numbers. Name one that does.")
