"""The binner and the card as scikit-learn estimators, for notebooks."""

from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import Scale
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import DEFAULTS, fit_bins
from risk_pipeline.scorecard.card_fitting import fit_card
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.sections.scores import Points
from risk_pipeline.workflow.values import Section

CARD, SCALE = step.Card(), Scale()
Parsed = TypeVar("Parsed", bound=Section)
Specials = list[float] | dict[str, list[float]] | None


class _Tabular(BaseEstimator):
    """Takes data frames by column name, with text and gaps. `bad` is the label that means bad.

    By default that is the label "bad", in any letter case, or else the greater of the two.
    """

    special_values: Specials
    bad: Any

    def table(self) -> pd.DataFrame:
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        shown = super()._repr_mimebundle_(**kwargs)
        return shown | {"text/html": self.table().to_html(index=False, na_rep="")} if hasattr(self, "types_") else shown

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, estimator=self))
        named = hasattr(self, "feature_names_in_") and all(isinstance(name, str) for name in X.columns)
        if fitting or not named:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
            return X.set_axis(list(names), axis=1)
        return X

    def _sample(self, X: Any, y: Any, sample_weight: Any, settings: Section, **fields: Any) -> Sample:
        frame = self._frame(X, fitting=True)
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        weight = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        self.classes_ = np.sort(pd.unique(y))
        if len(self.classes_) != 2:
            check_classification_targets(y)
            raise UserError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")
        first, second = self.classes_.tolist()
        self.bad_ = (first if str(first).lower() == "bad" else second) if self.bad is None else self.bad
        if self.bad_ not in (first, second):
            raise UserError(f"bad: no row has the label {self.bad!r}. Choose {first!r} or {second!r}.")
        specials = self.special_values or []
        specials = specials if isinstance(specials, dict) else dict.fromkeys(frame.columns, specials)
        for name, key in [*mentions(settings), *((name, "special_values") for name in specials)]:
            if name not in frame:
                raise UserError(f"{key}: there is no column '{name}'. {suggestion(name, frame.columns)}")
        self.types_ = Types.fit(frame)
        is_bad, origins = (y == self.bad_).astype(np.int8), dict.fromkeys(frame.columns, Origin())
        return Sample(self.types_.impose(frame), is_bad, weight, origins, special_values=specials, **fields)

    def _typed(self, X: Any, columns: list[str]) -> pd.DataFrame:
        frame = self._frame(X, fitting=False).reset_index(drop=True)
        # Bins read plain numbers as they are, which saves a pass over the rows.
        numbers = frame.select_dtypes([np.integer, np.floating])
        plain = {name: numbers[name] for name in columns if name in numbers and self.types_.levels[name] is None}
        typed = self.types_.impose(frame, [name for name in columns if name not in plain])
        return pd.DataFrame(plain | dict(typed.items()), frame.index, copy=False)

    def _settings(self, kind: type[Parsed], **given: Any) -> Parsed:
        own = {key: value for key, value in self.get_params().items() if key in kind.model_fields}
        return kind(**{key: value for key, value in (own | given).items() if value is not None})


class Binner(OneToOneFeatureMixin, TransformerMixin, _Tabular):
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
        check_is_fitted(self, "bins_")
        return self.bins_.table()


class Scorecard(ClassifierMixin, _Tabular):
    """A whole card. Settings are those of the `card` model and of `points`; `bins` is a dictionary."""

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

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), classifier_tags=ClassifierTags(multi_class=False))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings = self._settings(step.Card, class_weight="balanced" if self.balanced else "none")
        scale = Scale(**self._settings(Points).model_dump(include={"base", "odds", "double", "higher_is"}))
        sample = self._sample(X, y, sample_weight, settings, scale=scale)
        self.card_ = fit_card(sample, fit_bins(sample, settings.bins), settings)
        return self

    def points(self, X: Any) -> pd.Series:
        check_is_fitted(self, "card_")
        points = self.card_.points(self._typed(X, self.card_.columns))
        return pd.Series(points, X.index if isinstance(X, pd.DataFrame) else None, name="score", copy=False)

    def points_lost(self, X: Any) -> pd.DataFrame:
        """Each column's points against its safest bin. A row's largest are its reasons."""
        check_is_fitted(self, "card_")
        lost = self.card_.contributions(self._typed(X, self.card_.columns)).astype(np.int64)
        return pd.DataFrame(lost, X.index if isinstance(X, pd.DataFrame) else None, self.card_.columns)

    def predict_proba(self, X: Any) -> np.ndarray:
        points = self.points(X).to_numpy()
        bad = self.card_.scale.probability(points)
        return np.column_stack([bad if label == self.bad_ else 1 - bad for label in self.classes_])

    def predict(self, X: Any) -> np.ndarray:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def table(self) -> pd.DataFrame:
        check_is_fitted(self, "card_")
        return self.card_.table()

    def coefficients(self) -> pd.DataFrame:
        check_is_fitted(self, "card_")
        return self.card_.coefficients()
