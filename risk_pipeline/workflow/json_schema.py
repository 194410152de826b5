"""The workflow file's JSON schema, with the short forms that the loader accepts."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from risk_pipeline.workflow.registry import kinds, recipes
from risk_pipeline.workflow.schema import Workflow, workflow_class
from risk_pipeline.workflow.step import ModelSettings, SelectionSettings, StepSettings
from risk_pipeline.workflow.values import Section

Schema = dict[str, Any]
MAY_BE_TEXT = ("Source", "Time", "Label", "ExistingScore")


def json_schema() -> Schema:
    selections, models = kinds(SelectionSettings), kinds(ModelSettings)
    steps: list[type[StepSettings]] = [*selections.values(), *models.values()]
    extended = [each for each in map(workflow_class, recipes()) if each is not Workflow]
    sections: list[type[Section]] = [Workflow, *extended, *steps]
    references, found = models_json_schema([(each, "validation") for each in sections])
    definitions = found["$defs"]
    for step in steps:
        definitions[references[step, "validation"]["$ref"].rpartition("/")[2]]["properties"]["kind"] = {
            "const": step.kind
        }
    for name in MAY_BE_TEXT:
        definitions[name] = {"anyOf": [{"type": "string"}, definitions[name]]}

    def by_name(offered: dict[str, Any]) -> Schema:
        settings = {kind: references[step, "validation"] for kind, step in offered.items()}
        switch = {"type": ["null", "boolean"]}
        return {
            "type": "object",
            "properties": {kind: {"anyOf": [each, switch]} for kind, each in settings.items()},
            "additionalProperties": {"anyOf": [*settings.values(), switch]},
        }

    schema = definitions.pop("Workflow")
    for each in extended:
        schema["properties"] |= definitions.pop(references[each, "validation"]["$ref"].rpartition("/")[2])["properties"]
    schema["required"].remove("model")  # the recipe names it
    forms: dict[str, Schema] = {
        "selection": {"type": "array", "items": {"anyOf": [{"enum": list(selections)}, by_name(selections)]}},
        "models": {"anyOf": [by_name(models), {"type": "array", "items": {"enum": list(models)}}]},
    }
    for key, form in forms.items():
        schema["properties"][key] = {"description": schema["properties"][key]["description"], **form}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "$defs": definitions}


def schema_text() -> str:
    return json.dumps(json_schema(), indent=1, ensure_ascii=False) + "\n"
