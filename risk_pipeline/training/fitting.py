"""Running a workflow's fit steps on some training rows: for an asset, a validation fold or a refit."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core import stored
from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Fitted, Part, Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import Types
from risk_pipeline.dataset.feature_months import FEATURES
from risk_pipeline.dataset.row_months import ROWS
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.evaluation.cutoff import choose_cutoff
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.models.shared.tuning import with_held_out
from risk_pipeline.scoring.bundle import Bundle, default_bands
from risk_pipeline.scoring.reasons import usual_values
from risk_pipeline.store.folder import signature
from risk_pipeline.training.anchoring import anchored, grade_bands
from risk_pipeline.training.reject_inference import infers, with_inferred
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import Typing, as_sample, read_features
from risk_pipeline.training.split import split
from risk_pipeline.workflow.step import ModelSettings

Outcome = TypeVar("Outcome", Selection, Part, Fitted)
SHARED = ("label", "protected", "weight", "weight_counts_rows", "amount", "special_values", "stages", "encode", "seed")
SCORING_ROWS = 200_000


class Fitting:
    """A step runs when it is first asked for. With `keep`, outcomes are saved until their inputs change."""

    def __init__(self, snapshot: Snapshot, rows: RowSet, keep: bool = False) -> None:
        self.snapshot, self.workflow, self.rows, self.keep = snapshot, snapshot.workflow, rows, keep
        self._outcomes: dict[str, Any] = {}

    @cached_property
    def _prepared(self) -> tuple[Sample, Typing]:
        return as_sample(
            self.snapshot, self.rows, searched=self.searched().kept if self.workflow.history.search else ()
        )

    @property
    def sample(self) -> Sample:
        return self._prepared[0]

    @property
    def typing(self) -> Typing:
        return self._prepared[1]

    def release(self) -> None:
        """Make room for another fit. The rows are read again when a step next asks for them."""
        vars(self).pop("_prepared", None)
        self._outcomes = {name: each for name, each in self._outcomes.items() if not name.startswith("after.")}
        pa.default_memory_pool().release_unused()

    def on_known_outcomes(self) -> "Fitting":
        """The first fit of reject inference: the same rows and columns, with nothing inferred or anchored."""
        for steps in (self._steps("leaks"), self._steps_of(self.workflow.model)):
            self._after(steps)
        first = copy(self)
        first.keep, first.workflow = False, self.workflow.model_copy(update={"rejects": None, "master_scale": None})
        first._outcomes = {name: each for name, each in self._outcomes.items() if name.startswith("selection.")}
        return first

    def searched(self) -> Selection:
        """The features that `history.search` adds to the layout's own."""
        from risk_pipeline.training.feature_search import search  # it imports XGBoost, which a night does not need

        return self._outcome("search", self._signature, lambda: search(self.snapshot, self.rows))

    def selection(self, name: str) -> Selection:
        settings = self.workflow.selection[name]

        def select() -> Selection:
            earlier = self._steps(name)[:-1]
            sample, _ = self._after(earlier)
            if settings.sees_scoring_rows:
                sample = replace(sample, scoring_X=self._scoring_rows(earlier)[sample.columns])
            return settings.code.select(sample, settings)

        return self._outcome(f"selection.{name}", self._selection_signature(name), select)

    def part(self, model: str, name: str) -> Part:
        settings = self._settings(model)

        test = split(self.snapshot).test if name in settings.studies() and settings.sees_test_rows(name) else None

        def fit_part() -> Part:
            parts = list(settings.parts())
            earlier = self._earlier(model, parts[: parts.index(name)] if name in parts else parts)
            if name not in parts:
                earlier["model"] = self.fitted(model)
            if test:
                rows = as_sample(self.snapshot, test, self.typing)[0]
                earlier["test"] = replace(rows, X=self.bundle(model).transformed(rows.X))
            return settings.code.fit_part(name, self._input(model)[0], settings, earlier)

        inputs = signature(self._model_signature(model), test and test.signature(self.snapshot))
        return self._outcome(f"part.{model}.{name}", inputs, fit_part)

    def fitted(self, model: str) -> Fitted:
        settings = self._settings(model)

        def fit() -> Fitted:
            sample = self._input(model)[0]
            fitted = settings.code.fit(sample, settings, self._earlier(model, list(settings.parts())))
            return with_held_out(fitted, sample, settings)

        return self._outcome(f"model.{model}", self._model_signature(model), fit)

    def study(self, name: str, inputs: Any, run: Callable[[], Part]) -> Part:
        """Work that refits the scoring model, kept until the model's inputs or these further ones change."""
        return self._outcome(name, signature(self._model_signature(self.workflow.model), inputs), run)

    def held_out(self, model: str, rival: str | None = None) -> np.ndarray:
        """For every training row, the uncalibrated probability from a fit that did not see it, or NaN."""
        return self._held_out(model, rival)[: len(self.sample)]

    def _held_out(self, model: str, rival: str | None = None) -> np.ndarray:
        """Declined applicants with inferred outcomes follow the training rows."""
        fitted = self.fitted(model)
        probability = np.full(max(len(self.sample), self._input(model)[1].max() + 1), np.nan)
        if (held_out := fitted.rivals_held_out.get(rival) if rival else fitted.held_out) is not None:
            probability[self._input(model)[1]] = held_out
        return probability

    def bundle(self, name: str, rival: str | None = None) -> Bundle:
        """The model, or one of its rivals as it is, with all that a score needs."""
        sample, fitted = self.sample, self.fitted(name)
        model = fitted.rivals[rival] if rival else fitted.model
        transforms = [t for step in self._steps_of(name) if (t := self.selection(step).transform)]
        read = {*model.columns, *(column for transform in transforms for column in transform.columns)}
        levels = {column: each for column, each in self.typing.types.levels.items() if column in read}
        origins = {column: sample.origins[column] for column in levels}
        bundle = Bundle(Types(levels), origins, self.typing.encodings, transforms, model, None, sample.scale, 0.5, {})
        if not rival:
            bundle = replace(bundle, usual=usual_values(sample, model.columns))
        known, probability = sample, self.held_out(name, rival)
        is_card = model.points(bundle.transformed(sample.X.iloc[:1])) is not None
        if infers(self.workflow) and not rival and fitted.held_out is not None:  # probabilities are for all who apply
            sample, probability = self._input(name)[0], fitted.held_out
        rows = np.flatnonzero(~np.isnan(probability))
        if 0 < sample.y[rows].sum() < len(rows):
            probability, calibration = probability[rows], None
            if not (rival or model.calibrated or is_card):
                calibration = Calibration.fit(probability, sample.y[rows], sample.weight[rows])
                probability = calibration.apply(probability)
            bundle = replace(bundle, calibration=calibration)
        else:  # with no held-out probabilities, the cut-off and bands come from the model's own training rows
            sample = known
            rows = np.arange(0, len(sample), 1 + len(sample) // SCORING_ROWS)
            probability = model.probability(bundle.transformed(sample.X.iloc[rows].reset_index(drop=True)))
        bundle, probability = anchored(bundle, probability, known, self.workflow)
        bands = grade_bands(self.workflow, sample.scale, is_card) or self.workflow.points.bands
        assert sample.context is not None
        amount = (
            sample.context[self.workflow.amount].to_numpy(float, na_value=np.nan)[rows]
            if self.workflow.amount
            else None
        )
        return replace(
            bundle,
            cutoff=choose_cutoff(sample.y[rows], probability, sample.weight[rows], amount, self.workflow.evaluation),
            bands=bands or default_bands(probability, sample.weight[rows], sample.scale),
        )

    def _settings(self, model: str) -> ModelSettings:
        models, scoring = self.workflow.models, self.workflow.model
        return models[model].for_scoring() if model in (scoring, *models[scoring].builds_on()) else models[model]

    def _steps(self, last: str | None) -> list[str]:
        names = list(self.workflow.selection)
        return names[: names.index(last) + 1] if last else names

    def _steps_of(self, model: str) -> list[str]:
        return self._steps(self.workflow.models[model].columns_from)

    def _after(self, steps: list[str]) -> tuple[Sample, np.ndarray]:
        """The sample that these steps leave, and the positions of its rows among the training rows."""
        if not steps:
            return self.sample, np.arange(len(self.sample))

        def narrowed() -> tuple[Sample, np.ndarray]:
            (sample, positions), selection = self._after(steps[:-1]), self.selection(steps[-1])
            if selection.stop:
                raise CheckFailed("safe_to_go_on", selection.stop)
            if not selection.kept:
                raise UserError(f"selection: `{steps[-1]}` leaves no column. Loosen or remove it.")
            if selection.transform:
                fills = selection.transform.fills() | sample.fills
                sample = replace(sample, X=selection.transform.apply(sample.X), fills=fills)
            if selection.rows is not None:
                sample, positions = sample.take(selection.rows), positions[selection.rows]
            return sample.keep(selection.kept), positions

        key = f"after.{steps[-1]}"
        if key not in self._outcomes:
            self._outcomes[key] = narrowed()
        return self._outcomes[key]

    def _input(self, model: str) -> tuple[Sample, np.ndarray]:
        self._after(self._steps("leaks"))  # no model may go round this guard
        sample, positions = self._after(self._steps_of(model))
        if not self.workflow.models[model].history:
            sample = sample.keep(column for column in sample.columns if not sample.origins[column].is_history)
            if not sample.columns:
                raise UserError(f"models.{model}: no column is left without history. Write `{model}: false`.")
        if not infers(self.workflow):
            return sample, positions
        if (key := f"after.inference.{model}") not in self._outcomes:
            transforms = [t for step in self._steps_of(model) if (t := self.selection(step).transform)]
            self._outcomes[key] = with_inferred(self, sample, positions, transforms)
        return self._outcomes[key]

    def _earlier(self, model: str, parts: list[str]) -> dict[str, Any]:
        positions = self._input(model)[1]
        earlier: dict[str, Any] = {name: self.part(model, name) for name in parts}
        for other in self.workflow.models[model].builds_on():
            fitted = self.fitted(other)
            changes = [[s for s in self._steps_of(each) if self.selection(s).transform] for each in (model, other)]
            if changes[0] != changes[1]:
                raise UserError(f"models.{model}: '{other}' sees other filled values. Give both one `columns_from`.")
            earlier[other] = (
                fitted if fitted.held_out is None else replace(fitted, held_out=self._held_out(other)[positions])
            )
        return earlier

    def _scoring_rows(self, steps: list[str]) -> pd.DataFrame:
        """The latest rows that are not training rows, with no look at their labels."""
        snapshot = self.snapshot
        index = max(i for i, month in enumerate(snapshot.months) if ROWS.ensure(snapshot, month)["rows"])
        others = np.setdiff1d(
            np.arange(ROWS.ensure(snapshot, snapshot.months[index])["rows"]),
            self.rows.position[self.rows.month == index],
        )
        others = others[:: 1 + len(others) // SCORING_ROWS]
        if not others.size:
            raise UserError("selection: a step looks at scoring rows, but the latest rows all train. Remove the step.")
        chosen = RowSet(np.full(len(others), index), others, np.zeros(len(others)), np.ones(len(others)))
        X = self.typing.typed(to_frame(read_features(snapshot, chosen, self.typing.types.levels)))
        for step in steps:
            X = transform.apply(X) if (transform := self.selection(step).transform) else X
        return X

    @cached_property
    def _signature(self) -> str:
        scale = self.workflow.points.model_dump(exclude={"bands"})
        return signature(self.rows.signature(self.snapshot), self.workflow.settings(*SHARED), scale)

    def _selection_signature(self, last: str | None) -> str:
        steps = [self.workflow.selection[name] for name in self._steps(last)]
        later = (
            [FEATURES.signature(self.snapshot, m) for m in self.snapshot.months]
            if any(s.sees_scoring_rows for s in steps)
            else []
        )
        return signature(self._signature, [step.model_dump(mode="json") for step in steps], later)

    def _model_signature(self, model: str) -> str:
        settings = self._settings(model)
        others = [self._model_signature(other) for other in settings.builds_on()]
        if self.workflow.rejects:  # the scoring model infers the outcomes that every model learns from
            others += [self._selection_signature(None), signature(self.workflow.settings("rejects", "models", "model"))]
        return signature(self._selection_signature(settings.columns_from), settings.model_dump(mode="json"), others)

    def _outcome(self, name: str, inputs: str, make: Callable[[], Outcome]) -> Outcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._saved(name, inputs, make) if self.keep else make()
        return self._outcomes[name]

    def _saved(self, name: str, inputs: str, make: Callable[[], Outcome]) -> Outcome:
        folder = self.snapshot.store / "fit"
        path = folder / f"{name}.{inputs}.zip"
        with suppress(FileNotFoundError, zipfile.BadZipFile):
            return stored.loads(path.read_bytes())
        outcome = make()
        for old in folder.glob(f"{name}.*.zip"):
            old.unlink()
        self.snapshot.store.write(path, stored.dumps(outcome))
        return outcome


def training(snapshot: Snapshot) -> Fitting:
    """The fit on the split's training rows."""
    return snapshot.remember("training", lambda: Fitting(snapshot, split(snapshot).train, keep=True))
