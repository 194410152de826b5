"""From a file to checked settings: the recipe's defaults, the file's keys over them, and plain errors."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.document import MAX_BYTES, Document
from risk_pipeline.workflow.registry import RECIPES, kinds, recipes
from risk_pipeline.workflow.rules import conflicts
from risk_pipeline.workflow.schema import Workflow, workflow_class
from risk_pipeline.workflow.step import ModelSettings, SelectionSettings, StepSettings
from risk_pipeline.workflow.user_code import with_code

Key = tuple[str | int, ...]
Parsed = TypeVar("Parsed", bound=BaseModel)
GUARDS = ("usable", "leaks")
WAITS = (("label", "known_after"), ("label", "history_delay"), ("split", "gap"), ("split", "warm_up"))


def workflow_files(project: Path) -> dict[str, Path]:
    files = (path for path in sorted((project / "workflows").glob("[!.]*")) if path.is_file())
    return {path.stem: path for path in files if path.suffix.lower() in (".yaml", ".yml")}


def workflow_file(project: Path, name: str) -> Path:
    files = workflow_files(project)
    if name not in files:
        raise UserError(f"There is no workflow '{name}' in {project}. {suggestion(name, files)}")
    return files[name]


def load(path: Path) -> Workflow:
    with path.open("rb") as file:
        return parse(file.read(MAX_BYTES + 1), f"{path.parent.name}/{path.name}", path.parent.parent)


def parse(text: str | bytes, name: str = "workflow", project: Path = Path()) -> Workflow:
    """Files that the settings name are looked for in `project`."""
    document = Document(text.encode() if isinstance(text, str) else text, name)
    return with_code(_Parser(document, project).workflow(), project)


@functools.cache
def recipe(name: str) -> dict[str, Any]:
    text = (RECIPES / name / "defaults.yaml").read_bytes()
    return Document(text, name).data


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, unless they are of another `kind`. A key left empty changes nothing."""
    result = dict(base)
    for key, value in over.items():
        old = base.get(key)
        if isinstance(value, dict):
            same = isinstance(old, dict) and value.get("kind") in (None, old.get("kind", key))
            result[key] = merged(old if same and old else {}, value)
        elif value is not None or old is None:
            result[key] = value
    return result


class _Parser:
    def __init__(self, document: Document, project: Path) -> None:
        self.document, self.project = document, project
        self.mistakes: list[str] = []

    def workflow(self) -> Workflow:
        data = {key: value for key, value in self.document.data.items() if value is not None}
        if isinstance(data.get("models"), list) and all(isinstance(name, str) for name in data["models"]):
            data["models"] = {name: {} for name in data["models"]}
        if data.get("recipe") in recipes():
            defaults = dict(recipe(data["recipe"]))
            published = defaults.pop("published", {})
            data = merged(merged(defaults, published) if data.get("published") is True else defaults, data)
        self._check_waits(data)
        steps = {"selection": self._selection(data.get("selection", [])), "models": self._models(data)}
        workflow = self._validated(workflow_class(data.get("recipe")), {"model": ""} | data | steps, ())
        if workflow and not self.mistakes:
            for key, problem in workflow.own_conflicts():
                self._note(key, problem)
        if workflow and not self.mistakes:
            workflow = workflow.expanded()
            for key, problem in conflicts(workflow):
                self._note(key, problem)
        if self.mistakes or not workflow:
            raise UserError("\n".join(list(dict.fromkeys(self.mistakes))[:20]))
        for name, settings in workflow.models.items():
            if workflow.stages and "stages" in type(settings).model_fields:
                workflow.models[name] = settings.model_copy(update={"stages": workflow.stages})
        return workflow

    def _note(self, key: Key, problem: str) -> None:
        self.mistakes.append(f"{self.document.place(key)}: {problem.rstrip('.')}{'.' * (problem[-1] != '?')}")

    def _check_waits(self, data: dict[str, Any]) -> None:
        """To a lender 12m is twelve months. Taken as minutes, it would show history labels not yet known."""
        for section, key in WAITS:
            wait = data[section].get(key) if isinstance(data.get(section), dict) else None
            if found := re.fullmatch(r"([0-9]{1,4}) ?m", str(wait).strip().lower()):
                spellings = f"{round(int(found[1]) * 365 / 12)}d or {found[1]}min"
                self._note((section, key), f"'{wait}' could be months or minutes. Write {spellings}")

    def _selection(self, entries: Any) -> dict[str, Any]:
        steps: dict[str, Any] = {guard: kinds(SelectionSettings)[guard]() for guard in GUARDS}
        if isinstance(entries, dict):
            entries = [{name: settings} for name, settings in entries.items()]
        for position, entry in enumerate(entries if isinstance(entries, list) else [entries]):
            if isinstance(entry, dict) and len(entry) != 1:
                self._note(("selection", position), "write each step as `- NAME` or `- NAME: {SETTINGS}`")
                continue
            [(name, settings)] = (entry if isinstance(entry, dict) else {str(entry): None}).items()
            step = self._step(SelectionSettings, name, settings, ("selection", position, name))
            if name in steps and name not in GUARDS:
                name = f"{name}_{position + 1}"
            if step:
                steps[name] = step
        return steps

    def _models(self, data: dict[str, Any]) -> dict[str, Any]:
        entries = data.get("models", {})
        if not isinstance(entries, dict):
            self._note(("models",), "write each model as `NAME: {SETTINGS}`")
            return {}
        wanted = {name: settings for name, settings in entries.items() if settings is not False}
        steps = {name: self._step(ModelSettings, name, wanted[name], ("models", name)) for name in wanted}
        return {name: step for name, step in steps.items() if step}

    def _step(self, base: type[StepSettings], name: str, settings: Any, key: Key) -> StepSettings | None:
        settings = {} if settings is None or settings is True else settings
        if not isinstance(settings, dict):
            self._note(key, "write its settings as {KEY: VALUE}")
        elif (kind := str(settings.get("kind", name))) not in kinds(base):
            self._note(key, f"there is no kind '{kind}'. {suggestion(kind, kinds(base))}")
        elif not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            self._note(key, "name it with letters, digits and _ only")
        else:
            return self._validated(kinds(base)[kind], {k: v for k, v in settings.items() if k != "kind"}, key)
        return None

    def _validated(self, model: type[Parsed], data: dict[str, Any], key: Key) -> Parsed | None:
        try:
            return model.model_validate(data, context={"root": self.project})
        except ValidationError as failure:
            for error in failure.errors(include_url=False):
                # Pydantic names the member of a union that it tried; the user wrote no such key.
                path = tuple(
                    step for step in error["loc"] if not re.search(r"\[|^(bool|datetime|date|str)$", str(step))
                )
                path = path or error["loc"]
                self._note(key + path, _explained(model, path, dict(error)))
            return None


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def _explained(model: type[BaseModel], path: Key, error: dict[str, Any]) -> str:
    for step in path[:-1]:
        if step in model.model_fields:
            model = next(_sections(model.model_fields[str(step)].annotation), model)
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key. {suggestion(str(path[-1]), model.model_fields)}"
        case "missing":
            field = model.model_fields.get(str(path[-1]))
            return f"this key is needed. {field.description or '' if field else ''}".strip()
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            return f"'{error['input']}' is not a choice. {suggestion(str(error['input']), choices)}"
        case "model_type":
            return f"write it as {{KEY: VALUE}}, not {error['input']!r:.60}"
        case "value_error":
            return str(error["ctx"]["error"])
    return f"{error['msg'].replace('Input should', 'it must')}, not {error['input']!r:.60}"
