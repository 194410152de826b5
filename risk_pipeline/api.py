"""Running workflows, reading their results and scoring rows, from a notebook or a service."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.latest import Latest
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.errors import UserError
from risk_pipeline.live import taking_up
from risk_pipeline.live.issuing import issuer
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.new_rows import Given, NewRows, Row
from risk_pipeline.scoring.route import Route, ready_to_score
from risk_pipeline.scoring.version_differences import version_table
from risk_pipeline.store.folder import read_record
from risk_pipeline.workflow.load import load, workflow_file


def run(name: str, project: str | Path = ".", *, accept: bool = False) -> "Results":
    """Train, test and score the workflow `workflows/NAME.yaml` of the project, as `risk-pipeline run` does.

    `accept` takes the changes that stopped the last run. Bad input raises `UserError`. A new version that does not
    pass the gate raises `HeldBack`, after all results are written.
    """
    return _materialize(name, project, "train_and_score", accept)


def retrain(name: str, project: str | Path = ".", *, accept: bool = False) -> "Results":
    """Like `run`, but it learns from the latest rows whose labels are known, whatever days `split` names."""
    return _materialize(name, project, "train_and_score", accept, retraining=True)


def rescore(name: str, project: str | Path = ".", *, accept: bool = False) -> "Results":
    """Score the months whose inputs have changed, as a night does. It never trains."""
    return _materialize(name, project, "rescore", accept)


def plan(name: str, project: str | Path = ".") -> pd.DataFrame:
    """What the next `rescore` would change: a line for each month and cause. It changes nothing.

    `attrs["stops"]` of the data frame lists the changes for which that night would stop.
    """
    from risk_pipeline.pipeline.rehearsal import rehearse

    found = rehearse(_workspace(name, project))
    table = found.table
    table.attrs["stops"] = found.stops
    return table


def _workspace(name: str, project: str | Path) -> Workspace:
    folder = Path(project).resolve()
    return Workspace.at(folder, name, load(workflow_file(folder, name)))


def _materialize(name: str, project: str | Path, job: str, accept: bool, retraining: bool = False) -> "Results":
    from risk_pipeline.assets.home import home_of  # scoring needs none of these, and Dagster is slow to import
    from risk_pipeline.assets.launch import materialize
    from risk_pipeline.pipeline.accepting import Accepted
    from risk_pipeline.pipeline.night import stale_months
    from risk_pipeline.pipeline.run import running

    workspace = _workspace(name, project)
    with running(workspace, retraining=retraining) as started:
        started.accepted = Accepted(accept)
        if months := stale_months(started) if job == "rescore" else workspace.months:
            materialize(started, home_of(workspace.project), job, months)
    if started.held_back:
        raise started.held_back
    return Results(name, project)


class Results:
    """What a workflow's runs have stored. Each call reads the store as it is then.

    A method that takes `month`, such as "2024-06", gives all months without it.
    """

    def __init__(self, name: str, project: str | Path = ".") -> None:
        self._workspace = _workspace(name, project)

    @property
    def metrics(self) -> dict[str, Any]:
        """The test's figures for the version that scores, such as `auc` and `average_precision`."""
        return read_record(versions.chosen(self._workspace).folder / "metrics.json")

    @property
    def report(self) -> Path:
        """The report of the version that scores: one HTML file."""
        return versions.chosen(self._workspace).folder / "report.html"

    def scores(self, month: str | None = None) -> pd.DataFrame:
        """A line for each row: its id, probability, score, decision and reasons."""
        return self._table("scores", month)

    def features(self, month: str | None = None) -> pd.DataFrame:
        """A line for each row: its id, its own and joined columns, and its history features."""
        return self._table("features", month)

    def log(self, month: str | None = None) -> pd.DataFrame:
        """Every score as it was issued. A row has a further line for each time that its score changed."""
        return self._table("log", month, *self._recorded_since(month))

    def card(self) -> pd.DataFrame:
        """The scorecard of the version that scores: a line for each bin, with its points."""
        version = versions.chosen(self._workspace)
        if not (path := version.folder / "card" / "card.parquet").exists():
            raise UserError(f"Version {version.number} of {self._workspace.name} is no scorecard, and so has no card.")
        return pd.read_parquet(path)

    def versions(self) -> pd.DataFrame:
        """A line for each version, as `risk-pipeline models` lists them."""
        return version_table(self._workspace)

    def _recorded_since(self, month: str | None) -> list[pa.Table]:
        """The entries that the next night will add."""
        if not taking_up.has_news(self._workspace):
            return []
        return [part for own, part in taking_up.news(ready_to_score(self._workspace)) if month in (own, None)]

    def _table(self, name: str, month: str | None, *further: pa.Table) -> pd.DataFrame:
        parts = []
        for path in sorted((self._workspace.store / name).glob(f"{month or '*'}.*parquet")):
            with path.open("rb") as file:  # opened once, since a night may replace it
                parts.append(pq.read_table(file))
        if not (parts := [*parts, *further]):
            raise UserError(f"{self._workspace.name} has no {name}{f' of {month}' if month else ''}. Run it first.")
        return to_frame(pa.concat_tables(parts, promote_options="permissive"))


class Scorer:
    """A workflow's current model and history. It takes up each night and each new version by itself.

    Rows are a data frame, one dict or a list of dicts. `children` holds rows of joined tables by the table's name, such
    as an applicant's accounts, and a dict may also hold its own under that name. Threads may share a `Scorer`.
    """

    def __init__(self, name: str, project: str | Path = ".") -> None:
        self._latest = Latest(Path(project).resolve(), name, Route)

    def score(self, rows: Given, children: Mapping[str, Given] | None = None) -> pd.DataFrame:
        """What `risk-pipeline score` gives for a file of these rows. Nothing is kept."""
        return self._latest.use(lambda route: route.score(NewRows(rows, children))[0])

    def record(self, rows: Given, children: Mapping[str, Given] | None = None) -> pd.DataFrame:
        """Score the rows, log them, and add them to the history that later rows see.

        They are on the disk when this returns. An id that was recorded before gets its first answer, and counts once.
        """
        return self._latest.use(lambda route: route.frames(issuer(route).record(NewRows(rows, children))))

    def record_labels(self, labels: pd.DataFrame | Row | Sequence[Row]) -> None:
        """Keep verdicts on rows, which history then sees.

        Each has the id's columns and `verdict`, which is bad, good or reversed. It may have `at`, `by` and `note`.
        """
        if isinstance(labels, pd.DataFrame):
            labels = labels.astype(object).where(labels.notna(), None).to_dict("records")
        self._latest.use(lambda route: issuer(route).record_labels([labels] if isinstance(labels, Mapping) else labels))
