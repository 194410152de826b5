"""The `monitoring` stage: each month's columns and first-issued scores against the model's reference."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.compiled import together
from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.scale import logit
from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.monitoring.watching import Watched, over_time, watch
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.reports.page import render
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.scoring.score_months import SCORES, client_key, features_for_scoring
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.registry import overridable

MONTHS_COMPARED = 6
DAY = np.timedelta64(1, "D")


def _mature_until(snapshot: Snapshot) -> np.datetime64:
    return snapshot.as_of - np.timedelta64(snapshot.workflow.label.known_after or 0, "us")


def _signature(snapshot: Snapshot, month: str) -> str:
    mature = np.clip(_mature_until(snapshot), *snapshot.clock.bounds(month))
    return signature(SCORES.signature(snapshot, month), mature, snapshot.workflow.settings("monitoring", "weight"))


def _issuer(snapshot: Snapshot, issued: np.ndarray) -> versions.Version:
    """The version that issued most of these scores, while it fits today's features; else today's."""
    current = versions.scoring(snapshot)[""]
    commonest = np.bincount(issued).argmax()
    if commonest == current.number:
        return current
    return next((v for v in versions.versions(snapshot) if v.number == commonest and not v.misfit(snapshot)), current)


def _build(snapshot: Snapshot, month: str) -> Built:
    workflow = snapshot.workflow
    if not SCORES.ensure(snapshot, month)["rows"]:
        return pa.table({"column": pa.array([], pa.large_string())}), {"alarms": []}
    read = [
        *workflow.id_columns,
        *client_key(snapshot),
        TIME,
        LABEL,
        EXCLUDED,
        *filter(None, [workflow.weight]),
    ]
    rows = ROWS.read(snapshot, month, read)
    # Without an id, the log's row numbers may have come to mean other rows.
    first = (
        score_log.first_scores(snapshot, month, rows.select(workflow.id))
        if workflow.id
        else SCORES.read(snapshot, month)
    )
    version = _issuer(snapshot, first["model_version"].to_numpy())
    bundle, probability, time = version.bundle, first["probability"].to_numpy(), rows[TIME].to_numpy()
    judged = (time <= _mature_until(snapshot)) & ~rows[EXCLUDED].to_numpy() & ~first["trained_on"].to_numpy()
    start, end = snapshot.clock.bounds(month)
    since = start if any(snapshot.manifest.main.rows(m) for m in snapshot.months if m < month) else time[0]
    until = end if any(snapshot.manifest.main.rows(m) for m in snapshot.months if m > month) else time[-1]
    X, band, client = together(
        lambda: bundle.typed(to_frame(features_for_scoring(snapshot, month, bundle.reads))),
        lambda: bundle.band(bundle.scale.points(logit(probability)).round(6)),
        lambda: key_codes(rows.select(client_key(snapshot))) if workflow.entities else None,
    )
    watched = watch(
        version.load("reference"),
        month,
        X,
        probability,
        band,
        np.where(judged, rows[LABEL].to_numpy(), np.nan),
        workflow.monitoring,
        dict(islice(_stored(snapshot, [m for m in reversed(snapshot.months) if m < month]), MONTHS_COMPARED)),
        weight=rows[workflow.weight].fill_null(0).to_numpy() if workflow.weight else None,
        client=client,
        days=max(float(np.ceil((until - since) / DAY)), 1),
    )
    stamp = {name: value for name, value in vars(watched).items() if name not in ("columns", "bands")}
    stamp |= {"bands": plain(watched.bands.to_dict("list")), "model_version": version.number}
    return pa.Table.from_pandas(watched.columns, preserve_index=False), stamp


MONITORING = Monthly("monitoring", _signature, _build, independent=False)


def _stored(snapshot: Snapshot, months: list[str]) -> Iterator[tuple[str, Watched]]:
    for month in months:
        if "figures" in (stamp := snapshot.store.stamp("monitoring", month)):
            columns = snapshot.store.read_month("monitoring", month).to_pandas()
            bands = pd.DataFrame(stamp["bands"]).fillna(np.nan).infer_objects()
            rest = (stamp[name] for name in ("alarms", "key", "history_shares"))
            yield month, Watched(stamp["figures"], columns, bands, *rest)


@overridable("report_sections")
def monitoring_sections(snapshot: Snapshot) -> dict[str, list[ReportBlock]]:
    """A recipe's own sections of the monitoring page, by title."""
    return {}


def write_page(snapshot: Snapshot) -> list[ReportBlock]:
    months = dict(_stored(snapshot, snapshot.months))
    sections = over_time(months) | monitoring_sections(snapshot)
    subtitle = f"Monitoring · {len(months)} months · scores as they were first issued"
    snapshot.store.write(snapshot.store / "monitoring.html", render(snapshot.name, subtitle, [], sections, []))
    return [block for section in sections.values() for block in section]
