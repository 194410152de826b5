"""The binner and the card as scikit-learn estimators, for notebooks."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import yaml
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from risk_pipeline.core.scale import Scale
from risk_pipeline.errors import UserError
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.bin_plots import BinPlots
from risk_pipeline.scorecard.bin_stability import bins_compared
from risk_pipeline.scorecard.binning import DEFAULTS, fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card, shortens, strict
from risk_pipeline.scorecard.estimator_inputs import Specials, Tabular, parsed
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.imported_card import imported_card
from risk_pipeline.scorecard.reason_codes import check_bin_names
from risk_pipeline.scorecard.segments import segmented
from risk_pipeline.workflow.sections.scores import Points, Reasons

CARD, SCALE = step.Card(), Scale()
SCALE_KEYS = {"base", "odds", "double", "higher_is"}


class Binner(OneToOneFeatureMixin, TransformerMixin, Tabular):
    """Replaces each value by the weight of evidence of its bin. Settings are those of a card's `bins`."""

    def __init__(
        self,
        method: str = DEFAULTS.method,
        max_bins: int = DEFAULTS.max_bins,
        min_share: float | None = DEFAULTS.min_share,
        trend: str = DEFAULTS.trend,
        caution: float = DEFAULTS.caution,
        candidates: int = DEFAULTS.candidates,
        leaves: int = DEFAULTS.leaves,
        unseen: str = DEFAULTS.unseen,
        columns: dict[str, Any] | None = None,
        special_values: Specials = None,
        bad: Any = None,
        frozen: str | Path | None = None,
        weight_counts_rows: bool = False,
    ) -> None:
        self.method = method
        self.max_bins = max_bins
        self.min_share = min_share
        self.trend = trend
        self.caution = caution
        self.candidates = candidates
        self.leaves = leaves
        self.unseen = unseen
        self.columns = columns
        self.special_values = special_values
        self.bad = bad
        self.frozen = frozen
        self.weight_counts_rows = weight_counts_rows

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings = self._settings(step.Binning)
        self.bins_ = fit_bins(self._sample(X, y, sample_weight, settings), settings)
        self.iv_ = pd.Series(self.bins_.iv, name="iv")
        return self

    def transform(self, X: Any) -> pd.DataFrame | np.ndarray:
        """A data frame for a data frame, and an array for an array."""
        check_is_fitted(self, "bins_")
        woe = self.bins_.woe(self._typed(X, self.bins_.columns))
        return pd.DataFrame(woe, X.index, self.bins_.columns) if isinstance(X, pd.DataFrame) else woe

    def table(self) -> pd.DataFrame:
        """Every bin, with its rows, bad rate, WOE and IV."""
        check_is_fitted(self, "bins_")
        return self.bins_.table()

    def plot(self, *columns: str) -> BinPlots:
        """The share and bad rate of each bin, for these columns or for all. A notebook displays the result."""
        return BinPlots.of(self.table(), columns)


