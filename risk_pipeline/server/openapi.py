"""The OpenAPI description of a row and of its answer, from the contract of the version that scores."""

from typing import Any, get_args

import pandas as pd

from risk_pipeline.inputs.contract import EMPTY, ColumnContract
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.names import ADDED
from risk_pipeline.scoring.route import Route
from risk_pipeline.server.scoring_api import LABELS, SCORE
from risk_pipeline.workflow.sections.label import Verdict

Schema = dict[str, Any]
PROBLEM = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
REFUSALS = {
    "400": "The body is not JSON.",
    "415": "The header Content-Type is not application/json.",
    "422": "A field is missing or does not fit the contract. `detail` names it.",
    "503": "Nothing was kept, since the server is overloaded or cannot use its journal. Send it again.",
}


def with_contract(description: Schema, route: Route) -> Schema:
    """FastAPI's description, with the bodies that only the contract knows."""
    main, required = route.snapshot.inputs[MAIN], route.required()
    row = _object(main, required[MAIN] | main.needs.keys(), leave_out={"row"} - {*main.key})
    for name, sides in route.champion.reader.tables.items():
        child = _object(sides[0], required.get(sides[0].role, set()) | sides[0].needs.keys() - {*sides[0].key})
        about = f"Rows of {sides[0].name} that belong to this one. They count beside those that the table has."
        row["properties"].setdefault(name, {"type": "array", "items": child, "description": about})
    fields = {name: _of_answer(column) for name, column in route.frames.example.items()}
    label = {name: row["properties"][name] for name in main.key} | {"verdict": {"enum": list(get_args(Verdict))}}
    further = {"at": {"type": "string", "description": "When it became known; by default now."}}
    further |= {"by": {"type": "string"}, "note": {"type": "string"}}
    description.setdefault("components", {}).setdefault("schemas", {}).update(
        Row=row,
        Score={"type": "object", "properties": fields, "required": list(fields)},
        Label={"type": "object", "properties": label | further, "required": list(label), "additionalProperties": False},
    )
    one, score, a_label = ({"$ref": f"#/components/schemas/{name}"} for name in ("Row", "Score", "Label"))
    bodies: dict[str, Schema] = {SCORE: one, LABELS: {"oneOf": [a_label, {"type": "array", "items": a_label}]}}
    for path, body in bodies.items():
        operation = description["paths"][path]["post"]
        operation["requestBody"] = {"required": True} | _content(body)
        operation["responses"] |= {code: {"description": text} | _content(PROBLEM) for code, text in REFUSALS.items()}
    description["paths"][SCORE]["post"]["responses"]["200"] = {"description": "The row's score."} | _content(score)
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return description | {"security": [{}, {"token": []}]}


def _content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _object(table: Input, required: set[str], leave_out: set[str] | None = None) -> Schema:
    columns = {name: rule for name, rule in table.contract.columns.items() if name not in {*ADDED, *(leave_out or ())}}
    properties = {name: _of_column(table, name, rule) for name, rule in columns.items()}
    return {"type": "object", "properties": properties, "required": [name for name in columns if name in required]}


def _of_column(table: Input, name: str, rule: ColumnContract) -> Schema:
    if rule.type == EMPTY or table.is_unused(name):
        return {"description": "No model reads it."}
    kinds = {"int64": "integer" if table.must_stay_whole(name) else "number", "float": "number", "double": "number"}
    kind, notes = kinds.get(rule.type, "string"), [f"In {rule.unit}." if rule.unit else ""]
    if rule.type.startswith("timestamp"):
        notes.append(f"A date or time in ISO 8601. Without an offset it is in {table.clock.zone}.")
    about = " ".join(filter(None, notes))
    return {"type": kind if name in table.needs else [kind, "null"]} | ({"description": about} if about else {})


def _of_answer(column: pd.Series) -> Schema:
    if isinstance(column.dtype, pd.CategoricalDtype) and str(column.name).endswith("decision"):
        return {"enum": column.cat.categories.tolist()}
    kind = {"i": "integer", "f": "number", "b": "boolean"}.get(column.dtype.kind)
    return {"type": kind or ["string", "null"]}
