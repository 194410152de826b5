"""The monitoring page: watched months side by side."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.evaluation.figures import heading, table

if TYPE_CHECKING:
    from risk_pipeline.monitoring.watching import Watched

MOST_LINES, MOST_COLUMNS = 6, 30
ESTIMATE = "The estimate needs no labels. It takes the probabilities as true, so it misses a change in who goes bad."


def over_time(months: dict[str, "Watched"]) -> dict[str, list[ReportBlock]]:
    months = dict(sorted(months.items()))
    if not months:
        return {"Alarms": [Note("No month has been watched yet.")]}
    columns = pd.concat(
        [result.columns.assign(month=month) for month, result in months.items() if len(result.columns)]
        or [pd.DataFrame()]
    )
    bands = pd.concat([result.bands.assign(month=month) for month, result in months.items()])
    figures = pd.DataFrame([result.figures for result in months.values()]).drop(columns="intervals").astype(float)
    figures = figures.assign(month=list(months), alarms=[len(result.alarms) for result in months.values()])
    return {
        "Alarms": _alarms(months),
        "Volume and score": [
            Chart("Volume", "bar", figures.rename(columns=heading), "month", ["rows a day"]),
            Chart(
                "Stability of the score",
                "line",
                figures.rename(columns=heading),
                "month",
                ["score PSI"],
                "Against the test rows.",
            ),
            _lines("Share of rows by band", bands, "band", "share"),
        ],
        "Performance": _performance(months, figures, bands),
        "Columns": _columns(columns) if len(columns) else [],
    }


def _alarms(months: dict[str, "Watched"]) -> list[ReportBlock]:
    latest = max((month for month, result in months.items() if result.figures["rows"]), default=max(months))
    count = len(months[latest].alarms)
    note = Note(f"{latest} raised {count or 'no'} alarm{'s' * (count != 1)}.", warning=count > 0)
    raised = [(month, alarm) for month in reversed(months) for alarm in months[month].alarms]
    return [note, Table("Alarms, latest first", pd.DataFrame(raised, columns=["month", "alarm"]))] if raised else [note]


def _lines(title: str, frame: pd.DataFrame, series: str, key: str, note: str = "") -> Chart:
    shown = frame[["month", series, key]].rename(columns=heading).reset_index(drop=True)
    return Chart(title, "line", shown, "month", [heading(key)], note, series=series, percent=[heading(key)])


def _performance(months: dict[str, "Watched"], figures: pd.DataFrame, bands: pd.DataFrame) -> list[ReportBlock]:
    charts: list[ReportBlock] = []
    for key, title in (("auc", "AUC"), ("bad_rate", "Bad rate")):
        low, high = np.array([result.figures["intervals"][key] for result in months.values()], dtype=float).T
        lines = {"observed": figures[key], "estimate": figures[f"estimated_{key}"]}
        lines |= {"in the test": figures["test_auc"]} if key == "auc" else {}
        frame = pd.DataFrame({"month": list(months), "low": low, "high": high} | lines)
        percent = [] if key == "auc" else list(lines)
        charts.append(
            Chart(
                f"{title} by month of origin",
                "line",
                frame,
                "month",
                list(lines),
                ESTIMATE,
                low="low",
                high="high",
                percent=percent,
            )
        )
    ratios = figures[["month"]].assign(
        **{"observed / predicted": figures["bad_rate"] / figures["predicted"], "ideal": 1}
    )
    keys = [
        "month",
        "rows",
        "labelled",
        "alarms",
        "score_psi",
        "auc",
        "estimated_auc",
        "bad_rate",
        "predicted",
        "estimated_bad_rate",
        "in_training",
    ]
    records = figures.astype({"in_training": bool})[keys].to_dict("records")
    note = "Predicted is for the labelled rows, and estimates for all. Months in training raise no alarm."
    return [
        *charts,
        Chart(
            "Calibration",
            "line",
            ratios,
            "month",
            list(ratios)[1:],
            "On the rows whose labels are mature.",
        ),
        _lines("Bad rate by band", bands, "band", "bad_rate"),
        table("By month of origin", records, note, ("estimated_bad_rate",)),
    ]


def _columns(columns: pd.DataFrame) -> list[ReportBlock]:
    by_column = columns.groupby("column", sort=False)
    worst = by_column.agg(alarmed=("alarm", lambda alarms: (alarms != "").any()), psi=("psi", "max"))
    order = worst.sort_values(["alarmed", "psi"], ascending=False).index
    psi = columns.pivot(index="column", columns="month", values="psi").loc[order]
    months = list(psi.columns)[-24:]
    shown = psi[months].head(MOST_COLUMNS).clip(upper=0.5).reset_index()
    note = "Columns with alarms come first, then the least stable. PSI over 0.5 is drawn as 0.5."
    blocks: list[ReportBlock] = [Chart("Stability of each column", "heat", shown, "column", months, note)]
    for key, title in (("missing", "Missing values"), ("new_categories", "New categories")):
        swing = (by_column[key].max() - by_column[key].min()).nlargest(MOST_LINES)
        if len(moved := swing.index[swing > 0]):
            blocks.append(
                _lines(
                    title,
                    columns[columns["column"].isin(moved)],
                    "column",
                    key,
                    "The columns that changed most.",
                )
            )
    return [*blocks, Table("PSI of each column", psi[months[-12:]].round(3).reset_index())]
