"""The `monitoring` stage: each month's columns and first-issued scores against the model's reference."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.compiled import together
from risk_pipeline.core.exhibits import Exhibit
from risk_pipeline.core.scale import logit
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.evaluation.monitoring import Watched, over_time, watch
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.pipeline import versions
from risk_pipeline.pipeline.monthly import Built, Monthly
from risk_pipeline.pipeline.rows import ROWS
from risk_pipeline.pipeline.scoring import log
from risk_pipeline.pipeline.scoring.scores import SCORES, client_key, features_for_scoring
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import signature
from risk_pipeline.reports.page import render
from risk_pipeline.tables.keys import key_codes, to_frame

MONTHS_COMPARED = 6
DAY = np.timedelta64(1, "D")


def _mature_until(session: Session) -> np.datetime64:
    return session.as_of - np.timedelta64(session.workflow.label.known_after or 0, "us")


def _signature(session: Session, month: str) -> str:
    mature = np.clip(_mature_until(session), *session.clock.bounds(month))
    return signature(SCORES.signature(session, month), mature, session.workflow.settings("monitoring", "weight"))


def _issuer(session: Session, issued: np.ndarray) -> versions.Version:
    """The version that issued most of these scores, while it fits today's features; else today's."""
    current = versions.scoring(session)[""]
    commonest = np.bincount(issued).argmax()
    if commonest == current.number:
        return current
    return next((v for v in versions.versions(session) if v.number == commonest and not v.misfit(session)), current)


def _build(session: Session, month: str) -> Built:
    workflow = session.workflow
    if not SCORES.ensure(session, month)["rows"]:
        return pa.table({"column": pa.array([], pa.large_string())}), {"alarms": []}
    read = [
        *workflow.id_columns,
        *client_key(session),
        TIME,
        LABEL,
        EXCLUDED,
        *filter(None, [workflow.weight]),
    ]
    rows = ROWS.read(session, month, read)
    # Without an id, the log's row numbers may have come to mean other rows.
    first = log.first_scores(session, month, rows.select(workflow.id)) if workflow.id else SCORES.read(session, month)
    version = _issuer(session, first["model_version"].to_numpy())
    bundle, probability, time = version.bundle, first["probability"].to_numpy(), rows[TIME].to_numpy()
    judged = (time <= _mature_until(session)) & ~rows[EXCLUDED].to_numpy() & ~first["trained_on"].to_numpy()
    start, end = session.clock.bounds(month)
    since = start if any(session.manifest.main.rows(m) for m in session.months if m < month) else time[0]
    until = end if any(session.manifest.main.rows(m) for m in session.months if m > month) else time[-1]
    X, band, client = together(
        lambda: bundle.typed(to_frame(features_for_scoring(session, month, bundle.reads))),
        lambda: bundle.band(bundle.scale.points(logit(probability)).round(6)),
        lambda: key_codes(rows.select(client_key(session))) if workflow.entities else None,
    )
    watched = watch(
        version.load("reference"),
        month,
        X,
        probability,
        band,
        np.where(judged, rows[LABEL].to_numpy(), np.nan),
        workflow.monitoring,
        dict(islice(_stored(session, [m for m in reversed(session.months) if m < month]), MONTHS_COMPARED)),
        weight=rows[workflow.weight].fill_null(0).to_numpy() if workflow.weight else None,
        client=client,
        days=max(float(np.ceil((until - since) / DAY)), 1),
    )
    stamp = {name: value for name, value in vars(watched).items() if name not in ("columns", "bands")}
    stamp |= {"bands": plain(watched.bands.to_dict("list")), "model_version": version.number}
    return pa.Table.from_pandas(watched.columns, preserve_index=False), stamp


MONITORING = Monthly("monitoring", _signature, _build, independent=False)


def _stored(session: Session, months: list[str]) -> Iterator[tuple[str, Watched]]:
    for month in months:
        if "figures" in (stamp := session.store.stamp("monitoring", month)):
            columns = session.store.read_month("monitoring", month).to_pandas()
            bands = pd.DataFrame(stamp["bands"]).fillna(np.nan).infer_objects()
            rest = (stamp[name] for name in ("alarms", "key", "history_shares"))
            yield month, Watched(stamp["figures"], columns, bands, *rest)


def write_page(session: Session) -> list[Exhibit]:
    months = dict(_stored(session, session.months))
    sections = over_time(months)
    subtitle = f"Monitoring · {len(months)} months · scores as they were first issued"
    session.store.write(session.store / "monitoring.html", render(session.name, subtitle, [], sections, []))
    return [exhibit for section in sections.values() for exhibit in section]
