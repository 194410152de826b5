"""Kinds of model and selection step that other installed packages offer through entry points."""

import functools
from typing import Any

from risk_pipeline.errors import UserError

MODELS, SELECTION = "risk_pipeline.models", "risk_pipeline.selection"


@functools.cache
def offered(group: str) -> dict[str, Any]:
    """The group's entry points by name. Finding them reads every installed package's record, so ask only at need."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=group)}


def load(group: str, name: str) -> Any:
    """The settings class that an entry point names."""
    point = offered(group)[name]
    try:
        return point.load()
    except Exception as error:  # noqa: BLE001  Another package's code can raise anything.
        raise UserError(
            f"The kind '{name}' cannot be loaded from {point.value}: {error!r}. Mend its package."
        ) from None
