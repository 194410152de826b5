"""The code of Python columns. It is kept in the settings, so an edit shows there and a version runs its own copy."""

import ast
import builtins
import functools
import hashlib
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from risk_pipeline.errors import UserError
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.features import PythonColumn

MOST_FILES = 200


def with_code(workflow: Workflow, project: Path) -> Workflow:
    """The workflow with the code of each Python column and step as it is now."""
    derive = dict(workflow.derive)
    for name, how in derive.items():
        if isinstance(how, PythonColumn):
            module = how.python.partition(":")[0]
            code = sources(project, module)
            installed = None if code else installed_digest(module)
            if not code and not installed:
                path = module.replace(".", "/")
                raise UserError(f"derive.{name}: the project has no {path}.py, and no such package is installed.")
            derive[name] = how.model_copy(update={"code": code, "installed": installed})
    steps = {
        key: {
            name: each.with_code(project) if hasattr(each, "with_code") else each
            for name, each in getattr(workflow, key).items()
        }
        for key in ("models", "selection")
    }
    return workflow.model_copy(update={"derive": derive, **steps})


def function(column: PythonColumn) -> Callable[..., Any]:
    """The column's function: from its own copy of the project's files, or from the installed package."""
    module, _, name = column.python.partition(":")
    if column.installed and column.installed != installed_digest(module):
        raise UserError(
            f"The installed code of {column.python} is not the code that this version was trained with. "
            "Install that release again, or train a new version with `risk-pipeline run`."
        )
    return getattr(imported(module, column.code), name)


def imported(module: str, code: dict[str, str]) -> ModuleType:
    """A module from this copy of the project's files, or, if there is none, from the installed packages."""
    return importlib.import_module(f"{_copy(json.dumps(code, sort_keys=True)).package}.{module}" if code else module)


def _files(root: Path, module: str) -> list[Path]:
    """The files that importing a module runs, its packages' first; none if the module is not under `root`."""
    parts = module.split(".")
    paths = [root.joinpath(*parts[: count + 1]) for count in range(len(parts))]
    own = [file for file in (paths[-1] / "__init__.py", paths[-1].with_suffix(".py")) if file.is_file()][:1]
    return own and [*(file for path in paths[:-1] if (file := path / "__init__.py").is_file()), *own]


def _imports(text: str, file: str) -> Iterator[str]:
    """The full names that a file imports. Some are not modules."""
    try:
        tree = ast.parse(text, file)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}. Correct it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(file.split("/")[: -node.level] if node.level else ()), *filter(None, [node.module])]
            yield from filter(None, (".".join([*base, *more]) for more in ([], *([each.name] for each in node.names))))


def sources(root: Path, module: str, within: str = "") -> dict[str, str]:
    """By path, the text of a module and of what it imports from under `root`, or from one package there."""
    found: dict[str, str] = {}
    waiting = [module]
    while waiting and len(found) < MOST_FILES:
        for file in _files(root, waiting.pop(0)):
            if (path := file.relative_to(root).as_posix()) not in found:
                found[path] = importlib.util.decode_source(file.read_bytes())
                waiting += [name for name in _imports(found[path], path) if within in ("", name.partition(".")[0])]
    return found


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@functools.cache  # a process goes on running the code that it first imported
def installed_digest(module: str) -> str | None:
    """A digest of an installed module, with the files of its package that it imports; None if it is not there."""
    top = module.partition(".")[0]
    if not (spec := importlib.util.find_spec(top)):
        return None
    root = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent
    return _digest(json.dumps(sources(root, module, top), sort_keys=True))


@functools.cache
def _copy(code: str) -> "_Copy":
    sys.meta_path.insert(0, copy := _Copy(f"_project_code_{_digest(code)}", json.loads(code)))
    return copy


class _Copy:
    """Imports stored files as a package of their own, so that two editions of one module can run side by side."""

    def __init__(self, package: str, code: dict[str, str]) -> None:
        self.package, self.code = package, code
        self.paths = {path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path for path in code}
        self.folders = {""} | {".".join(parent.parts) for path in code for parent in Path(path).parents}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        is_ours = package == self.package and (name in self.paths or name in self.folders)
        return ModuleSpec(fullname, self, is_package=name in self.folders) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if path := self.paths.get(module.__name__.partition(".")[2]):
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self.code[path], path, "exec", dont_inherit=True), vars(module))

    def _import(self, name: str, scope: Any = None, _: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
        top = name.partition(".")[0]
        if level or not (top in self.paths or top in self.folders):
            return __import__(name, scope, None, fromlist, level)
        module = __import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else getattr(module, top)
