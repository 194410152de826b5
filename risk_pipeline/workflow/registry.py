"""Finding recipes and kinds of step. They are found by their files or entry points, so no general code names one."""

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from risk_pipeline.core import plugins
from risk_pipeline.errors import UserError
from risk_pipeline.workflow.step import StepSettings

PACKAGE = Path(__file__).parents[1]
RECIPES = PACKAGE / "recipes"
Settings = TypeVar("Settings", bound=StepSettings)
Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def recipes() -> list[str]:
    return sorted(path.parent.name for path in RECIPES.glob("*/defaults.yaml"))


@functools.cache
def of_recipe(recipe: str, module: str, name: str) -> Any:
    """What a module in the recipe's folder has under this name, or None."""
    if not (RECIPES / recipe / f"{module}.py").exists():
        return None
    return getattr(importlib.import_module(f"risk_pipeline.recipes.{recipe}.{module}"), name, None)


def overridable(module: str) -> Callable[[Function], Function]:
    """Lets a recipe replace a function with one of the same name, in this module of its folder.

    The function's first argument tells the recipe, as a workflow or a snapshot does.
    """

    def decorate(default: Function) -> Function:
        @functools.wraps(default)
        def call(first: Any, *arguments: Any) -> Any:
            return (of_recipe(first.recipe, module, default.__name__) or default)(first, *arguments)

        return cast(Function, call)

    return decorate


class Kinds(Mapping[str, type[Settings]]):
    """Settings classes by the names that workflow files use: this package's own, and then those of plug-ins."""

    def __init__(self, base: type[Settings]) -> None:
        self.base, self.own = base, _own_kinds(base)

    def __getitem__(self, name: str) -> type[Settings]:
        if name in self.own:
            return self.own[name]
        found = plugins.load(self.base.entry_points, name)
        if not (isinstance(found, type) and issubclass(found, self.base) and getattr(found, "kind", None) == name):
            raise UserError(
                f"The entry point '{name}' must name a subclass of {self.base.__name__} that has `kind = \"{name}\"`."
            )
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.own | plugins.offered(self.base.entry_points))

    def __len__(self) -> int:
        return len([*iter(self)])


@functools.cache
def kinds(base: type[Settings]) -> Any:
    """The kinds of selection step, or of model."""
    return Kinds(base)


def _own_kinds(base: type[Settings]) -> dict[str, type[Settings]]:
    found = {}
    for path in PACKAGE.rglob("*_settings.py"):
        module = importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, base) and "kind" in vars(value):
                found[value.kind] = value
    return dict(sorted(found.items()))
