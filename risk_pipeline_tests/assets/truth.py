"""The store's own answer about each month, to hold against what Dagster shows."""

from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.monitoring.monitored_months import MONITORING
from risk_pipeline.scoring import versions
from risk_pipeline.scoring.score_months import SCORES
from risk_pipeline_tests.projects import Project, payments

MONTHS = [f"2024-0{number}" for number in range(1, 7)]
MONTHLY = ("rows", "features", "scores", "monitoring")


def monthly_files(folder, **settings):
    """A project with a file for each month."""
    project = Project(folder, **settings)
    for month, rows in by_month().items():
        project.write(rows, f"payments_{month}.csv")
    return project


def by_month():
    rows = payments()
    return dict(list(rows.groupby(rows["at"].dt.strftime("%Y-%m"))))


def correct(project, month, rows=slice(-8, None)):
    """By default in the month's last day, which the next month's history reaches."""
    frame = by_month()[month].copy()
    frame.iloc[rows, frame.columns.get_loc("amount")] += 50
    project.write(frame, f"payments_{month}.csv")


def files(project):
    paths = (path for table in MONTHLY for path in (project.store / table).glob("*.parquet"))
    return {(path.parent.name, path.stem): path.stat().st_mtime_ns for path in paths}


def rewritten(project, before):
    return {key for key, time in files(project).items() if before.get(key) != time}


def in_store(project):
    """For each stored month: FRESH or STALE under today's file and the inputs as accepted, and its signature."""
    snapshot = project.snapshot()
    champion = versions.champion(snapshot.views)
    tables = {"rows": (ROWS, snapshot), "features": (FEATURES, snapshot)}
    tables |= {"scores": (SCORES, champion), "monitoring": (MONITORING, champion)}
    found = {}
    for name, month in files(project):
        (table, view), stored = tables[name], snapshot.store.stamp(name, month)["inputs"]
        found[name, month] = "FRESH" if table.signature(view, month) == stored else "STALE", stored
    return found
