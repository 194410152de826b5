"""What a supply chain adds to the scores: the flag, the level and plain words; and what a score needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.names import TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.layout import Layout
from risk_pipeline.pipeline.reading.manifest import MAIN
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import WHOLE
from risk_pipeline.supply_chain import flags
from risk_pipeline.supply_chain.indicators import Indicator, indicators
from risk_pipeline.workflow.chains import roles
from risk_pipeline.workflow.sections.scores import Reasons


def known_indicators(session: Session) -> dict[str, Indicator]:
    return session.remember("indicators", lambda: indicators(session.workflow, session.layout.history))


def _asked(session: Session) -> set[str]:
    """The columns that have fields of their own."""
    workflow = session.workflow
    return {
        TIME,
        *filter(None, [session.inputs[MAIN].time]),
        *roles(workflow).values(),
        *workflow.entities["commodity"],
    }


def sources_of(session: Session, columns: list[str]) -> set[str]:
    """These columns, with all that an assessment derives them from."""

    def without_asked() -> Layout:
        asked = _asked(session)
        made_from = {name: inputs for name, inputs in session.layout.made_from.items() if name not in asked}
        return replace(session.layout, made_from=made_from)

    return session.remember("layout as asked", without_asked).sources_of(columns)


def detail_columns(session: Session) -> dict[str, bool]:
    """A declaration's columns that bear on its score beside firms, goods and date. True for price and route."""
    layout, workflow, reads = session.layout, session.workflow, versions.scoring(session)[""].bundle.reads
    asked = _asked(session)
    reads = [name for name in reads if name not in asked]
    inputs = [column for name in reads if name in layout.origins for column in layout.origins[name].inputs]
    read = sources_of(session, [*reads, *inputs])
    if read & layout.copy_of.keys():
        read |= {column for join in workflow.join if join.columns is None for column in join.key}
    prices = filter(None, [workflow.amount, workflow.supply_chain.unit_price])
    main = sources_of(session, [*prices, *route_columns(session)])
    return {name: name in main for name in _further(session, read | main)}


def route_columns(session: Session) -> list[str]:
    return _further(session, sources_of(session, session.workflow.supply_chain.route))


def _further(session: Session, columns: set[str]) -> list[str]:
    further = columns - _asked(session)
    return [name for name in session.manifest.main.types if name in further]


def flags_read(session: Session) -> list[str]:
    facts = [session.workflow.supply_chain.facts(role) for role in roles(session.workflow)]
    columns = [each[topic] for each in facts for topic in flags.TOPICS if topic in each]
    return [*columns, *roles(session.workflow).values(), TIME] if columns else []


def is_listed(session: Session, rows: pa.Table, role: str) -> np.ndarray:
    """Whether the role's firm stands on the dishonest list at each row's time. The rows have `flags_read`."""
    workflow, settings = session.workflow, session.workflow.supply_chain.dishonest
    listed = flags.by_latest_listing(rows, workflow.supply_chain, role, session.clock)
    if not settings or not settings.until or role not in settings.roles:
        return listed

    def outlasting() -> pd.DataFrame:
        number = [join.name for join in workflow.join].index(f"{role}_listing") + 1
        listings = session.staging.read(session.manifest.tables[f"join_{number}"], WHOLE, session.clock.zone)
        return flags.outlasting(listings, settings.firm, str(settings.until), session.clock)

    if len(spans := session.remember("outlasting listings", outlasting)):
        return listed | flags.within(spans, rows[roles(workflow)[role]], rows[TIME].to_numpy())
    return listed


def worded(session: Session, reasons: Reasons) -> Reasons:
    if session.workflow.recipe != "supply_chain":
        return reasons
    ours = {column: indicator.reason("en") for column, indicator in known_indicators(session).items()}
    return reasons.model_copy(update={"wording": ours | reasons.wording})


def beside_the_score(session: Session, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    workflow = session.workflow
    if workflow.recipe != "supply_chain":
        return {}
    listed = [is_listed(session, rows, role) for role in roles(workflow)]
    return flags.levels(band, np.any(listed, axis=0))
