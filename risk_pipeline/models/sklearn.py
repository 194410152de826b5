"""Any classifier with scikit-learn's interface, as a model with reasons that is saved without pickle."""

import importlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import is_category
from risk_pipeline.errors import UserError
from risk_pipeline.models.shared import estimator_files, what_if
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.tree_inputs import TreeInputs
from risk_pipeline.models.sklearn_settings import Sklearn, describes_estimator, module_and_name
from risk_pipeline.workflow import user_code

# Without these, they print a line for every tree, and CatBoost leaves a folder behind.
QUIET: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "catboost": {"verbose": False, "allow_writing_files": False},
}
ROWS_TRIED_ALONE = 5


@dataclass(frozen=True)
class Estimator(Model, tag="estimator"):
    columns: list[str]
    name: str
    saved: bytes  # a skops file
    project_code: dict[str, str]
    inputs: Design | TreeInputs | None  # None passes the table itself
    reference: dict[str, float] = field(default_factory=dict)
    factors: dict[str, float] = field(default_factory=dict)
    reference_probability: float | None = None  # as it was trained, to notice a library that now answers otherwise

    unit = "log-odds, against a typical good row"

    @cached_property
    def _estimator(self) -> Any:
        with _blaming(self.name, "cannot be loaded"):
            _imported(module_and_name(self.name)[0], self.project_code)
            for path in self.project_code:
                _imported(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."), self.project_code)
            return estimator_files.loads(self.saved)

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        if not len(X):
            return np.empty(0)
        if self.reference_probability is not None and "_checked" not in vars(self):
            if not np.isclose(self._reference_now(X), self.reference_probability, rtol=1e-5):
                raise UserError(
                    f"{self.name} no longer scores as it did when this version was trained. Install the release of "
                    "its library that trained it, or train a new version with `risk-pipeline run`."
                )
            vars(self)["_checked"] = True
        return self._predicted(X)

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        return what_if.contributions(self.probability, X, self.reference, self.factors)

    def importances(self) -> dict[str, float]:
        return self.factors

    def _reference_now(self, like: pd.DataFrame) -> float:
        return float(self._predicted(what_if.repeated(self.reference, like.iloc[:1]))[0])

    def _predicted(self, X: pd.DataFrame) -> np.ndarray:
        estimator = self._estimator
        with _blaming(self.name, "cannot score these rows"):
            values = _given(X[self.columns], self.inputs, estimator)
            has_probability = hasattr(estimator, "predict_proba")
            said = (
                estimator.predict_proba(values)[:, 1] if has_probability else expit(estimator.decision_function(values))
            )
            if not ((said >= 0) & (said <= 1)).all():
                raise ValueError("some of its probabilities are missing, or not between 0 and 1")
        # Matrix products round their last digits differently in batches of different sizes.
        return np.asarray(said, np.float32).astype(np.float64)


def fit(sample: Sample, settings: Sklearn, earlier: Mapping[str, Any] | None = None) -> Fitted:
    model = train(sample, settings)
    some = sample.X.iloc[:: max(len(sample) // 200, 1)]
    alone = [model.probability(some.iloc[[row]])[0] for row in range(min(ROWS_TRIED_ALONE, len(some)))]
    if not np.allclose(alone, model.probability(some)[: len(alone)], rtol=1e-3, atol=1e-6):
        raise UserError(
            f"{settings.estimator} gives a row another probability alone than among other rows. "
            "Make it learn in `fit` all that it needs, and use no randomness when it predicts."
        )
    model = replace(model, factors=what_if.factors(model.probability, sample))
    model = replace(model, reference_probability=model._reference_now(sample.X))
    blocks: list[ReportBlock] = []
    if np.ptp(sample.weight) and not _weight_argument(model._estimator):
        blocks.append(Note(f"{settings.estimator} takes no sample weights. Only its calibration uses them.", True))
    figures = {"estimator": settings.estimator, "inputs": _inputs_for(model._estimator, settings)}
    return Fitted(model, None, blocks, figures, summary=settings.estimator)


def train(sample: Sample, settings: Sklearn) -> Estimator:
    with _blaming(settings.estimator, "cannot be built"):
        estimator = _built(settings.description, settings.project_code)
        if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
            raise TypeError("it is no classifier, as it has neither predict_proba nor decision_function")
        unseeded = (
            key for key, seed in estimator.get_params().items() if key.endswith("random_state") and seed is None
        )
        estimator.set_params(**dict.fromkeys(unseeded, sample.seed))
        form = _inputs_for(estimator, settings)
    inputs = None if form == "table" else TreeInputs.fit(sample, sample.y) if form == "numbers" else Design.fit(sample)
    arguments: dict[str, Any] = {}
    if np.ptp(sample.weight) and (key := _weight_argument(estimator)):
        arguments[key] = sample.weight / sample.weight.mean()
    if _is_catboost(estimator) and not inputs:
        arguments["cat_features"] = [name for name, column in sample.X.items() if is_category(column)]
    with _blaming(settings.estimator, f"cannot learn from these rows (`inputs: {form}`)"):
        estimator.fit(_given(sample.X, inputs, estimator), sample.y, **arguments)
    if _is_catboost(estimator):  # these differ between equal fits
        for key in ("model_guid", "train_finish_time", "training"):
            estimator.get_metadata()[key] = "{}"
    with _blaming(settings.estimator, "cannot be saved"):
        saved = estimator_files.dumps(estimator)
    reference = what_if.reference_row(sample)
    return Estimator(sample.columns, settings.estimator, saved, settings.project_code, inputs, reference)


def _imported(module: str, project_code: dict[str, str]) -> Any:
    path = module.replace(".", "/")
    is_own = f"{path}.py" in project_code or f"{path}/__init__.py" in project_code
    return user_code.imported(module, project_code) if is_own else importlib.import_module(module)


def _built(value: Any, project_code: dict[str, str]) -> Any:
    if describes_estimator(value):
        module, name = module_and_name(value["estimator"])
        arguments = {key: _built(each, project_code) for key, each in (value.get("settings") or {}).items()}
        return getattr(_imported(module, project_code), name)(**QUIET.get(module, {}) | arguments)
    if isinstance(value, list):  # scikit-learn wants the named steps of a pipeline as tuples
        parts = [_built(each, project_code) for each in value]
        return tuple(parts) if value and isinstance(value[0], str) and any(map(describes_estimator, value)) else parts
    return value


def _is_catboost(estimator: Any) -> bool:
    return hasattr(estimator, "get_cat_feature_indices")


def _inputs_for(estimator: Any, settings: Sklearn) -> str:
    from sklearn.utils import get_tags

    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    if settings.inputs != "auto":
        return settings.inputs
    if _is_catboost(estimator) or hasattr(first, "transformers"):
        return "table"
    takes_missing = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.allow_nan
    return "numbers" if takes_missing else "standardized"


def _given(X: pd.DataFrame, inputs: Design | TreeInputs | None, estimator: Any) -> pd.DataFrame | np.ndarray:
    if inputs:
        return np.ascontiguousarray(inputs.apply(X), np.float64)
    if _is_catboost(estimator):  # it refuses a missing category
        return pd.DataFrame({name: each.array.codes if is_category(each) else each.array for name, each in X.items()})
    return X.reset_index(drop=True)


def _weight_argument(estimator: Any) -> str | None:
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return (key := _weight_argument(last)) and f"{name}__{key}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


@contextmanager
def _blaming(estimator: str, failure: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM makes names up
            yield
    except UserError:
        raise
    except ModuleNotFoundError as error:
        raise UserError(f"{estimator} needs the module '{error.name}'. Install it, or put it in the project.") from None
    except Exception as error:  # noqa: BLE001  Another package's code can raise anything.
        raise UserError(f"{estimator} {failure}. {type(error).__name__}: {error}") from None
