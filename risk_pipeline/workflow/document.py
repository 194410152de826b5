"""Reading a workflow file's YAML safely, and finding the line of a key."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from risk_pipeline.errors import UserError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # with aliases expanded

_SCALARS = {
    "null": r"~|null|",
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.?(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """Reads `no`, `007`, `12:30` and dates as the text that they are, where YAML 1.1 would convert them."""

    yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _SCALARS.items()]
    }
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check(root: yaml.Node) -> None:
    pending, seen = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise ValueError(f"its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in keys:
                    raise ValueError(f"the key on line {key.start_mark.line + 1} is repeated or not a name")
                keys.add(key.value)
                if not key.tag.endswith("merge"):
                    key.tag = "tag:yaml.org,2002:str"
                pending.append((value, depth + 1))


class Document:
    def __init__(self, text: bytes, name: str) -> None:
        self.name = name
        if len(text) > MAX_BYTES:
            raise UserError(f"{name} is over {MAX_BYTES:,} bytes, the limit for a workflow file. Shorten it.")
        try:
            loader = _Loader(text)
            self.root = loader.get_single_node()
            if not isinstance(self.root, yaml.MappingNode):
                raise ValueError("it must hold keys such as `recipe`, `table` and `label`")
            _check(self.root)
            self.data: dict[str, Any] = loader.construct_document(self.root)
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            remedy = "Indent with spaces, and put single quotes around text that holds ':', '#', '*' or '\\'."
            raise UserError(f"{name}{line}: not valid YAML: {error.problem}. {remedy}") from None
        except yaml.reader.ReaderError as error:
            raise UserError(f"{name} is not plain text at position {error.position:,}. Save it as UTF-8.") from None
        except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last two: odd `!!` tags
            raise UserError(f"{name} cannot be read: {error}. Correct it.") from None

    def place(self, path: Sequence[str | int]) -> str:
        """The file, line and key, for a message."""
        node, line = self.root, ""
        for step in path:
            if isinstance(node, yaml.MappingNode):
                children = {key.value: (key, value) for key, value in node.value}
            elif isinstance(node, yaml.SequenceNode):
                children = {position: (item, item) for position, item in enumerate(node.value)}
            else:
                break
            if step in children:
                key, node = children[step]
                line = f", line {key.start_mark.line + 1}"
        return f"{self.name}{line}: {'.'.join(step for step in path if isinstance(step, str))}"
