"""What each feature means to an officer, in English and in Chinese."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.recipes.supply_chain.workflow_keys import LOG_PRICE, RecipeWorkflow, roles

Language = Literal["en", "zh"]
Words = tuple[str, str]

SUBJECTS: dict[str, Words] = {
    "declarant": ("Declarant", "申报单位"),
    "owner": ("Owner", "货主"),
    "operator": ("Operator", "经营单位"),
    "overseas": ("Overseas firm", "境外企业"),
    "commodity": ("Commodity", "商品"),
    "trade": ("Trade", "贸易"),
    "route": ("Route", "路线"),
    "owner_overseas": ("Owner with this overseas firm", "货主与该境外企业"),
    "owner_declarant": ("Owner with this declarant", "货主与该申报单位"),
    "owner_commodity": ("Owner with these goods", "货主与该商品"),
}
TOPICS: dict[str, Words] = {  # in the order in which they are shown
    "price": ("price against the commodity's norm", "价格与该商品常规水平之比"),
    "unit_price": ("unit price", "单价"),
    "amount": ("declared value", "申报货值"),
    "code": ("risk of this code", "该编码的风险"),
    "bad_rate": ("estimated seizure rate", "估计查获率"),
    "bad": ("seizures", "查获次数"),
    "known": ("inspections", "查验次数"),
    "since_bad": ("days since the last seizure", "距上次查获天数"),
    "since_good": ("days since the last clean inspection", "距上次查验正常天数"),
    "penalties": ("penalties", "处罚次数"),
    "fines": ("total fines", "罚款总额"),
    "since_penalty": ("days since the last penalty", "距上次处罚天数"),
    "rating": ("rating", "信用等级"),
    "kind": ("kind of firm", "企业类型"),
    "years_registered": ("years registered", "注册年限"),
    "names": ("changes of name", "更名次数"),
    "count": ("earlier declarations", "此前报关单数"),
    "seen": ("how often seen before", "此前出现次数"),
    "sum": ("total value", "总货值"),
    "mean": ("average value", "平均货值"),
    "deviation": ("spread of values", "货值波动"),
    "ratio": ("value against the usual", "货值与平时之比"),
    "recent_mean": ("recent values against the usual", "近期货值与平时之比"),
    "recent_max": ("highest recent value against the usual", "近期最高货值与平时之比"),
    "since": ("days since the previous declaration", "距上次申报天数"),
    "owners": ("owners served", "服务货主数"),
    "suppliers": ("overseas suppliers", "境外供应商数"),
    "places": ("places of declaration", "申报地点数"),
    "goods": ("kinds of goods", "商品种类数"),
}


@dataclass(frozen=True)
class Indicator:
    entity: str
    topic: str
    days: float | None = None  # its window

    def subject(self, language: Language) -> str:
        own = self.entity.replace("_", " ").capitalize()
        return SUBJECTS.get(self.entity, (own, own))[language == "zh"]

    def name(self, language: Language) -> str:
        return TOPICS[self.topic][language == "zh"]

    def reason(self, language: Language) -> str:
        """Without the window, so that one matter is one reason."""
        return f"{self.subject(language)}{'：' if language == 'zh' else ': '}{self.name(language)}"

    def value(self, feature: float) -> float:
        """The feature as it is named. The engine counts the row itself, and a firm's first name."""
        if self.topic in ("count", "seen", "names"):
            return max(feature - 1, 0)
        return math.exp(feature) if self.topic == "price" else feature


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
        if (name := topic(feature)) in TOPICS:
            days = feature.window.total_seconds() / 86400 if feature.window else None
            yield feature.name, Indicator("trade" if name == "price" else feature.entity.name, name, days)
