"""Watching booked loans: early arrears by vintage, and back-tests of each grade's PD as outcomes mature."""

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.dataset import labelling
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation import grade_tests
from risk_pipeline.models.shared.newton import fit_logistic
from risk_pipeline.names import EXCLUDED, LABEL, TIME
from risk_pipeline.scoring.score_months import SCORES
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.lending import MasterScale

EARLY_DAYS = 30
EARLY_MONTHS = (3, 6)
FEWEST_IN_ARREARS = 20  # in the training period, to learn what is usual from
CHANCE = 0.001  # of an alarm for a vintage that is like those of the training period
LEAST_EXCESS = 1.25  # a large vintage can be beyond chance by too little to matter
LATEST = 3  # an alarm stands while its vintage is among so many latest


def has_early_arrears(workflow: Workflow) -> bool:
    return workflow.is_monitored and bool(workflow.label.performance)


def has_back_test(workflow: Workflow) -> bool:
    return workflow.is_monitored and bool(workflow.master_scale)


def sections(snapshot: Snapshot) -> dict[str, list[ReportBlock]]:
    """For the monitoring page."""
    found = {"Early arrears": early_arrears(snapshot).blocks} if has_early_arrears(snapshot.workflow) else {}
    return found | ({"Back-test of PDs": grade_back_test(snapshot).blocks} if has_back_test(snapshot.workflow) else {})


def _scored(snapshot: Snapshot, columns: list[str]) -> pa.Table:
    """The stored rows that are not excluded, with their scores."""
    parts, added = [], ["probability", "band", "trained_on"]
    for month in snapshot.months:
        rows, scores = ROWS.read(snapshot, month, [TIME, EXCLUDED, *columns]), SCORES.read(snapshot, month, added)
        both = pa.table([*rows.columns, *scores.columns], [*rows.column_names, *(f"_{name}" for name in added)])
        parts.append(both.filter(~rows[EXCLUDED].to_numpy()))
    return pa.concat_tables(parts, promote_options="permissive")


def early_arrears(snapshot: Snapshot) -> Part:
    """Each vintage's share that was 30 days past due early on, against what its scores gave in the training period.

    Its state is the table, and its warnings are the alarms.
    """
    return snapshot.remember(("scores", "early arrears"), lambda: _early_arrears(snapshot))


def _early_arrears(snapshot: Snapshot) -> Part:
    if not has_early_arrears(snapshot.workflow):
        return Part({}, [Note("The version that scores was trained without monthly arrears, so none are shown.")])
    book, rows = labelling.performance(snapshot), _scored(snapshot, labelling.account_key(snapshot))
    account, time, is_trained = (
        labelling.accounts_of(snapshot, rows),
        rows[TIME].to_numpy(),
        rows["_trained_on"].to_numpy(),
    )
    log_odds = logit(rows["_probability"].to_numpy())
    in_training = time <= time[is_trained].max() if is_trained.any() else is_trained
    blocks: list[ReportBlock] = []
    tables = []
    for age in (age for age in EARLY_MONTHS if age < len(book.states)):
        worst = book.states[: age + 1].max(axis=0)[account]
        seen, is_late = (worst > 0) & (book.observed[account] >= age), worst >= book.state_of(EARLY_DAYS)
        expected, usual = np.full(len(rows), np.nan), seen & in_training
        if FEWEST_IN_ARREARS <= is_late[usual].sum() < usual.sum():
            line = fit_logistic(log_odds[usual, None], is_late[usual].astype(np.int8), np.ones(usual.sum()), l2=1.0)
            expected = expit(line.intercept + line.coefficients[0] * log_odds)
        loans = pd.DataFrame(
            {"opened": book.opened[account], "late": is_late, "expected": expected, "new": ~in_training}
        )
        if seen.any():
            tables.append(table := _by_vintage(loans[seen], age, int(is_late[usual].sum())))
            # A small lender's single vintage shows little, so the latest are also tested together.
            latest = loans[seen & (loans["opened"] > loans["opened"][seen].max() - LATEST)]
            together = _by_vintage(latest.assign(opened=0), age, int(is_late[usual].sum()))
            blocks += _arrears_blocks(table, together.assign(vintage=f"the latest {LATEST} vintages"), age)
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return Part({"early_arrears": whole}, blocks or [Note("No loan is old enough to show early arrears.")])