class Scorecard(ClassifierMixin, Tabular):
    """A whole card. Settings are those of the `card` model and of `points`; `bins`, `segments` and `reasons` are
    dictionaries, as in a workflow file.

    >>> card = Scorecard(max_columns=12).fit(X, y)  # doctest: +SKIP
    >>> card.points(X), card.reason_codes(X), card.save("card")  # doctest: +SKIP
    """

    def __init__(
        self,
        bins: dict[str, Any] | None = None,
        special_values: Specials = None,
        bad: Any = None,
        min_iv: float = CARD.min_iv,
        max_luck: float = CARD.max_luck,
        max_correlation: float = CARD.max_correlation,
        max_inflation: float = CARD.max_inflation,
        stepwise: float | str = CARD.stepwise,
        max_columns: int | None = None,
        force_in: list[str] | None = None,
        force_out: list[str] | None = None,
        l2: float = CARD.l2,
        balanced: bool = False,
        base: float = SCALE.base,
        odds: float = SCALE.odds,
        double: float = SCALE.double,
        higher_is: str = SCALE.higher_is,
        joint: bool = CARD.joint,
        two_way: int = CARD.two_way,
        shorten: bool = CARD.shorten,
        segments: dict[str, Any] | None = None,
        imported: str | Path | None = None,
        reasons: dict[str, Any] | None = None,
        weight_counts_rows: bool = False,
    ) -> None:
        self.bins = bins
        self.special_values = special_values
        self.bad = bad
        self.min_iv = min_iv
        self.max_luck = max_luck
        self.max_correlation = max_correlation
        self.max_inflation = max_inflation
        self.stepwise = stepwise
        self.max_columns = max_columns
        self.force_in = force_in
        self.force_out = force_out
        self.l2 = l2
        self.balanced = balanced
        self.base = base
        self.odds = odds
        self.double = double
        self.higher_is = higher_is
        self.joint = joint
        self.two_way = two_way
        self.shorten = shorten
        self.segments = segments
        self.imported = imported
        self.reasons = reasons
        self.weight_counts_rows = weight_counts_rows

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), classifier_tags=ClassifierTags(multi_class=False))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, time: Any = None) -> Self:
        """With `time`, each row's date, the card is judged on the latest rows as it is in a workflow with `time`."""
        settings, self.reasons_ = self._card_settings(), parsed(Reasons, self.reasons or {})
        scale = Scale(**self._settings(Points).model_dump(include=SCALE_KEYS))
        sample = self._sample(X, y, sample_weight, settings, scale=scale)
        if time is not None:
            check_consistent_length(sample.y, time)
            dates = pd.to_datetime(pd.Series(np.asarray(time)), errors="coerce", utc=True, format="ISO8601")
            if dates.hasnans:
                raise UserError(f"time: {dates.isna().sum():,} rows have no date. Give dates, or text like 2024-01-31.")
            instants = dates.dt.tz_localize(None).to_numpy("datetime64[us]")
            sample = replace(sample, time=instants).take(np.argsort(instants, kind="stable"))
        if settings.imported:
            self.card_: PointsModel = imported_card(sample, settings.imported)
        else:
            settings = strict(settings) if shortens(sample, settings) else settings
            self.card_ = segmented(sample, fit_card(sample, fit_bins(sample, settings.bins), settings), settings)
        check_bin_names(self.reasons_, self.card_.cuts_by_column(), self.types_.levels)
        return self

    def points(self, X: Any) -> pd.Series:
        """Each row's score."""
        check_is_fitted(self, "card_")
        points = self.card_.points(self._typed(X, self.card_.columns))
        return pd.Series(points, X.index if isinstance(X, pd.DataFrame) else None, name="score", copy=False)

    def points_lost(self, X: Any) -> pd.DataFrame:
        """The points that each column loses against its best bin."""
        check_is_fitted(self, "card_")
        lost = np.asarray(self.card_.contributions(self._typed(X, self.card_.columns)), np.int64)
        return pd.DataFrame(lost, X.index if isinstance(X, pd.DataFrame) else None, self.card_.columns)

    def reason_codes(self, X: Any) -> pd.DataFrame:
        """Each row's main reasons in words, as `reason_1`, `reason_2` and so on."""
        check_is_fitted(self, "card_")
        ranked = self.card_.own_reasons(self._typed(X, self.card_.columns), self.reasons_)
        assert ranked
        losses, choices = (np.pad(each, [(0, 0), (0, self.reasons_.count)]) for each in ranked[:2])
        top = np.argsort(-losses, axis=1, kind="stable")[:, : self.reasons_.count]
        chosen = np.take_along_axis(np.where(losses > 0, choices, -1), top, axis=1)
        texts = pd.array([text for _, text in ranked[2]], "str")
        columns = {f"reason_{rank}": texts.take(each, allow_fill=True) for rank, each in enumerate(chosen.T, 1)}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def predict_proba(self, X: Any) -> np.ndarray:
        points = self.points(X).to_numpy()
        bad = self.card_.scale.probability(points)
        return np.column_stack([bad if label == self.bad_ else 1 - bad for label in self.classes_])

    def predict(self, X: Any) -> np.ndarray:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def table(self) -> pd.DataFrame:
        """The card: the base points, then a line for each bin."""
        check_is_fitted(self, "card_")
        return self.card_.table()

    def coefficients(self) -> pd.DataFrame:
        """The regression on WOE, with standard errors and p-values."""
        check_is_fitted(self, "card_")
        return self.card_.by_card(Card.coefficients)

    def plot(self, *columns: str) -> BinPlots:
        """The share and bad rate of each bin, for these columns or for all. A notebook displays the result."""
        return BinPlots.of(self.table(), columns)

    def stability(self, X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
        """Each bin's share and bad rate in training, beside those in these test rows."""
        check_is_fitted(self, "card_")
        check_consistent_length(X, y, sample_weight)
        if not np.isin(y, self.classes_).all():
            raise UserError(f"y has labels that training did not have. Use only {self.classes_.tolist()}.")
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        return bins_compared(self.card_, (self._typed(X, self.card_.columns), np.asarray(y) == self.bad_, weight))

    def save(self, folder: str | Path, id: str | None = None) -> list[Path]:
        """Write the card as CSV, Parquet, Excel, PMML and SQL. The SQL gives the column `id` with each score."""
        from risk_pipeline.scorecard.deployment import Deployment  # SQLGlot and XlsxWriter load only here
        from risk_pipeline.scorecard.exports import all_files

        check_is_fitted(self, "card_")
        files = all_files(self.card_, Deployment(id_columns=[id] if id else [], reasons=self.reasons_))
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (Path(folder) / name).write_bytes(data)
        return [Path(folder) / name for name in files]

    def workflow(self, table: str, label: str, imported: str | None = None) -> str:
        """The text of a workflow file that fits a card with these settings to a file and its label column.

        With `imported`, the path of the `card.csv` that `save` wrote, the workflow scores with this very card.
        """
        check_is_fitted(self, "card_")
        settings = self._card_settings()
        card = settings.model_dump(exclude_defaults=True, exclude={"kind", "imported"})
        card.pop("kind", None)
        if settings.bins.frozen:
            card["bins"]["frozen"] = settings.bins.frozen.path
        if path := imported or (settings.imported and settings.imported.path):
            card = {"imported": str(path)}
        good = [each for each in self.classes_.tolist() if each != self.bad_]
        keys = {
            "recipe": "scorecard",
            "table": str(table),
            "label": {
                "column": label,
                "bad": [each for each in self.classes_.tolist() if each not in good],
                "good": good,
            },
            "categories": [name for name, levels in self.types_.levels.items() if levels is not None],
            "special_values": self.special_values,
            "points": self._settings(Points).model_dump(exclude_defaults=True),
            "reasons": self.reasons_.model_dump(exclude_defaults=True),
            "models": {"card": card},
        }
        given = {key: value for key, value in keys.items() if value}
        return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, default_flow_style=None)

    def _card_settings(self) -> step.Card:
        return self._settings(step.Card, class_weight="balanced" if self.balanced else "none")
