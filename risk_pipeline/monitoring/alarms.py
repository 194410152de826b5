"""When a month raises an alarm: a change must be both past its limit and beyond chance."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from risk_pipeline.evaluation.drift import MISSING, NEW, psi_of_shares, psi_terms
from risk_pipeline.evaluation.metrics import Ranking, effective_rows, mean, standard_error
from risk_pipeline.monitoring.chance import design_effect, share_surprise, surprise
from risk_pipeline.monitoring.reference import Baseline, Reference
from risk_pipeline.workflow.sections.evaluation import Monitoring

if TYPE_CHECKING:
    from risk_pipeline.monitoring.watching import Watched

SETTLED = 0.1  # of the limit on PSI, between two months running
OTHER_VALUES = 10  # times the limit on PSI
SCORE = "(score)"  # the score's name among the columns
# Why a PSI past its limit raises no alarm.
BY_CHANCE = "too few rows to tell from chance"
UNSETTLED = "moves as history lengthens, so only a sudden jump counts"
CALENDAR = "follows the calendar"
MUTED = "muted"
IN_TRAINING = "the model was trained on this month"


@dataclass(frozen=True)
class Alarm:
    """One thing that a person should look into."""

    kind: Literal["volume", "columns", "score", "ranking", "bad rate"]
    text: str
    size: float  # the change, in multiples of its limit
    rows_to_end: int  # a later month can show that it is over only with so many rows; labelled ones, if it needs labels
    columns: list[str] = field(default_factory=list)  # the one that leads comes first
    effect: float | None = None  # the points by which an average row's score has moved
    subject: str = ""  # "rows of TABLE" or "values of TABLE", where the cause lies in a joined table

    @property
    def needs_labels(self) -> bool:
        return self.kind in ("ranking", "bad rate")


@dataclass(frozen=True)
class Move:
    """How one column, or the score, differs from what is usual."""

    name: str
    shares: np.ndarray  # of the month's rows in each bin
    expected: np.ndarray  # what an alarm is judged against
    psi: float  # against the reference
    alarm: Alarm | None = None
    excuse: str = ""  # why a PSI past its limit raises none
    is_emptier: bool = False  # whether its alarm is for more missing values


def excess(expected: np.ndarray, shares: np.ndarray, settings: Monitoring) -> float:
    """The size of a move in multiples of its limit, whichever of the limits it passes furthest."""
    rise = max(shares[at] - expected[at] for at in (MISSING, NEW))
    return max(psi_of_shares(expected, shares) / settings.psi, rise / settings.share_change)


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

    def move(self, name: str, values: Any, in_training: bool = False) -> Move:
        baseline = self.reference.score if name == SCORE else self.reference.columns[name]
        expected, bins = baseline.histogram.shares, baseline.histogram.bins_of(values)
        counts = np.bincount(bins, self._uneven_weight, minlength=len(expected))
        shares = counts / counts.sum() if self.rows else np.full(len(counts), np.nan)
        move = Move(name, shares, expected, psi_of_shares(expected, shares))
        # Weekdays and months differ by the calendar, above all in a month that has just begun.
        exempt = {IN_TRAINING: in_training, MUTED: name in self.settings.mute, CALENDAR: baseline.kind == "calendar"}
        excuse = next((words for words, holds in exempt.items() if holds), "")
        if self.rows and not excuse:
            move = self._rise(move, baseline, bins) or self._shift(move, baseline, bins) or move
            excuse = "" if move.alarm else UNSETTLED if baseline.kind == "history" else BY_CHANCE
        return replace(move, excuse=excuse) if move.psi > self.settings.psi else move

    def _rows_to_end(self, rows: int, evidence: float) -> int:
        """Twice the rows that would have been just enough to raise it, but fewer than a month like this one has."""
        return math.ceil(rows * min(2 * self.enough / evidence, 0.7))

    def _raised(self, move: Move, words: str, evidence: float) -> Move:
        size, rows = excess(move.expected, move.shares, self.settings), self._rows_to_end(len(self.weight), evidence)
        if move.name == SCORE:
            return replace(move, alarm=Alarm("score", f"The probability of bad {words}", size, rows))
        return replace(move, alarm=Alarm("columns", f"Column '{move.name}' {words}", size, rows, [move.name]))

    def _other_values(self, move: Move, baseline: Baseline) -> bool:
        """Whether the values that remain have changed so much that this is the news, and not that some are missing."""
        terms = psi_terms(move.expected, move.shares)
        was, now = (shares[:MISSING] / (shares[:MISSING].sum() or 1) for shares in (move.expected, move.shares))
        is_large = psi_of_shares(was, now) > OTHER_VALUES * self.settings.psi
        return baseline.kind == "steady" and is_large and terms[:MISSING].sum() > 2 * terms[MISSING] + self.settings.psi

    def _rise(self, move: Move, baseline: Baseline, bins: np.ndarray) -> Move | None:
        for at, what in ((MISSING, "is missing"), (NEW, "has a new category")):
            was, now = move.expected[at], move.shares[at]
            if now - was > self.settings.share_change and not (at == MISSING and self._other_values(move, baseline)):
                effect = design_effect(bins == len(move.shares) + at, self.weight, self.cluster)
                evidence = share_surprise(was, baseline.rows / effect, now, self.rows / effect)
                if evidence > self.enough:
                    move = replace(move, is_emptier=at == MISSING)
                    return self._raised(move, f"{what} in {now:.1%} of rows, against the usual {was:.1%}.", evidence)
        return None

    def _shift(self, move: Move, baseline: Baseline, bins: np.ndarray) -> Move | None:
        rows, since = baseline.rows, ""
        if baseline.kind == "history":
            # It grows as the history lengthens, so only a jump after two still months is news.
            months = [month for month in self.before[-2:] if month.key == self.reference.key]
            past = [np.array(month.settled[move.name]) for month in months if move.name in month.settled]
            if len(past) < 2 or not psi_of_shares(*past) < SETTLED * self.settings.psi:
                return None
            move, rows, since = replace(move, expected=past[1]), months[1].figures["effective_rows"], " suddenly"
        expected, shares = move.expected, move.shares
        if not (psi := psi_of_shares(expected, shares)) > self.settings.psi:
            return None
        effect = design_effect(bins, self.weight, self.cluster)
        if (evidence := surprise(expected, rows / effect, shares, self.rows / effect)) <= self.enough:
            return None
        at = int(psi_terms(expected, shares).argmax())
        place = baseline.histogram.labels()[at]
        if baseline.histogram.edges is not None:
            place = re.sub(r"\d+\.\d+", lambda edge: _shortened(float(edge[0])), place)
        change = f"'{place}' went from {expected[at]:.1%} to {shares[at]:.1%} of rows"
        return self._raised(move, f"has moved{since} (PSI {psi:.2f}): {change}.", evidence)

    def volume(self, now: int, rows_a_day: float) -> Alarm | None:
        limit = self.settings.volume_change
        if not limit or not self.before:
            return None
        usual = float(np.median([month.figures["rows_a_day"] or 0 for month in self.before[-6:]]))
        rows = float(np.median([month.figures["rows"] for month in self.before[-6:]]))
        if not usual or not (rows_a_day > usual * limit or rows_a_day < usual / limit):
            return None
        # Given the rows of both months, their division is binomial, by the days that each covers.
        days = np.array([now / rows_a_day if now else rows / usual, rows / usual])
        if share_surprise(days[0] / days.sum(), 1e9, now / (now + rows), now + rows) <= self.enough:
            return None
        text = f"Volume is {rows_a_day:,.1f} rows a day, against the usual {usual:,.1f}."
        return Alarm("volume", text, _factor(rows_a_day, usual, limit), math.ceil(min(now, rows) / 4))

    def ranking(self, labelled: Ranking) -> Alarm | None:
        was, drop = self.reference.auc, self.reference.auc - labelled.auc
        if not drop > self.settings.auc_drop:
            return None
        # A few bad rows can agree by luck, so the variance is at least the most that the test's AUC allows.
        scarcer = min(effective_rows(labelled.weight[rows]) for rows in (labelled.y, ~labelled.y))
        error = standard_error(labelled.influence("auc"), labelled.cluster)
        variance = max(error**2, (was * (1 - was) + drop / 3) / scarcer) + self.reference.auc_error**2
        if (evidence := drop**2 / (2 * variance)) <= self.enough:
            return None
        text = f"AUC is {labelled.auc:.3f} on {len(labelled.y):,} labelled rows, against {was:.3f} in the test."
        return Alarm("ranking", text, drop / self.settings.auc_drop, self._rows_to_end(len(labelled.y), evidence))

    def level(self, labelled: Ranking) -> Alarm | None:
        rate, predicted = labelled.bad_rate.value, mean(labelled.p, labelled.weight)
        # Probabilities that already ran high or low in the test are a finding of the report, and not a change.
        low, high = sorted([predicted, min(predicted * self.reference.level, 1)])
        expected, limit = float(np.clip(rate, low, high)), self.settings.bad_rate_change
        if not (rate > expected * limit or rate < expected / limit):
            return None
        effect = design_effect(labelled.y, labelled.weight, labelled.cluster)
        rows = effective_rows(labelled.weight) / effect
        if (evidence := share_surprise(expected, self.reference.score.rows / effect, rate, rows)) <= self.enough:
            return None
        text = f"The bad rate is {rate:.2%} in {len(labelled.y):,} labelled rows; the model expected {predicted:.2%}."
        return Alarm("bad rate", text, _factor(rate, expected, limit), self._rows_to_end(len(labelled.y), evidence))


def _shortened(number: float) -> str:
    return np.format_float_positional(number, max(4, len(f"{number:.0f}")), fractional=False, trim="-")


def _factor(now: float, usual: float, limit: float) -> float:
    """How far two positive figures are apart, in multiples of the factor that is the limit."""
    return abs(math.log(max(now, usual / 1000) / usual)) / math.log(limit)
