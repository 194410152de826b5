"""Finding recipes and kinds of step. They are found by their files, so no general code names one."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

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


@functools.cache
def kinds(base: type[Settings]) -> dict[str, type[Settings]]:
    """The kinds of selection step, or of model, by the names that workflow files use."""
    found = {}
    for path in PACKAGE.rglob("*_settings.py"):
        module = importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, base) and "kind" in vars(value):
                found[value.kind] = value
    return dict(sorted(found.items()))
