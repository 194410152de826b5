"""A card's reason codes: the words of each bin, and the points that it loses. Scores, SQL and PMML all read these."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard.bins import Cuts, limit, written
from risk_pipeline.scorecard.two_way import TwoWay
from risk_pipeline.workflow.sections.scores import Reasons

if TYPE_CHECKING:
    from risk_pipeline.scorecard.fitted_card import Card

NAMED_CATEGORIES = 4
Label = tuple[str, str]  # a code and a text
Ranked = tuple[np.ndarray, np.ndarray, list[Label]]  # as `Model.own_reasons` gives it


@dataclass(frozen=True)
class Attribute:
    """A line of a characteristic. A row takes the first whose conditions it meets."""

    when: dict[str, list[int]]  # the bins that each column must be in
    points: int
    loss: int = 0  # points lost against the reference; with 0 it is no reason
    label: int = 0  # its position in `ReasonCodes.labels`


@dataclass(frozen=True)
class Characteristic:
    """A column or a two-way table."""

    name: str
    reference: int
    attributes: list[Attribute]


class ReasonCodes:
    """Attributes that are worded alike count as one reason, and their losses add up."""

    def __init__(self, card: "Card", settings: Reasons) -> None:
        self._card, self._settings = card, settings
        self._labels: dict[str, tuple[int, str]] = {}  # each text's position and code
        self._words = {name: self._worded(name) for name in card.columns}
        references = card.references(settings.against)
        self.characteristics = [self._one_way(name, references[name]) for name in card.columns]
        self.characteristics += map(self._two_way, card.tables)
        self.labels: list[Label] = [(code, text) for text, (_, code) in self._labels.items()]
        self._lookups = [self._lookup(each) for each in self.characteristics]
        given = [{each.label for each in one.attributes if each.loss} for one in self.characteristics]
        # For each characteristic, the others that can give the same reason.
        self.alike = [[at for at, other in enumerate(given) if own & other and other is not own] for own in given]

    def of(self, index: Mapping[str, np.ndarray], rows: int) -> Ranked:
        """Rows by characteristics: the loss, and the label. The first to give a reason takes that reason's sum."""
        losses, labels = np.empty((2, len(self._lookups), rows), np.int32).transpose(0, 2, 1)
        for at, (columns, loss, label) in enumerate(self._lookups):
            cell = index[columns[0]].astype(np.intp)
            cell = cell if len(columns) == 1 else cell * loss.shape[1] + index[columns[1]]
            losses[:, at], labels[:, at] = loss.take(cell), label.take(cell)
        for at, others in enumerate(self.alike):
            for later in (each for each in others if each > at):
                moved = losses[:, later] * ((labels[:, later] == labels[:, at]) & (losses[:, at] > 0))
                losses[:, at] += moved
                losses[:, later] -= moved
        return losses, labels, self.labels

    def _attribute(self, when: dict[str, list[int]], points: int, reference: int) -> Attribute:
        """Its reason is that of the first column's bin."""
        if (loss := (reference - points) * self._card.safer) <= 0:
            return Attribute(when, points)
        name, [at] = next(iter(when.items()))
        code, text = self._words[name][at]
        return Attribute(when, points, loss, self._labels.setdefault(text, (len(self._labels), code))[0])

    def _one_way(self, name: str, reference: int) -> Characteristic:
        points = self._card.bin_points[name].tolist()
        attributes = [self._attribute({name: [at]}, each, reference) for at, each in enumerate(points)]
        return Characteristic(name, reference, attributes)

    def _two_way(self, table: TwoWay) -> Characteristic:
        first, second = sides = [(name, np.flatnonzero(side).tolist()) for name, side in table.risky.items()]
        rows = table.good + table.bad
        reference = 0 if self._settings.against == "best" else round(table.points * rows[0] / rows.sum())
        conditions = [{name: [at]} for name, bins in sides for at in bins]
        if table.both:
            conditions = [{first[0]: [at], second[0]: second[1]} for at in first[1]]
        attributes = [self._attribute(when, table.points, reference) for when in conditions]
        return Characteristic(table.name, reference, [*attributes, Attribute({}, 0)])

    def _lookup(self, characteristic: Characteristic) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The columns, and the loss and label at each combination of their bins."""
        columns = list(dict.fromkeys(name for each in characteristic.attributes for name in each.when))
        sizes = {name: len(self._card.bin_points[name]) for name in columns}
        loss, label = np.zeros((2, *sizes.values()), np.int32)
        for each in reversed(characteristic.attributes):
            cells = np.ix_(*(each.when.get(name, list(range(size))) for name, size in sizes.items()))
            loss[cells], label[cells] = each.loss, each.label
        return columns, loss, label

    def _worded(self, column: str) -> list[Label]:
        """A sentence such as "Income too low" is not true of a missing or special value, so those get ours."""
        card, settings, bins = self._card, self._settings, self._card.bins.by_column[column]
        given = settings.names.get(column)
        name = (given.get("en") if isinstance(given, dict) else given) or card.words.get(column) or column
        values = list(_values(bins.cuts, "none" if column in card.words else "not stated"))
        labels = [(column, f"{name}: {value}") for value in values]
        if text := settings.wording.get(column):
            code = next(other for other, same in settings.wording.items() if same == text)
            best = values[np.where(bins.can_be_best, card.bin_points[column] * card.safer, -np.inf).argmax()]
            stated = bins.cuts.regular + (bins.cuts.groups is not None)
            for at, value in enumerate(values if "{value}" in text else values[:stated]):
                labels[at] = code, text.replace("{usual}", best).replace("{value}", value)
        for member, own in settings.bins.get(column, {}).items():
            with suppress(UserError):  # a later card may lack the category, and a night must go on
                labels[bins.cuts.find(member, "reasons.bins")] = column, own
        return labels


def check_bin_names(settings: Reasons, cuts: Mapping[str, Cuts], levels: Mapping[str, list[str] | None]) -> None:
    """Refuse a mistake under `reasons.bins`. `levels` has every training column, with its categories if it has any."""
    for column, members in settings.bins.items():
        if column not in levels:
            raise UserError(f"reasons.bins: there is no column '{column}'. {suggestion(column, levels)}")
        for member in members if column in cuts else ():
            cuts[column].find(member, f"reasons.bins.{column}", levels[column] or ())


def reason_table(card: "Card", settings: Reasons) -> pd.DataFrame:
    """Each bin that can be a reason: its code, its words and the points that it loses."""
    codes, labels = card.reason_codes(settings), {name: each.labels() for name, each in card.cuts_by_column().items()}
    rows = [
        (characteristic.name, labels[name][at], each.loss, *codes.labels[each.label])
        for characteristic in codes.characteristics
        for each in characteristic.attributes
        if each.loss
        for name, [at] in [next(iter(each.when.items()))]
    ]
    return pd.DataFrame(rows, columns=["column", "bin", "points_lost", "code", "reason"]).astype({"bin": "str"})


def _values(cuts: Cuts, missing: str) -> Iterator[str]:
    """What each bin holds, in words."""
    if cuts.groups is not None:
        for *others, last in cuts.groups:
            last = f"one of {len(others) - 2} more" if len(others) >= NAMED_CATEGORIES else last
            yield " or ".join(filter(None, [", ".join(others[: NAMED_CATEGORIES - 1]), last]))
        yield "a rare or new category"
    else:
        for low, high in zip([-math.inf, *cuts.edges], [*cuts.edges, math.inf], strict=True):
            (first, is_out), (last, is_in) = limit(low), limit(high)
            ends = [("over " if is_out else "at least ") + first] * (low > -math.inf)
            ends += [("at most " if is_in else "under ") + last] * (high < math.inf)
            yield " and ".join(ends) or "stated"
        yield from (f"special value {written(value)}" for value in cuts.specials)
    yield missing
