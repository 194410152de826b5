import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue
from pydantic.json_schema import SkipJsonSchema

from risk_pipeline.workflow.step import ModelSettings

NAME = r"^\w+(\.\w+)*[.:]\w+$"
LIBRARIES = ("sklearn", "lightgbm", "catboost", "xgboost")  # too large to take a digest of, and never edited


class Sklearn(ModelSettings):
    """A classifier with scikit-learn's interface, calibrated on held-out training rows."""

    kind = "sklearn"
    estimator: str = Field(pattern=NAME)
    """The class, or a function that returns the classifier, as `module.Name`. The module is an installed one or a
    file in the project's folder."""
    settings: dict[str, JsonValue] = {}
    """Its arguments. A value written as `{estimator: ..., settings: ...}` is built in the same way."""
    inputs: Literal["auto", "table", "numbers", "standardized"] = "auto"
    """What it is given. `table` is a data frame, with text as pandas categories. `numbers` keeps missing values, and
    replaces a category by its bad rate. `standardized` has no missing values, and a flag for each common category.
    `auto` gives a table to CatBoost and to a pipeline that picks columns, and numbers to what accepts missing values.
    """
    project_code: SkipJsonSchema[dict[str, str]] = {}  # filled in on loading: the text of the project's files in use
    installed: SkipJsonSchema[list[str | None]] = []  # and digests of the installed modules

    def with_code(self, project: Path) -> Self:
        from risk_pipeline.workflow.user_code import installed_digest, sources

        modules = [module_and_name(name)[0] for name in _named(self.description)]
        code = {path: text for module in modules for path, text in sources(project, module).items()}
        others = [name for name in modules if name.partition(".")[0] not in LIBRARIES and not sources(project, name)]
        return self.model_copy(update={"project_code": code, "installed": list(map(installed_digest, others))})

    @property
    def description(self) -> dict[str, Any]:
        return {"estimator": self.estimator, "settings": self.settings}


def module_and_name(estimator: str) -> tuple[str, str]:
    module, _, name = estimator.replace(":", ".").rpartition(".")
    return module, name


def describes_estimator(value: Any) -> bool:
    has_keys = isinstance(value, dict) and set(value) <= {"estimator", "settings"}
    return has_keys and isinstance(name := value.get("estimator"), str) and bool(re.match(NAME, name))


def _named(value: Any) -> Iterator[str]:
    if describes_estimator(value):
        yield value["estimator"]
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _named(part)
