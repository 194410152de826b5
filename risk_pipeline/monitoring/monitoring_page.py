"""monitoring.html: how things stand now, and then the watched months side by side."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, ReportBlock, Table, heading
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.figures import Record, between, bounded, estimate_in, share_form, table
from risk_pipeline.monitoring import challenge, loan_book
from risk_pipeline.monitoring.alarms import IN_TRAINING
from risk_pipeline.monitoring.card_drift import card_drift
from risk_pipeline.monitoring.monitored_months import alarms_of, reference_of, stored_months
from risk_pipeline.monitoring.standing import Episode
from risk_pipeline.monitoring.watching import Watched
from risk_pipeline.reports.page import Sections, Verdict, render, warnings_in
from risk_pipeline.scoring import versions
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.sections.evaluation import Monitoring

MOST_LINES, MOST_COLUMNS, ENOUGH_BAD = 6, 20, 30


@overridable("report_sections")
def monitoring_sections(snapshot: Snapshot) -> Sections:
    """A recipe's own sections of the monitoring page, by title."""
    return {}


def write_page(snapshot: Snapshot) -> list[ReportBlock]:
    """Returns what the page opens with."""
    today = snapshot.clock.month_of(snapshot.newest)  # a stray row from the future does not move it
    months = dict(stored_months(snapshot, [month for month in snapshot.months if month <= today], columns=True))
    alarms, added = alarms_of(snapshot), loan_book.sections(snapshot) | monitoring_sections(snapshot)
    version, now = versions.chosen(snapshot), datetime.now(UTC)
    shares = {month: result.line_shares for month, result in months.items() if result.line_shares}
    added = {"Characteristic analysis": card_drift(reference_of(snapshot, version).lines, shares)} | added
    answer = verdict(snapshot.name, months, alarms, warnings_in(added))
    sections: Sections = {"Alarms": [], **added}
    sections |= over_time(months, alarms, snapshot.workflow.monitoring)
    subtitle = f"Monitoring of version {version.number} · written {now:%Y-%m-%d %H:%M} UTC"
    snapshot.store.write(
        snapshot.store / "monitoring.html", render(snapshot.name, subtitle, [], sections, [], None, answer)
    )
    return [*answer.notes(), *sections.get("Alarms", []), *sections.get("Performance", [])[:2]]


def verdict(name: str, months: dict[str, Watched], alarms: list[Episode], warnings: Sequence[str] = ()) -> Verdict:
    """`warnings` are those of further sections, which have checks of their own."""
    if not months:
        return Verdict("warning", "No month has been watched yet.", {})
    latest, standing = max(months), [episode for episode in alarms if episode.is_open]
    figures, seen = months[latest].figures, sum(bool(episode.acknowledged) for episode in alarms)
    if figures["in_training"]:
        return Verdict("warning", "There is nothing to judge yet: this version was trained on all months so far.", {})
    count = f"{len(standing)} alarms stand" if len(standing) > 1 else f"{'One' if standing else 'No'} alarm stands"
    answers = {
        "What needs attention?": [f"{episode.alarm.text}{_effect(episode)}" for episode in standing] + [*warnings],
        "What can I do?": [f"Repair the cause, or retrain. If it is expected, run `risk-pipeline acknowledge {name}`."]
        * bool(standing),
        "Have the scores moved?": [_scores(latest, figures)],
        "Does it still work?": [_performance_now(months)],
        "Is the challenger better?": [challenge.verdict(rivals)] if (rivals := _challenged(months)) else [],
    }
    return Verdict(
        "bad" if standing else "warning" if warnings else "good",
        f"{count} in {latest}{f', and {seen} acknowledged' * bool(seen)}.",
        answers,
    )


def _effect(episode: Episode) -> str:
    effect = episode.alarm.effect
    if effect is None:
        return ""
    return f" It moves an average score by {f'about {effect:.0f} points' if effect >= 1.5 else 'a point or less'}."


def _scores(month: str, figures: Record) -> str:
    rate = figures["estimated_bad_rate"]
    if rate is None:
        return f"The rows of {month} have no weight."
    text = f"In {month}, {figures['rows']:,} rows have a mean probability of {rate:{share_form(rate)}}"
    why = f" That is past the limit, but raises no alarm: {figures['score_excuse']}." * bool(figures["score_excuse"])
    return f"{text} and a score PSI of {figures['score_psi'] or 0:.2f}.{why}"


