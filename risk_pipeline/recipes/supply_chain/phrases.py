"""The indicators as sentences, for the wording that all reasons share."""

import re
from dataclasses import replace

from risk_pipeline.recipes.supply_chain.indicators import SENTENCES, SUBJECTS, TOPICS, Indicator
from risk_pipeline.recipes.supply_chain.workflow_keys import RecipeWorkflow, roles
from risk_pipeline.scorecard.bins import ColumnBins
from risk_pipeline.scoring.reason_wording import Phrase, Wording, language_file

ORIGIN = re.compile(r"(origin|原产[国地])$", re.IGNORECASE)


def names(workflow: RecipeWorkflow, columns: list[str], language: str) -> dict[str, str]:
    """What the columns and entities that the recipe knows are called, where the user does not name them."""
    at, chain, chinese = language == "zh", workflow.supply_chain, SENTENCES["chinese"]
    found = {entity: words[at].lower() for entity, words in SUBJECTS.items()}
    if language == "zh":  # in English, the columns' own names serve
        found = {name: chinese["columns"].get(name.lower().replace("_", " "), name) for name in columns} | found
        found |= {column: chinese["origin"] for column in columns if ORIGIN.search(column)}
        found |= dict.fromkeys(workflow.id if len(workflow.id) == 1 else (), chinese["id"]) | {
            chain.place: chinese["place"]
        }
        found |= {chain.unit_price: TOPICS["unit_price"]["name"][at], workflow.amount: TOPICS["amount"]["name"][at]}
    return found | {column: SUBJECTS[role][at].lower() for role, column in roles(workflow).items()}


def of_indicator(column: str, indicator: Indicator, workflow: RecipeWorkflow, wording: Wording) -> Phrase:
    at, topic = wording.language == "zh", TOPICS[indicator.topic]
    facts = {
        "firm": wording.name(indicator.entity),
        "scope": _scope(workflow.entities.get(indicator.entity, []), workflow, wording),
        "when": SENTENCES["when"][at].format(days=f"{indicator.days:g}") if indicator.days else SENTENCES["ever"][at],
        "value": "{value}",
    }
    texts = {key: words[at].format_map(facts) for key, words in topic.items() if key not in ("name", "unit")}
    says, missing = texts.pop("says"), texts.pop("missing", SENTENCES["missing"][at].format_map(facts))
    of_firm = texts.pop("of_firm", says)
    says = of_firm if indicator.entity in roles(workflow) else says
    unit = "code" if indicator.topic == "code" else topic.get("unit", "number")
    if unit == "days" and column in wording.usual:  # "has had no penalty; usually 30 days" would say nothing
        usually = language_file(wording.language)["usually"].format(reason="", usual="{usual}")
        says += SENTENCES["usually_never"][at] if wording.usual[column] is None else usually
    compares = unit not in ("days", "code") and indicator.topic != "price"
    return Phrase(indicator.title("en"), says, missing, texts, unit, compares, indicator.value)


def _scope(key: list[str], workflow: RecipeWorkflow, wording: Wording) -> str:
    """Whose declarations an entity's features count, as in "of these goods from this origin"."""
    words, parts = {name: each[wording.language == "zh"] for name, each in SENTENCES["scope"].items()}, list[str]()
    firms = {column: role for role, column in roles(workflow).items()}
    for column in key:
        if column in workflow.entities["commodity"]:
            part = "goods" if parts else "first_goods"
        else:
            part = "origin" if ORIGIN.search(column) else "first_firm" if column in firms and not parts else "other"
        parts.append(words[part].format(name=wording.name(firms.get(column, column))))
    return words["between"].join(parts)


def with_seizure_rates(phrase: Phrase, bins: ColumnBins, language: str) -> Phrase:
    """A code, such as an origin, says nothing by itself, so its sentence gives the seizure rate of its bin."""
    text, overall = SENTENCES["among"][language == "zh"], bins.bad.sum() / (bins.bad + bins.good).sum()
    exactly = dict(phrase.exactly)
    for group, bad, good in zip(bins.cuts.groups or [], bins.bad, bins.good, strict=False):
        if bad + good:
            said = text.format(said=phrase.says, rate=f"{bad / (bad + good):.0%}", overall=f"{overall:.0%}")
            exactly |= dict.fromkeys(group, said)
    return replace(phrase, exactly=exactly, compares=False)
