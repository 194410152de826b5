"""What a supply chain adds to the scores: the flag, the level and plain words; and what a score needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.features.layout import Layout
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import TIME
from risk_pipeline.recipes.supply_chain import flags
from risk_pipeline.recipes.supply_chain.indicators import Indicator, indicators
from risk_pipeline.recipes.supply_chain.workflow_keys import firm_tables, of, roles
from risk_pipeline.scoring import versions
from risk_pipeline.workflow.sections.scores import Reasons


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


def sources_of(snapshot: Snapshot, columns: list[str]) -> set[str]:
    """These columns, with all that an assessment derives them from."""

    def without_asked() -> Layout:
        asked = _asked(snapshot)
        made_from = {name: inputs for name, inputs in snapshot.layout.made_from.items() if name not in asked}
        return replace(snapshot.layout, made_from=made_from)

    return snapshot.remember("layout as asked", without_asked).sources_of(columns)


def detail_columns(snapshot: Snapshot) -> dict[str, bool]:
    """A declaration's columns that bear on its score beside firms, goods and date. True for price and route."""
    layout, workflow, reads = snapshot.layout, of(snapshot), versions.scoring(snapshot)[""].bundle.reads
    asked = _asked(snapshot)
    reads = [name for name in reads if name not in asked]
    inputs = [column for name in reads if name in layout.origins for column in layout.origins[name].inputs]
    read = sources_of(snapshot, [*reads, *inputs])
    if read & layout.copy_of.keys():
        read |= {column for join in workflow.join if join.columns is None for column in join.key}
    prices = filter(None, [workflow.amount, workflow.supply_chain.unit_price])
    main = sources_of(snapshot, [*prices, *route_columns(snapshot)])
    return {name: name in main for name in _further(snapshot, read | main)}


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


def worded(snapshot: Snapshot, reasons: Reasons) -> Reasons:
    ours = {column: indicator.reason("en") for column, indicator in known_indicators(snapshot).items()}
    return reasons.model_copy(update={"wording": ours | reasons.wording})


def beside_the_score(snapshot: Snapshot, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    workflow = of(snapshot)
    listed = [is_listed(snapshot, rows, role) for role in roles(workflow)]
    return flags.levels(band, np.any(listed, axis=0))
