"""The `monitoring` stage: each month's rows and scores against the reference of the version that scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.compiled import together
from risk_pipeline.core.keys import key_codes, to_frame
from risk_pipeline.core.scale import logit
from risk_pipeline.core.stored import FORMAT
from risk_pipeline.dataset.monthly import Built, Monthly
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot, Workspace
from risk_pipeline.evaluation.figures import Record, plain
from risk_pipeline.evaluation.metrics import Ranking, clusters, weights
from risk_pipeline.monitoring import challenge, standing
from risk_pipeline.monitoring.alarms import Alarm
from risk_pipeline.monitoring.card_drift import card_lines
from risk_pipeline.monitoring.causes import Lineage
from risk_pipeline.monitoring.reference import Reference
from risk_pipeline.monitoring.watching import Scored, Watched, labelled_ranking, performance, watch
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.scoring import score_log, versions
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.scoring.score_months import SCORES, client_key, features_for_scoring
from risk_pipeline.scoring.stored_columns import stored_fetch
from risk_pipeline.store.folder import signature

MONTHS_COMPARED = 6
KEPT = (
    "probability",
    "flagged",
    "decision",
    "trained_on",
    "model_version",
)  # the endings of the score columns that are read
DAY = np.timedelta64(1, "D")


def _mature_until(snapshot: Snapshot) -> np.datetime64:
    return snapshot.as_of - np.timedelta64(snapshot.workflow.label.known_after or 0, "us")


def _signature(snapshot: Snapshot, month: str) -> str:
    mature = np.clip(_mature_until(snapshot), *snapshot.clock.bounds(month))
    settings = snapshot.workflow.settings("monitoring", "weight")
    return signature(SCORES.signature(snapshot, month), mature, settings, FORMAT)


def reference_of(snapshot: Snapshot, version: versions.Version) -> Reference:
    return snapshot.remember(("reference", version.number), partial(version.load, "reference"))


class _Month:
    """A month's rows, with what each version that scored them is judged by."""

    def __init__(self, snapshot: Snapshot, month: str) -> None:
        self.snapshot, self.month, workflow = snapshot, month, snapshot.workflow
        self.version = versions.scoring(snapshot)[""]
        read = [*workflow.id_columns, *client_key(snapshot), TIME, LABEL, EXCLUDED, *filter(None, [workflow.weight])]
        rows = ROWS.read(snapshot, month, read)
        stored = pq.read_schema(snapshot.store.month_file("scores", month)).names
        self.scores = SCORES.read(snapshot, month, [name for name in stored if name.endswith(KEPT)])
        # Without an id, the log's row numbers may have come to mean other rows.
        self.first = score_log.first_scores(snapshot, month, rows.select(workflow.id)) if workflow.id else self.scores
        self.time = rows[TIME].to_numpy()
        mature = (self.time <= _mature_until(snapshot)) & ~rows[EXCLUDED].to_numpy()
        self.y = np.where(mature, rows[LABEL].to_numpy(), np.nan)
        self.weight = weights(rows[workflow.weight].fill_null(0).to_numpy() if workflow.weight else None, len(rows))
        self.client = key_codes(rows.select(client_key(snapshot))) if workflow.entities else None

    def watched(self) -> Watched:
        snapshot, bundle, reference = self.snapshot, self.version.bundle, reference_of(self.snapshot, self.version)
        is_own = self.first["model_version"].to_numpy() == self.version.number
        probability = np.where(is_own, self.first["probability"].to_numpy(), self.scores["probability"].to_numpy())
        # In the month in which training ends, only the later rows are news.
        start = int(np.searchsorted(snapshot.clock.local(self.time), reference.training_ends))
        rows = slice(start if start < len(self.time) else 0, None)
        X, band = together(
            lambda: bundle.typed(to_frame(features_for_scoring(snapshot, self.month, bundle.reads)[rows])),
            lambda: bundle.band(bundle.scale.points(logit(probability[rows])).round(6)),
        )
        y, weight = self._unseen(self.scores)[rows], self.weight[rows]
        scored = Scored(X, probability[rows], band, y, weight, None if self.client is None else self.client[rows])
        earlier = stored_months(snapshot, [month for month in reversed(snapshot.months) if month < self.month])
        watched = watch(
            reference,
            self.month,
            scored,
            snapshot.workflow.monitoring,
            dict(islice(earlier, MONTHS_COMPARED)),
            in_training=start == len(self.time),
            rows=len(self.time),
            days=self._days(),
            lineage=_lineage(snapshot, bundle),
            effects=partial(reference.points.effects, bundle, X, weight) if reference.points else dict,
        )
        figures = watched.figures | {"mature_labels": int(np.isfinite(self.y).sum()), "version": self.version.number}
        if (lines := card_lines(bundle, X, weight)) is not None:
            watched = replace(watched, line_shares=lines["share"].tolist())
        return replace(watched, figures=figures, issued=self._issued(figures), challenger=self._challenger())

    def _unseen(self, scores: pa.Table) -> np.ndarray:
        """The mature labels, but for the rows that these scores' version was trained on."""
        return np.where(scores["trained_on"].to_numpy(), np.nan, self.y)

    def _ranking(self, y: np.ndarray, scores: pa.Table) -> Ranking:
        cluster = None if self.client is None else clusters(self.client)
        return labelled_ranking(y, scores["probability"].to_numpy(), self.weight, cluster)

    def _days(self) -> float:
        """The days that the month's rows cover: fewer in the first month of the data, and in the last."""
        snapshot, main = self.snapshot, self.snapshot.manifest.main
        start, end = snapshot.clock.bounds(self.month)
        since = start if any(main.rows(m) for m in snapshot.months if m < self.month) else self.time[0]
        until = end if any(main.rows(m) for m in snapshot.months if m > self.month) else self.time[-1]
        return max(float(np.ceil((until - since) / DAY)), 1)

    def _issued(self, own: Record) -> list[Record]:
        """How each version did on the scores that it was first to issue, the busiest first."""
        issuer = self.first["model_version"].to_numpy()
        sizes, stored = np.bincount(issuer), {version.number: version for version in versions.versions(self.snapshot)}
        if (issuer == self.version.number).all():
            return [own]
        found = []
        for number in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
            labelled = self._ranking(np.where(issuer == number, self._unseen(self.first), np.nan), self.first)
            tested = reference_of(self.snapshot, stored[number]).auc if number in stored else np.nan
            found.append(plain({"version": number, "rows": sizes[number]} | performance(labelled, tested)))
        return found

    def _challenger(self) -> Record:
        if not (rival := versions.scoring(self.snapshot).get("challenger_")):
            return {}
        view = rival.view(self.snapshot)
        seen = rival.trained_on(view, partial(stored_fetch(self.snapshot, self.month), view))
        y, probability = np.where(seen, np.nan, self._unseen(self.scores)), self.scores["challenger_probability"]
        figures = challenge.paired(self._ranking(y, self.scores), probability.to_numpy()[~np.isnan(y)])
        flags = (
            self.scores["flagged"].to_numpy(),
            self.scores["challenger_decision"].to_pandas().to_numpy() != "approve",
        )
        return plain({"version": rival.number} | figures | challenge.disagreement(*flags, self.weight))


