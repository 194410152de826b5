"""How the notebook estimators take data frames, labels and settings."""

import re
from numbers import Number
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from risk_pipeline.core.label_words import senses
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.types import Types
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard.woe import FEWEST_ROWS
from risk_pipeline.workflow.mentions import mentions
from risk_pipeline.workflow.values import Section

# Labels that are a 0 and a 1 in words. scikit-learn's own checks count from one.
COUNTED = [("0", "1"), ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("否", "是"), ("one", "two")]
Parsed = TypeVar("Parsed", bound=Section)
Specials = list[float] | dict[str, list[float]] | None


class Tabular(BaseEstimator):
    """Takes data frames by column name, with text and missing values. `bad` is the label that means bad.

    By default that is the greater of two numbers, or the label whose words say so, such as "Default" or "fraud".
    """

    special_values: Specials
    bad: Any
    weight_counts_rows: bool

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
        if repeated := X.columns[X.columns.duplicated()].tolist():
            raise UserError(f"Two columns are named '{repeated[0]}'. Rename or drop one.")
        named = hasattr(self, "feature_names_in_") and all(isinstance(name, str) for name in X.columns)
        if fitting or not named:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
            return X.set_axis(list(names), axis=1)
        return X

    def _sample(self, X: Any, y: Any, sample_weight: Any, settings: Section, **fields: Any) -> Sample:
        frame = self._frame(X, fitting=True).pipe(_with_plain_numbers)
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, pd.Series) and y.hasnans:
            raise UserError(f"y has no label (NaN) in {y.isna().sum():,} rows. Leave those rows out.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        weight = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        self.classes_ = np.sort(pd.unique(y))
        if len(self.classes_) != 2:
            check_classification_targets(y)
            raise UserError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")
        first, second = self.classes_.tolist()
        self.bad_ = _bad_label(first, second) if self.bad is None else self.bad
        if self.bad_ not in (first, second):
            raise UserError(f"bad: no row has the label {self.bad!r}. Choose {first!r} or {second!r}.")
        specials = self.special_values or []
        specials = specials if isinstance(specials, dict) else dict.fromkeys(frame.columns, specials)
        for name, key in [*mentions(settings), *((name, "special_values") for name in specials)]:
            if name not in frame:
                raise UserError(f"{key}: there is no column '{name}'. {suggestion(name, frame.columns)}")
        self.types_ = Types.fit(frame)
        counts_rows = self.weight_counts_rows or (len(frame) < FEWEST_ROWS and not (weight % 1).any())  # a tally
        is_bad, origins = (y == self.bad_).astype(np.int8), dict.fromkeys(frame.columns, Origin())
        return Sample(
            self.types_.impose(frame),
            is_bad,
            weight,
            origins,
            special_values=specials,
            counts_rows=counts_rows,
            **fields,
        )

    def _typed(self, X: Any, columns: list[str]) -> pd.DataFrame:
        frame = self._frame(X, fitting=False).reset_index(drop=True)
        if absent := [name for name in columns if name not in frame]:
            raise UserError(
                f"X has no column '{absent[0]}', which training had. {suggestion(absent[0], map(str, frame))}"
            )
        # Bins read plain numbers as they are, which saves a pass over the rows.
        numbers = frame.select_dtypes([np.integer, np.floating])
        plain = {name: numbers[name] for name in columns if name in numbers and self.types_.levels[name] is None}
        typed = self.types_.impose(frame, [name for name in columns if name not in plain])
        return pd.DataFrame(plain | dict(typed.items()), frame.index, copy=False)

    def _settings(self, kind: type[Parsed], **given: Any) -> Parsed:
        own = {key: value for key, value in self.get_params().items() if key in kind.model_fields}
        return parsed(kind, own | given)


def parsed(kind: type[Parsed], given: dict[str, Any]) -> Parsed:
    """The settings, or a plain error that names the key."""
    try:
        return kind.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
        key = ".".join(str(step) for step in error["loc"] if not re.search(r"\[|^constrained-", str(step)))
        problem = "unknown key" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
        raise UserError(f"{key or 'settings'}: {problem.replace('Input should', 'it must')}.") from None


def _bad_label(first: Any, second: Any) -> Any:
    if not isinstance(first, str):
        return second
    words = {label: re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", label).lower().strip() for label in (first, second)}
    risk = {label: ("bad" in senses(each)) - ("good" in senses(each)) for label, each in words.items()}
    for good, bad in ((first, second), (second, first)):
        if risk[bad] > risk[good] or (words[good], words[bad]) in COUNTED:
            return bad
    raise UserError(f"Which label is bad? Give bad={first!r} or bad={second!r}.")


def _with_plain_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Database drivers give Decimal, and flags with missing values are objects. Both are numbers, not categories."""

    def holds_numbers(column: pd.Series) -> bool:
        if isinstance(column.dtype, pd.ArrowDtype):
            return pa.types.is_decimal(kind := column.dtype.pyarrow_dtype) or pa.types.is_boolean(kind)
        return column.dtype == object and all(isinstance(each, Number | np.bool_) for each in column.dropna())

    odd = [name for name, column in frame.items() if holds_numbers(column)]
    return frame.assign(**{name: frame[name].astype(object).to_numpy(np.float64, na_value=np.nan) for name in odd})
