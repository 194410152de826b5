"""Scoring proposed chains on the route that every row takes: joins, derived columns, history and bundle."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Model
from risk_pipeline.dataset.feature_months import features_of_new
from risk_pipeline.dataset.past import sides_for
from risk_pipeline.features.assembly import assemble
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain import flags
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.parts import ChainCard
from risk_pipeline.recipes.supply_chain.questions import Proposal
from risk_pipeline.recipes.supply_chain.score_columns import is_listed, known_indicators, sources_of
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scoring import score_months, versions
from risk_pipeline.scoring.deciding import policy, policy_columns
from risk_pipeline.scoring.reason_wording import Wording


@dataclass(frozen=True)
class Assessed:
    """Scored chains, with all that explains them. Lists and tables have a row for each chain."""

    proposal: Proposal
    ids: dict[str, list[str | None]]  # by role
    rows: pa.Table
    listed: dict[str, np.ndarray]  # by role
    features: pa.Table
    scores: pd.DataFrame
    points: dict[str, list[int]]  # by column, for a card
    left_out: set[str]  # the declaration's columns that were not given
    unassessed: set[str]  # the features that need them


def assess(view: OfficerView, proposal: Proposal, wording: Wording, in_full: bool = False) -> Assessed:
    """Indicators that have no points and need a pass over a firm's values come only `in_full`."""
    snapshot, layout = view.snapshot, view.snapshot.layout
    chains = list(product(*(proposal.firms.get(role, [None]) for role in view.roles)))
    ids = dict(zip(view.roles, map(list, zip(*chains, strict=True)), strict=True))
    columns = {name: [value] * len(chains) for name, value in ({view.commodity: None} | proposal.columns).items()}
    rows = _whole_rows(view, columns | {key: ids[role] for role, key in view.roles.items()}, proposal.when)

    left_out = {view.commodity, *view.details} - proposal.columns.keys()
    left_out |= {key for role, key in view.roles.items() if role not in proposal.firms}
    read = score_months.columns_read(snapshot)
    slow = () if in_full else {feature.name for feature in layout.history.features if feature.of}
    shown = [
        name
        for name, each in known_indicators(snapshot).items()
        if name in layout.origins and (each.topic == "price" or (each.entity in proposal.firms and name not in slow))
    ]
    names = dict.fromkeys([*shown, *read])
    needs = snapshot.remember("needs of features", lambda: _needs(view))
    unassessed = {name for name, (always, _) in needs.items() if always & left_out}
    # A route that was not given is not a new route, so its history is not looked up.
    blank = [name for name in names if name in unassessed and view.origins[name].is_history]
    table = features_of_new(snapshot, rows, [name for name in names if name not in blank])
    nothing = pa.array(np.full(len(rows), np.nan, np.float32))
    table = pa.Table.from_arrays([*table.columns, *[nothing] * len(blank)], [*table.column_names, *blank])
    for name in names.keys() & needs.keys() - unassessed:
        if needs[name][1] & left_out and np.isnan(table[name].to_numpy()).all():
            unassessed.add(name)

    typed = view.bundle.typed(to_frame(table.select(read)))
    model = _Without(view.bundle.model, view.bundle.transformed(typed), unassessed)
    reasons = view.workflow.reasons.model_copy(update={"rows": "all"})
    scores = replace(view.bundle, model=model).score_typed(typed, reasons, wording)
    listed = {role: is_listed(snapshot, rows, role) for role in view.roles}
    scores = scores.assign(**flags.levels(scores["band"].array, np.any([*listed.values()], axis=0)))
    rules = policy(snapshot, versions.scoring(snapshot)[""])
    facts = (
        policy_columns(snapshot, rules.reads, lambda _, names: features_of_new(snapshot, rows, names))
        if rules.reads
        else rows
    )
    scores = scores.assign(**rules.decide(facts, scores["probability"].to_numpy(), scores["score"].to_numpy()))
    points = {} if model.by_column is None else dict(zip(model.columns, model.by_column.T.tolist(), strict=True))
    return Assessed(proposal, ids, rows, listed, table, scores, points, left_out, unassessed)


def _needs(view: OfficerView) -> dict[str, tuple[set[str], set[str]]]:
    """For each feature, the declaration's columns that it always needs, and those that it may need.

    An owner's mean price is known without today's price, and today's price against that mean is not.
    """
    found = {}
    for name, origin in view.origins.items():
        inputs = sources_of(view.snapshot, [name] if origin.kind == "derived" else [name, *origin.inputs])
        key = view.workflow.entities.get(origin.entity or "", origin.inputs)
        found[name] = (sources_of(view.snapshot, key), inputs) if origin.is_history else (inputs, set())
    return found


class _Without(Model):
    """A model's answers for one set of rows, with no points and no reasons from some columns.

    A card's own points for a missing value would mean, say, a route never seen before.
    """

    def __init__(self, model: Model, X: pd.DataFrame, left_out: set[str]) -> None:
        self.model, self.columns = model, model.columns
        self.counts = np.array([name not in left_out for name in model.columns], bool)
        self.by_column = model.column_points(X) * self.counts if isinstance(model, Card) else None

    def points(self, X: pd.DataFrame) -> np.ndarray | None:
        if isinstance(self.model, Card) and self.by_column is not None:
            return self.model.base_points + self.by_column.sum(axis=1)
        return self.model.points(X)

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.probability(X)

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        return (
            self.model.parts(self.by_column) if isinstance(self.model, ChainCard) and self.by_column is not None else {}
        )

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        if isinstance(self.model, ChainCard) and self.by_column is not None:
            return self.by_column * np.sign(self.model.scale.slope)
        pushes = self.model.contributions(X)
        return None if pushes is None else pushes * self.counts


def _whole_rows(view: OfficerView, columns: dict[str, list[Any]], when: np.datetime64) -> pa.Table:
    """Joined and derived as the `rows` stage does it."""
    snapshot, workflow, types = view.snapshot, view.workflow, view.types
    assert workflow.time
    clock, column = snapshot.clock, workflow.time.column
    instants, kind = np.full(len(next(iter(columns.values()))), when), snapshot.layout.schema.field(column).type
    if clock.origin:
        times = pa.array(clock.counted(instants))
    else:
        times = pa.array(instants).cast(kind) if getattr(kind, "tz", None) else pa.array(clock.local(instants))
    rows = with_types(pa.table(columns | {column: times, TIME: instants}), types, "The assessment", clock.zone)
    # A role, commodity or time that the workflow joins or derives is taken as the officer gave it.
    made = {name: pa.array(values, pa.string()) for name, values in columns.items() if name not in types}
    made |= {} if column in types else {column: times.cast(kind, safe=False)}
    keys = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | made)
    return assemble(rows, sides_for(snapshot, keys), workflow, snapshot.inputs, pa.table(made)).rows
