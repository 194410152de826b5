"""Assessing chains that an officer proposes, through the batch's own joins, history engine and bundle."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.recipes.supply_chain import flags, questions
from risk_pipeline.recipes.supply_chain.answers import Assessed
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.parts import place_of
from risk_pipeline.recipes.supply_chain.questions import Question
from risk_pipeline.recipes.supply_chain.score_columns import is_listed, known_indicators, sources_of, worded
from risk_pipeline.recipes.supply_chain.workflow_keys import plan
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scoring import score_months
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.route import features_of


def assess(view: OfficerView, question: Question, in_full: bool = False) -> Assessed:
    """Indicators that have no points and need a pass over a firm's values come only `in_full`."""
    snapshot, workflow, layout = view.snapshot, view.workflow, view.snapshot.layout
    chains, when = questions.chains(view, question), questions.instant(view, question)
    details, code = questions.given(view, question), questions.commodity(view, question)
    ids = dict(zip(view.roles, map(list, zip(*chains, strict=True)), strict=True))
    columns = {name: [value] * len(chains) for name, value in details.items()}
    columns[workflow.entities["commodity"][0]] = [code] * len(chains)
    rows = questions.whole_rows(view, columns | {key: ids[role] for role, key in view.roles.items()}, when)

    indicators, places, read = known_indicators(snapshot), plan(workflow), score_months.columns_read(snapshot)
    left_out = [name for name in view.details if name not in details]
    slow = () if in_full else [feature.name for feature in layout.history.features if feature.of]
    shown = [
        name
        for name, each in indicators.items()
        if name in layout.origins and (each.topic == "price" or (each.entity in view.roles and name not in slow))
    ]
    names = list(dict.fromkeys([*shown, *read]))
    # A route that was not given is not a new route.
    unknown = [
        feature.name
        for feature in layout.history.features
        if feature.name in names and sources_of(snapshot, list(feature.entity.key)) & set(left_out)
    ]
    table = features_of(snapshot, rows, [name for name in names if name not in unknown])
    for name in unknown:
        table = table.append_column(name, [np.full(len(rows), np.nan, np.float32)])
    features = to_frame(table.select(read))
    bundle, reasons = _without(view, features, left_out), workflow.reasons.model_copy(update={"rows": "all"})
    typed = bundle.typed(features)
    scored = bundle.score_typed(typed, worded(snapshot, reasons))

    priced = [name for name, each in indicators.items() if each.topic == "price" and name in names]
    known = {
        (entity, id): view.knows(entity, id)
        for entity, each in (ids | {"commodity": [code]}).items()
        for id in set(each)
        if id is not None
    }
    facts = {role: workflow.supply_chain.facts(role) for role in view.roles}
    listed = {role: is_listed(snapshot, rows, role) for role in view.roles}
    return Assessed(
        when=pd.Timestamp(snapshot.clock.local(np.array([when]))[0]),
        ids=ids,
        commodity=code,
        known=known,
        names={role: rows[each["name"]].to_pylist() for role, each in facts.items() if "name" in each},
        listed=listed,
        features=table,
        typed=typed,
        scores=scored.assign(**flags.levels(scored["band"].array, np.any([*listed.values()], axis=0))),
        bundle=bundle,
        model_version=view.record["model_version"],
        reasons=reasons,
        indicators=indicators,
        places={name: place_of(name, layout.origins[name], places) for name in names if name in layout.origins},
        left_out=left_out,
        never_seen={
            name: value
            for name, value in details.items()
            if name in view.details and isinstance(value, str) and view.types[name] == "string"
            if not view.knows(name, value)
        },
        has_price=bool(priced) and not np.isnan(table[priced[0]].to_numpy()).all(),
        has_route=bool(view.route) and not set(view.route) & set(left_out),
    )


def _without(view: OfficerView, features: pd.DataFrame, left_out: list[str]) -> Bundle:
    """No points for what was not given. The card's own points for a gap mean, say, a route never seen before."""
    bundle, card = view.bundle, view.bundle.model
    if not left_out or not isinstance(card, Card):
        return bundle
    points = dict(card.bin_points)
    for name in card.columns:
        sources = sources_of(view.snapshot, [name, *bundle.origins[name].inputs])
        if sources.intersection(left_out) and (name not in features or features[name].isna().all()):
            points[name] = np.zeros_like(points[name])
    return replace(bundle, model=replace(card, bin_points=points))