def _performance_now(months: dict[str, Watched]) -> str:
    """Of the latest month with labels, or of the one before while too few of its bad rows have matured."""
    judged = {m: w.figures for m, w in months.items() if w.figures["auc"] is not None and not w.figures["in_training"]}
    if not judged:
        return "That cannot be measured yet: no rows after training have a mature label of each class."
    month = max(sorted(judged)[-2:], key=lambda m: (min(judged[m]["labelled"] * judged[m]["bad_rate"], ENOUGH_BAD), m))
    figures = judged[month]
    form, auc = share_form(figures["bad_rate"]), estimate_in(figures, "auc")
    return (
        f"On the {figures['labelled']:,} labelled rows of {month}, AUC is {auc.value:.3f} (95% interval "
        f"{between(auc)}), against {figures['test_auc']:.3f} in the test. {figures['bad_rate']:{form}} of them "
        f"were bad, and the model expected {figures['predicted']:{form}}."
    )


def _challenged(months: dict[str, Watched]) -> list[Record]:
    """The months of the latest challenger."""
    latest = months[max(months)].challenger.get("version")
    return [{"month": m} | w.challenger for m, w in months.items() if latest and w.challenger.get("version") == latest]


def over_time(months: dict[str, Watched], alarms: list[Episode], settings: Monitoring) -> Sections:
    if not months:
        return {}
    columns = pd.concat([result.columns.assign(month=month) for month, result in months.items()])
    bands = pd.concat([result.bands.assign(month=month) for month, result in months.items()])
    figures = pd.DataFrame([{"month": month} | result.figures for month, result in months.items()]).fillna(np.nan)
    shown = figures.infer_objects().rename(columns=heading)
    note = (
        "Against the version's scores on rows that it was not trained on. The table says why a month raised no alarm."
    )
    return {
        "Alarms": _alarms(alarms),
        "Champion and challenger": _challenger(_challenged(months)),
        "Performance": _performance(months, shown, settings),
        "Volume and score": [
            Chart("Volume", "bar", shown, "month", ["rows a day"]),
            Chart("Stability of the score", "line", shown, "month", ["score PSI"], note, limits=[settings.psi]),
            _lines("Share of rows by band", bands, "band", "share"),
            _lines("Bad rate by band", bands, "band", "bad_rate"),
            _by_month(months),
        ],
        "Columns": _columns(columns, max(months), settings) if len(columns) else [],
    }


def _alarms(alarms: list[Episode]) -> list[ReportBlock]:
    def state(episode: Episode) -> str:
        if seen := episode.acknowledged:
            return f"acknowledged on {seen['at'][:10]}{': ' * bool(seen['note'])}{seen['note']}"
        return f"ended in {episode.ended}" if episode.ended else "stands"

    records = [
        {
            "state": state(e),
            "since": e.first,
            "alarm": e.alarm.text,
            "points": np.nan if e.alarm.effect is None else round(e.alarm.effect),
        }
        for e in alarms
    ]
    note = "One line for each cause. Points say how far it has moved the score of an average row."
    causes = [(e.alarm.columns[0], e.alarm.columns[1:]) for e in alarms if len(e.alarm.columns) > 1]
    members = Table("Columns that moved together", pd.DataFrame(causes, columns=["first column", "others"]), fold=True)
    return [table("All alarms of this version", records, note), *[members] * bool(causes)] if alarms else []


def _challenger(months: list[Record]) -> list[ReportBlock]:
    if not months:
        return []
    blocks: list[ReportBlock] = []
    judged = [month for month in months if month["auc_lead"] is not None]
    for key, words in challenge.MEASURES.items() if judged else ():
        leads = [estimate_in(month, f"{key}_lead") for month in judged]
        frame = bounded("month", [month["month"] for month in judged], "lead", leads)
        note = "Above zero the challenger is better. The band is the 95% interval, paired row by row."
        title = f"The challenger's lead in {words}"
        blocks.append(Chart(title, "line", frame, "month", ["lead"], note, low="low", high="high", limits=[0]))
    shares = ("only_champion_flags", "only_challenger_flags")
    keys = ("month", "labelled", "champion_auc", "challenger_auc", *shares)
    records = [{key: np.nan if month[key] is None else month[key] for key in keys} for month in months]
    note = "Labelled rows are mature, and neither version was trained on them. The shares are of all rows."
    return [*blocks, table(f"Against version {months[-1]['version']}, by month", records, note, shares)]


