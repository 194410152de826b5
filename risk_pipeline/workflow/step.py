"""The base classes of step settings."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer

from risk_pipeline.core import plugins
from risk_pipeline.workflow.values import Section


class StepSettings(Section):
    """A subclass's docstring describes its asset. `kind` is its name in workflow files."""

    kind: ClassVar[str]
    entry_points: ClassVar[str]  # the group under which other packages offer such steps

    @property
    def code(self) -> ModuleType:
        """The module that runs the step: `NAME.py` for settings in `NAME_settings.py`, or else the settings' own.

        Ours stand apart so that checking a workflow file imports nothing heavy.
        """
        return importlib.import_module(type(self).__module__.removesuffix("_settings"))

    def with_code(self, project: Path) -> Self:
        """The settings with any code of the user's that they name, as it is now."""
        return self

    @model_serializer(mode="wrap")
    def _with_kind(self, fields: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A plug-in's settings carry a digest of its code, so that an edit to either makes the step stale."""
        if (module := type(self).__module__).startswith("risk_pipeline."):
            return {"kind": self.kind, **fields(self)}
        from risk_pipeline.workflow.user_code import installed_digest

        return {"kind": self.kind, "installed": installed_digest(module.removesuffix("_settings")), **fields(self)}


class SelectionSettings(StepSettings):
    """Run by `select(sample, settings)` of its `code`."""

    entry_points = plugins.SELECTION

    @property
    def sees_scoring_rows(self) -> bool:
        """Whether the step is given `sample.scoring_X`. The report then says so."""
        return False


class ModelSettings(StepSettings):
    """Run by `fit(sample, settings, earlier)` of its `code`."""

    entry_points = plugins.MODELS
    columns_from: str | None = None
    """The selection step whose columns and rows the model takes; by default the last."""
    history: bool = True
    """Whether the model sees history features."""

    def for_scoring(self) -> Self:
        """The settings to use when the model scores, and is not just there to compare with."""
        return self

    def parts(self) -> dict[str, str]:
        """Names and descriptions of assets that the module's `fit_part` makes, in order, before the model."""
        return {}

    def studies(self) -> dict[str, str]:
        """Like `parts`, but slow and made after the model, only when a user asks."""
        return {}

    def sees_test_rows(self, study: str) -> bool:
        """Whether the study finds the test rows in `earlier["test"]`. No study changes the model."""
        return False

    def builds_on(self) -> list[str]:
        """Other models of the workflow, whose `Fitted` results it finds in `earlier`."""
        return []