def _by_vintage(loans: pd.DataFrame, age: int, late_in_training: int) -> pd.DataFrame:
    from scipy.special import betainc

    sums = loans.groupby("opened").agg(
        loans=("late", "size"), late=("late", "sum"), expected=("expected", "mean"), new=("new", "all")
    )
    table = pd.DataFrame({"vintage": sums.index.to_numpy().astype("datetime64[M]").astype(str), "month on book": age})
    loans_opened, late, expected = (sums[name].to_numpy() for name in ("loans", "late", "expected"))
    table["loans"], table["in arrears"], table["expected"] = loans_opened, late / loans_opened, expected
    # The usual rate is itself estimated, so two counts are compared: how likely is this vintage's share of both?
    share = expected * loans_opened / (expected * loans_opened + late_in_training)
    chance = np.where(late > 0, betainc(np.maximum(late, 1), late_in_training + 1, share), 1)
    table["alarm"] = sums["new"].to_numpy() & (chance < CHANCE) & (table["in arrears"] > LEAST_EXCESS * expected)
    return table


def _arrears_blocks(table: pd.DataFrame, together: pd.DataFrame, age: int) -> list[ReportBlock]:
    title, shares = f"Ever {EARLY_DAYS}+ days past due by month {age}", ["in arrears", "expected"]
    note = "Expected is what loans with the same scores did in the training period."
    if table["expected"].isna().all():
        note, shares = (
            "The training period has too few early arrears to say what is usual, so nothing is tested.",
            shares[:1],
        )
    alarms = [
        Note(
            f"{line['in arrears']:.1%} of the {line['loans']:,} loans of {line['vintage']} were {EARLY_DAYS} days "
            f"past due by month {age}. Their scores would give {line['expected']:.1%}.",
            warning=True,
        )
        for line in pd.concat([table.tail(LATEST), together]).query("alarm").to_dict("records")
    ]
    latest_first = table.drop(columns="month on book")[::-1]
    return [
        *alarms,
        Chart(title, "line", table[["vintage", *shares]], "vintage", shares, note, percent=shares),
        Table(f"{title}, latest vintage first", latest_first, percent=["in arrears", "expected"]),
    ]


def grade_back_test(snapshot: Snapshot) -> Part:
    """The scoring version's PDs against the mature outcomes that it did not learn from, by period and grade."""
    return snapshot.remember(("scores", "grade back-test"), lambda: _grade_back_test(snapshot))


def _grade_back_test(snapshot: Snapshot) -> Part:
    workflow, settings = snapshot.workflow, snapshot.workflow.master_scale or MasterScale()
    rows = _scored(snapshot, [LABEL, *filter(None, [workflow.weight])])
    time = rows[TIME].to_numpy()
    frame = pd.DataFrame({"grade": rows["_band"].to_pandas(), "probability": rows["_probability"], "y": rows[LABEL]})
    frame["weight"] = rows[workflow.weight].fill_null(0).to_numpy() if workflow.weight else 1.0
    frame["period"] = grade_tests.period_names(snapshot.clock.local(time), settings)
    is_mature = time + np.timedelta64(workflow.label.known_after or 0, "us") <= snapshot.as_of
    frame = frame[is_mature & frame["y"].notna() & ~rows["_trained_on"].to_numpy() & (frame["weight"] > 0)]
    if frame.empty:
        return Part({}, [Note("No outcome that the model did not learn from is mature yet, so no PD is tested.")])
    periods, cells = (
        grade_tests.back_test(frame, by, settings, workflow.weight_counts_rows)
        for by in (["period"], ["period", "grade"])
    )
    whole = pd.concat([periods.assign(grade=grade_tests.ALL), cells.astype({"grade": str})])[list(cells)]
    latest = periods["period"].tail(2)  # the last may have only just begun to mature
    blocks: list[ReportBlock] = [
        *(note for each in latest for note in grade_tests.warnings(whole[whole["period"] == each], f"In {each}")),
        Table("PDs by period", periods[::-1], grade_tests.explanation(settings), grade_tests.SHARES),
        Table(
            "PDs by period and grade",
            cells.sort_values("period", ascending=False, kind="stable"),
            "",
            grade_tests.SHARES,
        ),
    ]
    return Part({"grade_back_test": whole}, blocks)
