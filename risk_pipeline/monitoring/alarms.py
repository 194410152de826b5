"""When a month raises an alarm. Each rule gives its words, or nothing."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from risk_pipeline.evaluation.drift import MISSING, NEW, psi_of_shares, psi_terms
from risk_pipeline.evaluation.figures import Record
from risk_pipeline.evaluation.metrics import Ranking, effective_rows, mean, standard_error
from risk_pipeline.monitoring.chance import design_effect, share_surprise, surprise
from risk_pipeline.monitoring.reference import Baseline, Reference
from risk_pipeline.workflow.sections.evaluation import Monitoring

if TYPE_CHECKING:
    from risk_pipeline.monitoring.watching import Watched

SETTLED = 0.1  # of the limit on PSI, between two months running


class Rules:
    def __init__(
        self,
        reference: Reference,
        settings: Monitoring,
        weight: np.ndarray,
        cluster: np.ndarray | None,
        before: list["Watched"],
    ) -> None:
        self.reference, self.settings, self.before = reference, settings, before
        self.weight, self.cluster, self.rows = weight, cluster, effective_rows(weight)
        self._uneven_weight = None if (weight == 1).all() else weight  # plain counts are faster
        # The month's allowance of false alarms is shared among all its tests.
        self.enough = math.log((3 * len(reference.columns) + 4) / settings.false_alarms)

    def column(self, name: str, values: Any) -> Record:
        baseline = self.reference.columns[name]
        record = {"column": name} | self.move(baseline, values, name)
        # Weekdays and months differ by the calendar, above all in a month that has just begun.
        return record | {"alarm": ""} if name in self.settings.mute or baseline.kind == "calendar" else record

    def move(self, baseline: Baseline, values: Any, name: str = "") -> Record:
        expected, bins = baseline.histogram.shares, baseline.histogram.bins_of(values)
        counts = np.bincount(bins, self._uneven_weight, minlength=len(expected))
        shares = counts / counts.sum() if self.rows else np.full(len(counts), np.nan)
        alarm = self.rows and (self._rise(baseline, shares, bins) or self._shift(baseline, shares, bins, name))
        return {
            "psi": psi_of_shares(expected, shares),
            "missing": shares[MISSING],
            "new_categories": shares[NEW],
            "alarm": alarm or "",
            "shares": shares,
        }

    def _rise(self, baseline: Baseline, shares: np.ndarray, bins: np.ndarray) -> str:
        for at, what in ((MISSING, "is missing"), (NEW, "has a new category")):
            was, now = baseline.histogram.shares[at], shares[at]
            if now - was > self.settings.share_change:
                effect = design_effect(bins == len(shares) + at, self.weight, self.cluster)
                if share_surprise(was, baseline.rows / effect, now, self.rows / effect) > self.enough:
                    return f"{what} in {now:.1%} of rows, against the usual {was:.1%}."
        return ""

    def _shift(self, baseline: Baseline, shares: np.ndarray, bins: np.ndarray, name: str) -> str:
        expected, rows, since = baseline.histogram.shares, baseline.rows, ""
        if baseline.kind == "history":
            # It grows as the history lengthens, so only a jump after two still months is news.
            months = [month for month in self.before[-2:] if month.key == self.reference.key]
            past = [np.array(month.history_shares[name]) for month in months]
            if len(past) < 2 or not psi_of_shares(*past) < SETTLED * self.settings.psi:
                return ""
            expected, rows, since = past[1], months[1].figures["effective_rows"], " since the month before"
        if not (psi := psi_of_shares(expected, shares)) > self.settings.psi:
            return ""
        effect = design_effect(bins, self.weight, self.cluster)
        if surprise(expected, rows / effect, shares, self.rows / effect) <= self.enough:
            return ""
        at = int(psi_terms(expected, shares).argmax())
        place = baseline.histogram.labels()[at]
        change = f"from {expected[at]:.1%} to {shares[at]:.1%} of rows"
        return f"has moved{since} (PSI {psi:.2f}): '{place}' went {change}."

    def volume(self, rows_a_day: float) -> str:
        limit = self.settings.volume_change
        if not limit or not self.before:
            return ""
        usual = float(np.median([month.figures["rows_a_day"] or 0 for month in self.before[-6:]]))
        rows = float(np.median([month.figures["rows"] for month in self.before[-6:]]))
        if not usual or not (rows_a_day > usual * limit or rows_a_day < usual / limit):
            return ""
        # Given the rows of both months, their division is binomial, by the days that each covers.
        now = len(self.weight)
        days = np.array([now / rows_a_day if now else rows / usual, rows / usual])
        if share_surprise(days[0] / days.sum(), 1e9, now / (now + rows), now + rows) <= self.enough:
            return ""
        return f"Volume is {rows_a_day:,.1f} rows a day, against the usual {usual:,.1f}."

    def ranking(self, labelled: Ranking) -> str:
        was, drop = self.reference.auc, self.reference.auc - labelled.auc
        if not drop > self.settings.auc_drop:
            return ""
        # A few bad rows can agree by luck, so the variance is at least the most that the test's AUC allows.
        scarcer = min(effective_rows(labelled.weight[rows]) for rows in (labelled.y, ~labelled.y))
        error = standard_error(labelled.influence("auc"), labelled.cluster)
        variance = max(error**2, (was * (1 - was) + drop / 3) / scarcer) + self.reference.auc_error**2
        if drop**2 / (2 * variance) <= self.enough:
            return ""
        return f"AUC is {labelled.auc:.3f} on {len(labelled.y):,} labelled rows, against {was:.3f} in the test."

    def level(self, labelled: Ranking) -> str:
        rate, predicted = labelled.bad_rate.value, mean(labelled.p, labelled.weight)
        limit = self.settings.bad_rate_change
        if not (rate > predicted * limit or rate < predicted / limit):
            return ""
        effect = design_effect(labelled.y, labelled.weight, labelled.cluster)
        rows = effective_rows(labelled.weight) / effect
        if share_surprise(predicted, self.reference.score.rows / effect, rate, rows) <= self.enough:
            return ""
        return f"The bad rate is {rate:.2%} in {len(labelled.y):,} labelled rows; {predicted:.2%} was expected."
