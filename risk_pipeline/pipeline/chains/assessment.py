"""Assessing chains that an officer proposes, through the batch's own joins, history engine and bundle."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.features import calendar, history
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.models.bundle import Bundle
from risk_pipeline.names import ADDED, TIME
from risk_pipeline.pipeline.chains import questions
from risk_pipeline.pipeline.chains.columns import is_listed, known_indicators, sources_of, worded
from risk_pipeline.pipeline.chains.desk import Desk
from risk_pipeline.pipeline.chains.indexed import NOBODY, hash_column, hashed
from risk_pipeline.pipeline.chains.questions import Question
from risk_pipeline.pipeline.scoring import scores
from risk_pipeline.scorecard.card import Card
from risk_pipeline.supply_chain import flags
from risk_pipeline.supply_chain.answers import Assessed
from risk_pipeline.supply_chain.parts import place_of
from risk_pipeline.tables.keys import to_frame
from risk_pipeline.workflow.chains import plan


def assess(desk: Desk, question: Question, in_full: bool = False) -> Assessed:
    """Indicators that have no points and need a pass over a firm's values come only `in_full`."""
    session, workflow, layout = desk.session, desk.workflow, desk.session.layout
    chains, when = questions.chains(desk, question), questions.instant(desk, question)
    details, code = questions.given(desk, question), questions.commodity(desk, question)
    ids = dict(zip(desk.roles, map(list, zip(*chains, strict=True)), strict=True))
    columns = {name: [value] * len(chains) for name, value in details.items()}
    columns[workflow.entities["commodity"][0]] = [code] * len(chains)
    rows = questions.whole_rows(desk, columns | {key: ids[role] for role, key in desk.roles.items()}, when)

    indicators, places, read = known_indicators(session), plan(workflow), scores.columns_read(session)
    left_out = [name for name in desk.details if name not in details]
    slow = () if in_full else [feature.name for feature in layout.history.features if feature.of]
    shown = [
        name
        for name, each in indicators.items()
        if name in layout.origins and (each.topic == "price" or (each.entity in desk.roles and name not in slow))
    ]
    names = list(dict.fromkeys([*shown, *read]))
    made = calendar.calendar(session.clock.local(rows[TIME].to_numpy()))
    made = {name: values for name, values in made.items() if name not in rows.column_names}
    made |= _history(desk, rows, when, [f for f in layout.history.features if f.name in names], left_out)
    table = pa.table({name: made[name] if name in made else rows[name] for name in names})
    features = to_frame(table.select(read))
    bundle, reasons = _without(desk, features, left_out), workflow.reasons.model_copy(update={"rows": "all"})
    typed = bundle.typed(features)
    scored = bundle.score_typed(typed, worded(session, reasons))

    priced = [name for name, each in indicators.items() if each.topic == "price" and name in names]
    known = {
        (entity, id): desk.knows(entity, id)
        for entity, each in (ids | {"commodity": [code]}).items()
        for id in set(each)
        if id is not None
    }
    facts = {role: workflow.supply_chain.facts(role) for role in desk.roles}
    listed = {role: is_listed(session, rows, role) for role in desk.roles}
    return Assessed(
        when=pd.Timestamp(session.clock.local(np.array([when]))[0]),
        ids=ids,
        commodity=code,
        known=known,
        names={role: rows[each["name"]].to_pylist() for role, each in facts.items() if "name" in each},
        listed=listed,
        features=table,
        typed=typed,
        scores=scored.assign(**flags.levels(scored["band"].array, np.any([*listed.values()], axis=0))),
        bundle=bundle,
        model_version=desk.record["model_version"],
        reasons=reasons,
        indicators=indicators,
        places={name: place_of(name, layout.origins[name], places) for name in names if name in layout.origins},
        left_out=left_out,
        never_seen={
            name: value
            for name, value in details.items()
            if name in desk.details and isinstance(value, str) and desk.types[name] == "string"
            if not desk.knows(name, value)
        },
        has_price=bool(priced) and not np.isnan(made[priced[0]]).all(),
        has_route=bool(desk.route) and not set(desk.route) & set(left_out),
    )


def _without(desk: Desk, features: pd.DataFrame, left_out: list[str]) -> Bundle:
    """No points for what was not given. The card's own points for a gap mean, say, a route never seen before."""
    bundle, card = desk.bundle, desk.bundle.model
    if not left_out or not isinstance(card, Card):
        return bundle
    points = dict(card.bin_points)
    for name in card.columns:
        sources = sources_of(desk.session, [name, *bundle.origins[name].inputs])
        if sources.intersection(left_out) and (name not in features or features[name].isna().all()):
            points[name] = np.zeros_like(points[name])
    return replace(bundle, model=replace(card, bin_points=points))


def _history(
    desk: Desk, rows: pa.Table, when: np.datetime64, features: list[Feature], left_out: list[str]
) -> dict[str, np.ndarray]:
    """Each key's features from its own rows alone, so that one large firm does not slow the other keys."""
    layout, by_key = desk.session.layout, defaultdict(list)
    timing = [name for name in layout.history_reads if name in ADDED]
    found: dict[str, np.ndarray] = {}
    for feature in features:
        by_key[feature.entity.key].append(feature)
    for key, own in by_key.items():
        hashes, column = hashed(rows.select(key)), hash_column(key)
        # A route that was not given is not a new route.
        if sources_of(desk.session, list(key)) & set(left_out) or (hashes == NOBODY).all():
            found |= {feature.name: np.full(len(rows), np.nan, np.float32) for feature in own}
            continue
        part = replace(layout.history, features=[replace(f, entity=replace(f.entity, key=(column,))) for f in own])
        new = rows.append_column(column, [hashes]).select([*timing, *part.reads])
        seen = _seen(desk, part, desk.past.with_hashes(key, hashes), rows, when)
        past = desk.past.table.select(new.column_names).take(seen)
        context = to_frame(pa.concat_tables([past, new], promote_options="permissive"))
        for name, values in history.compute(part, context, slice(len(past), None), compile=True).items():
            found[name] = np.where(hashes == NOBODY, np.float32("nan"), values)
    return found


def _seen(desk: Desk, part: Plan, own: np.ndarray, rows: pa.Table, when: np.datetime64) -> np.ndarray:
    """The positions of the earlier stored rows that these rows can see. Those at `own` share their key."""
    past = desk.past
    time = past.table[TIME].to_numpy()
    ends = [
        time.searchsorted(when - np.timedelta64(part.reach)) if part.reach else 0,
        time.searchsorted(when),
    ]

    def within(positions: np.ndarray) -> np.ndarray:
        return positions[slice(*positions.searchsorted(np.array(ends, positions.dtype)))]

    own = within(own)
    linked = {feature.of.entity.key for feature in part.features if isinstance(feature.of, Feature)}
    met = [each for key in linked for each in (past.table.select(key).take(own), rows.select(key))]
    return np.unique(np.concatenate([own, *(within(past.positions(keys)) for keys in met)])) if met else own
