"""What a supply chain adds to the scores: the flag, the level and plain words; and what a score needs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.layout import Layout
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain import flags, phrases
from risk_pipeline.recipes.supply_chain.indicators import Indicator, indicators
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.reason_wording import Wording


def known_indicators(snapshot: Snapshot) -> dict[str, Indicator]:
    return snapshot.remember("indicators", lambda: indicators(of(snapshot), snapshot.layout.history))


def _asked(snapshot: Snapshot) -> set[str]:
    """The columns that have fields of their own."""
    workflow = of(snapshot)
    return {
        TIME,
        *filter(None, [snapshot.inputs[MAIN].time]),
        *roles(workflow).values(),
        *workflow.entities["commodity"],
    }


def sources_of(snapshot: Snapshot, columns: Iterable[str]) -> set[str]:
    """These columns, with all that an assessment derives them from or joins them by."""

    def as_asked() -> Layout:
        layout, asked, joins = snapshot.layout, _asked(snapshot), snapshot.workflow.joins
        keys = {name: tuple(joins[side].our_columns) for name, side in layout.joined_from.items()}
        made = keys | layout.made_from  # a join's key may itself be derived, so they go in the order of the columns
        return replace(
            layout, made_from={name: made[name] for name in layout.schema.names if name in made.keys() - asked}
        )

    return snapshot.remember("layout as asked", as_asked).sources_of(list(columns))


def detail_columns(snapshot: Snapshot) -> dict[str, bool]:
    """A declaration's columns that bear on its score beside firms, goods and date. True for price and route."""
    origins, reads = snapshot.layout.every_origin, versions.scoring(snapshot)[""].bundle.reads
    inputs = [column for name in set(reads) - _asked(snapshot) if name in origins for column in origins[name].inputs]
    main = {*price_columns(snapshot), *route_columns(snapshot)}
    return {name: name in main for name in _further(snapshot, sources_of(snapshot, [*reads, *inputs]) | main)}


def price_columns(snapshot: Snapshot) -> list[str]:
    """What the declared value and the unit price are made from, such as price and mass."""
    prices = filter(None, [snapshot.workflow.amount, of(snapshot).supply_chain.unit_price])
    return _further(snapshot, sources_of(snapshot, prices))


def route_columns(snapshot: Snapshot) -> list[str]:
    return _further(snapshot, sources_of(snapshot, of(snapshot).supply_chain.route))


def _further(snapshot: Snapshot, columns: set[str]) -> list[str]:
    further = columns - _asked(snapshot)
    return [name for name in snapshot.manifest.main.types if name in further]


def flags_read(snapshot: Snapshot) -> list[str]:
    facts = [of(snapshot).supply_chain.facts(role) for role in roles(of(snapshot))]
    columns = [each[topic] for each in facts for topic in flags.TOPICS if topic in each]
    return [*columns, *roles(of(snapshot)).values(), TIME] if columns else []


def is_listed(snapshot: Snapshot, rows: pa.Table, role: str) -> np.ndarray:
    """Whether the role's firm stands on the dishonest list at each row's time. The rows have `flags_read`."""
    workflow, settings = of(snapshot), of(snapshot).supply_chain.dishonest
    listed = flags.by_latest_listing(rows, workflow.supply_chain, role, snapshot.clock)
    if not settings or not settings.until or role not in settings.roles:
        return listed

    def outlasting() -> pd.DataFrame:
        listings = snapshot.sides[firm_tables(workflow, role)["listing"]]
        return flags.outlasting(listings, settings.firm, str(settings.until), snapshot.clock)

    if len(spans := snapshot.remember("outlasting listings", outlasting)):
        return listed | flags.within(spans, rows[roles(workflow)[role]], rows[TIME].to_numpy())
    return listed


def any_listed(snapshot: Snapshot, rows: pa.Table) -> np.ndarray:
    return np.any([is_listed(snapshot, rows, role) for role in roles(of(snapshot))], axis=0)


def recipe_wording(snapshot: Snapshot, wording: Wording, bundle: Bundle) -> Wording:
    workflow, indicators = of(snapshot), known_indicators(snapshot)
    wording = replace(wording, names=phrases.names(workflow, snapshot.layout.schema.names, wording.language))
    own = {column: phrases.of_indicator(column, each, workflow, wording) for column, each in indicators.items()}
    if isinstance(bundle.model, Card) and workflow.learns_from_rows:
        for column, bins in bundle.model.bins.by_column.items():
            if bins.cuts.groups and (column not in indicators or indicators[column].topic == "code"):
                own[column] = phrases.with_seizure_rates(
                    own.get(column) or wording.phrase(column), bins, wording.language
                )
    return replace(wording, phrases=own)


def beside_the_score(snapshot: Snapshot, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    return flags.levels(band, any_listed(snapshot, rows))
