"""How scores are presented."""

from typing import Literal

from pydantic import Field, PositiveFloat

from risk_pipeline.workflow.values import Section


class Points(Section):
    """The scale of `score`."""

    base: float = 650
    """Points at the base odds."""
    odds: PositiveFloat = 20
    """Good rows for each bad one at the base points."""
    double: PositiveFloat = 20
    """Points that double the odds."""
    higher_is: Literal["safer", "riskier"] = "safer"
    """Which way the points run."""
    bands: dict[str, float] = {}
    """Each band's name and lowest score. By default five, from `very low` to `very high` risk."""


class Reasons(Section):
    """The main reasons that come with a score."""

    count: int = Field(3, ge=0, le=20)
    """How many reasons a score gets."""
    rows: Literal["all", "flagged"] = "all"
    """Which stored scores get reasons: all, or those over the cut-off. `score` and `explain` always do."""
    wording: dict[str, str] = {}
    """Your own sentence for a column, used as written. `{value}` and `{usual}` in it are filled in."""
    names: dict[str, str | dict[Literal["en", "zh"], str]] = {}
    """What sentences call a column or an entity, as `amt: the amount` or `amt: {en: the amount, zh: 金额}`."""
    language: Literal["en", "zh"] = "en"
    """The language of the sentences in the scores: English or Chinese."""
    noun: str = Field("row", min_length=1)
    """What sentences call one row, such as `payment` or `application`."""
    against: Literal["best", "average"] = "best"
    """For a card: a reason counts the points lost against each column's best bin, or against its average."""
    bins: dict[str, dict[str, str]] = {}
    """For a card: your words for single bins, by column. Name a bin `missing`, `other`, or by any value in it."""
