"""What each feature means to an officer: which entity it is about, and which of the known topics."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.recipes.supply_chain.workflow_keys import LOG_PRICE, RecipeWorkflow, roles

Language = Literal["en", "zh"]


def read_words(path: Path) -> dict[str, Any]:
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


SENTENCES = read_words(Path(__file__).with_name("sentences.yaml"))
SUBJECTS, TOPICS = SENTENCES["subjects"], SENTENCES["topics"]


@dataclass(frozen=True)
class Indicator:
    entity: str
    topic: str
    days: float | None = None  # its window

    def subject(self, language: str) -> str:
        own = self.entity.replace("_", " ").capitalize()
        return SUBJECTS.get(self.entity, (own, own))[language == "zh"]

    def name(self, language: str) -> str:
        return TOPICS[self.topic]["name"][language == "zh"]

    def title(self, language: str) -> str:
        """In English this is the reason code. It has no window, so that one matter is one reason."""
        text = SENTENCES["subject_of"][language == "zh"]
        return text.format(subject=self.subject(language), name=self.name(language))

    def value(self, feature: Any) -> Any:
        """The feature's numbers as they are named. The engine counts the row itself, and a firm's first name."""
        if self.topic in ("count", "seen", "names"):
            return np.maximum(feature - 1, 0)
        return np.exp(feature) if self.topic == "price" else feature


def indicators(workflow: RecipeWorkflow, plan: Plan) -> dict[str, Indicator]:
    """By column, in the order of `TOPICS`. Other columns go by their own names."""
    found = dict(_of_history(workflow, plan))
    found[workflow.entities["commodity"][0]] = Indicator("commodity", "code")
    for topic, column in (("unit_price", workflow.supply_chain.unit_price), ("amount", workflow.amount)):
        found |= {column: Indicator("trade", topic)} if column else {}
    for role in roles(workflow):
        facts = workflow.supply_chain.facts(role).items()
        found |= {column: Indicator(role, topic) for topic, column in facts if topic in TOPICS}
    return dict(sorted(found.items(), key=lambda each: list(TOPICS).index(each[1].topic)))


def _of_history(workflow: RecipeWorkflow, plan: Plan) -> Iterator[tuple[str, Indicator]]:
    firms = roles(workflow)
    counted = {
        firms.get("owner"): "owners",
        firms.get("overseas"): "suppliers",
        workflow.supply_chain.place: "places",
        workflow.entities["commodity"][0]: "goods",
    }

    def topic(feature: Feature) -> str | None:
        if feature.usual_in:
            return f"recent_{feature.statistic}" if feature.of == workflow.amount else None
        if feature.statistic == "count" and feature.of is None and len(feature.entity.key) > 1:
            return "seen"
        if feature.of is None or (feature.of == workflow.amount and feature.statistic != "count"):
            return feature.statistic
        if feature.statistic == "distinct" and isinstance(feature.of, str):
            return counted.get(feature.of)
        return "price" if (feature.of, feature.statistic) == (LOG_PRICE, "excess") else None

    for feature in plan.features:
        if (name := topic(feature)) and name in TOPICS:
            days = feature.window.total_seconds() / 86400 if feature.window else None
            yield feature.name, Indicator("trade" if name == "price" else feature.entity.name, name, days)
