"""The base classes of step settings, and the kinds that a file can name."""

import functools
import importlib
import pkgutil
from typing import Any, ClassVar, TypeVar

from pydantic import SerializerFunctionWrapHandler, model_serializer

from risk_pipeline.workflow import steps
from risk_pipeline.workflow.values import Section


class StepSettings(Section):
    """A subclass's docstring describes its asset. `kind` is its name in files, and its module's name."""

    kind: ClassVar[str]

    @model_serializer(mode="wrap")
    def _with_kind(self, fields: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"kind": self.kind, **fields(self)}


class SelectionSettings(StepSettings):
    """Run by `risk_pipeline.selection.KIND.select(sample, settings)`."""

    @property
    def sees_scoring_rows(self) -> bool:
        """Whether the step is given `sample.scoring_X`. The report then says so."""
        return False


class ModelSettings(StepSettings):
    """Run by `risk_pipeline.models.KIND.fit(sample, settings, earlier)`."""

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


Settings = TypeVar("Settings", bound=StepSettings)


@functools.cache
def kinds(base: type[Settings]) -> dict[str, type[Settings]]:
    found = {}
    for module in pkgutil.iter_modules(steps.__path__):
        for value in vars(importlib.import_module(f"{steps.__name__}.{module.name}")).values():
            if isinstance(value, type) and issubclass(value, base) and "kind" in vars(value):
                found[value.kind] = value
    return dict(sorted(found.items()))
