"""The base classes of step settings."""

import importlib
from types import ModuleType
from typing import Any, ClassVar

from pydantic import SerializerFunctionWrapHandler, model_serializer

from risk_pipeline.workflow.values import Section


class StepSettings(Section):
    """A subclass's docstring describes its asset. `kind` is its name in workflow files."""

    kind: ClassVar[str]

    @property
    def code(self) -> ModuleType:
        """The module that runs the step: `NAME.py`, for settings in `NAME_settings.py`. The two stand apart so that
        checking a workflow file imports nothing heavy."""
        return importlib.import_module(type(self).__module__.removesuffix("_settings"))

    @model_serializer(mode="wrap")
    def _with_kind(self, fields: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"kind": self.kind, **fields(self)}


class SelectionSettings(StepSettings):
    """Run by `select(sample, settings)` of its `code`."""

    @property
    def sees_scoring_rows(self) -> bool:
        """Whether the step is given `sample.scoring_X`. The report then says so."""
        return False


class ModelSettings(StepSettings):
    """Run by `fit(sample, settings, earlier)` of its `code`."""

    columns_from: str | None = None
    """The selection step whose columns and rows the model takes; by default the last."""
    history: bool = True
    """Whether the model sees history features."""

    def parts(self) -> dict[str, str]:
        """Names and descriptions of assets that the module's `fit_part` makes, in order, before the model."""
        return {}

    def studies(self) -> dict[str, str]:
        """Like `parts`, but slow and made after the model, only when a user asks."""
        return {}

    def builds_on(self) -> list[str]:
        """Other models of the workflow, whose `Fitted` results it finds in `earlier`."""
        return []
