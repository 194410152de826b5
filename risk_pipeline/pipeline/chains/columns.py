"""What a supply chain adds to the scores: the flag, the level and plain words."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.names import TIME
from risk_pipeline.pipeline.session import Session
from risk_pipeline.supply_chain import flags
from risk_pipeline.supply_chain.indicators import Indicator, indicators
from risk_pipeline.workflow.chains import roles
from risk_pipeline.workflow.sections.scores import Reasons


def known_indicators(session: Session) -> dict[str, Indicator]:
    return session.remember("indicators", lambda: indicators(session.workflow, session.layout.history))


def flags_read(session: Session) -> list[str]:
    facts = [session.workflow.supply_chain.facts(role) for role in roles(session.workflow)]
    columns = [each[topic] for each in facts for topic in flags.TOPICS if topic in each]
    return [*columns, TIME] if columns else []


def worded(session: Session, reasons: Reasons) -> Reasons:
    if session.workflow.recipe != "supply_chain":
        return reasons
    ours = {column: indicator.reason("en") for column, indicator in known_indicators(session).items()}
    return reasons.model_copy(update={"wording": ours | reasons.wording})


def beside_the_score(session: Session, rows: pa.Table, band: pd.Categorical) -> dict[str, Any]:
    workflow = session.workflow
    if workflow.recipe != "supply_chain":
        return {}
    listed = [flags.is_listed(rows, workflow.supply_chain, role, session.clock) for role in roles(workflow)]
    return flags.levels(band, np.any(listed, axis=0))
