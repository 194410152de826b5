"""Each asset's code version: a signature of the package and of the settings that bear on the asset."""

import functools
from typing import Any

from risk_pipeline.core.code import code_digest
from risk_pipeline.dataset.row_months import SETTINGS as OF_ROWS
from risk_pipeline.pipeline.graph import graph
from risk_pipeline.pipeline.reading import OF_MANIFESTS
from risk_pipeline.store.folder import signature
from risk_pipeline.training.fitting import SHARED as OF_FITS
from risk_pipeline.workflow.schema import Workflow

# The keys that an asset is the first to read. A selection step, a model or a study names its own in its node.
READ_BY = {
    "sources": (*OF_MANIFESTS, "retention"),
    "rows": OF_ROWS,
    "features": ("ignore", "protected", "amount", "weight"),
    "split": ("split", "points", *OF_FITS),
    "evaluation": ("model", "evaluation", "promotion", "master_scale"),
    "master_scale": ("master_scale",),
    "model_document": ("document",),
    "scores": ("reasons", "client_mean"),
    "back_test": ("decisions",),
    "monitoring": ("monitoring",),
    "review_queue": ("evaluation.daily_reviews",),
    "published": ("publish",),
}


def code_versions(workflow: Workflow) -> dict[str, str]:
    """An edit reaches the assets that follow too. It stops at what the version in use makes, which is whole."""
    settings, nodes = workflow.settings(), {node.name: node for node in graph(workflow)}
    of_recipe = [key for key in settings if key not in Workflow.model_fields]

    def value(key: str) -> Any:
        section, _, name = key.partition(".")
        return settings[section][name] if name else settings[section]

    @functools.cache
    def version(name: str) -> str:
        node = nodes[name]
        is_recipes_own = name not in READ_BY and not node.settings
        keys = [*READ_BY.get(name, ()), *node.settings, *of_recipe * is_recipes_own]
        before = [] if name in ("scores", "card") else list(map(version, node.after))
        return signature(code_digest(), list(map(value, keys)), before)

    return {name: version(name) for name in nodes}