def _lineage(snapshot: Snapshot, bundle: Bundle) -> Lineage:
    layout = snapshot.layout
    sources = {name: layout.sources_of(list(origin.inputs)) for name, origin in bundle.origins.items()}
    return Lineage(sources, {name: snapshot.inputs[role].name for name, role in layout.joined_from.items()})


def _build(snapshot: Snapshot, month: str) -> Built:
    if not SCORES.ensure(snapshot, month)["rows"]:
        return pa.table({"column": pa.array([], pa.large_string())}), {"alarms": []}
    watched = _Month(snapshot, month).watched()
    whole = vars(watched) | {"bands": plain(watched.bands.to_dict("list")), "alarms": list(map(vars, watched.alarms))}
    columns = pa.Table.from_pandas(whole.pop("columns"), preserve_index=False)
    # Dagster plots `figures`, which are of the scores that people really got.
    figures = watched.figures | watched.issued[0] | {"rows": watched.figures["rows"]}
    return columns, {"figures": figures, "alarms": [alarm.text for alarm in watched.alarms], "watched": whole}


MONITORING = Monthly("monitoring", _signature, _build, independent=False)


def stored_months(workspace: Workspace, months: list[str], columns: bool = False) -> Iterator[tuple[str, Watched]]:
    """Those of these months that hold rows and were judged for the version that scores."""
    number = versions.chosen(workspace).number
    for month in months:
        whole = workspace.store.stamp("monitoring", month).get("watched")
        if whole and whole["figures"]["version"] == number:
            whole["alarms"] = [Alarm(**alarm) for alarm in whole["alarms"]]
            whole["bands"] = pd.DataFrame(whole["bands"]).fillna(np.nan).infer_objects() if columns else None
            whole["columns"] = workspace.store.read_month("monitoring", month).to_pandas() if columns else None
            yield month, Watched(**whole)


def alarms_of(workspace: Workspace) -> list[standing.Episode]:
    """The alarms of the version that scores: those that stand, the most pressing first, then those that have ended."""
    acknowledged = standing.acknowledgements(workspace, versions.chosen(workspace).number)
    return standing.episodes(dict(stored_months(workspace, workspace.months)), acknowledged)