def _lines(title: str, frame: pd.DataFrame, series: str, key: str, note: str = "") -> Chart:
    shown = frame[["month", series, key]].rename(columns=heading).reset_index(drop=True)
    return Chart(title, "line", shown, "month", [heading(key)], note, series=series, percent=[heading(key)])


def _performance(months: dict[str, Watched], shown: pd.DataFrame, settings: Monitoring) -> list[ReportBlock]:
    def observed(key: str) -> pd.DataFrame:
        frame = bounded("month", months, "observed", [estimate_in(result.figures, key) for result in months.values()])
        return frame.assign(expected=shown[heading(f"estimated_{key}")].astype(float))

    lines, tested = ["observed", "expected"], months[max(months)].figures["test_auc"]
    note = "Expected figures need no labels: they take the probabilities as true. The band is the 95% interval."
    bounds: Record = {"note": note, "low": "low", "high": "high"}
    floor = [] if tested is None else [tested - settings.auc_drop]
    ratios = shown[["month"]].assign(**{"observed / predicted": shown["bad rate"] / shown["predicted"]})
    limits = [1 / settings.bad_rate_change, settings.bad_rate_change]
    excuse = "The ideal is 1. Passing a limit raises no alarm where it is within chance, or the test ran the same way."
    issued = [
        {"month": month, "version": each["version"], "rows": each["rows"], "rows_judged": each["labelled"]}
        | {"auc": estimate_in(each, "auc"), "test_auc": each["test_auc"] or np.nan}
        | {key: np.nan if each[key] is None else each[key] for key in ("bad_rate", "predicted")}
        for month, result in reversed(months.items())
        for each in result.issued
    ]
    about = (
        "Each version is judged on the scores that it was first to issue: on mature rows that it was not trained on."
    )
    return [
        Chart("AUC by month", "line", observed("auc"), "month", lines, limits=floor, **bounds),
        Chart("Bad rate by month", "line", observed("bad_rate"), "month", lines, percent=lines, **bounds),
        Chart("Calibration", "line", ratios, "month", list(ratios)[1:], excuse, limits=limits),
        table("Scores as they were issued", issued, about),
    ]


def _by_month(months: dict[str, Watched]) -> Table:
    records = [
        {
            "month": month,
            "version": result.figures["version"],
            "rows": result.figures["rows"],
            "mature_labels": result.figures["mature_labels"],
            "alarms": len(result.alarms),
            "score_psi": np.nan if result.figures["score_psi"] is None else result.figures["score_psi"],
            "auc": estimate_in(result.figures, "auc").value,
            "remark": IN_TRAINING if result.figures["in_training"] else result.figures["score_excuse"],
        }
        for month, result in reversed(months.items())
    ]
    return table("By month of origin", records, "Under the version that scores now, whichever issued the scores.")


def _columns(columns: pd.DataFrame, latest: str, settings: Monitoring) -> list[ReportBlock]:
    by_column = columns.groupby("column", sort=False)
    worst = columns.assign(alarmed=columns["alarm"] != "").groupby("column")[["alarmed", "psi"]].max()
    order = worst.sort_values(["alarmed", "psi"], ascending=False).index
    psi = columns.pivot(index="column", columns="month", values="psi").loc[order]
    months = list(psi.columns)[-24:]
    shown = psi[months].head(MOST_COLUMNS).clip(upper=0.5).reset_index()
    note = f"PSI against training; the limit is {settings.psi:g}, and over 0.5 is drawn as 0.5. Alarms come first."
    blocks: list[ReportBlock] = [Chart("Stability of each column", "heat", shown, "column", months, note)]
    for key, title in (("missing", "Missing values"), ("new_categories", "New categories")):
        swing = (by_column[key].max() - by_column[key].min()).nlargest(MOST_LINES)
        if len(moved := swing.index[swing > 0]):
            some = columns[columns["column"].isin(moved)]
            blocks.append(_lines(title, some, "column", key, "The columns that changed most."))
    excused = columns[(columns["month"] == latest) & (columns["excuse"] != "")].sort_values("psi", ascending=False)
    if len(excused):
        frame = excused[["column", "psi", "excuse"]].set_axis(["column", "PSI", "why not"], axis="columns")
        blocks.append(Table(f"Past the limit in {latest}, with no alarm", frame))
    return [*blocks, Table("PSI of each column", psi[months[-12:]].reset_index(), fold=True)]
