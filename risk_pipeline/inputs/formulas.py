"""What a workflow's expressions may read, told from their text, so that reading a file needs no SQL parser."""

import re

from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.features import expressions

_NUMERIC = "abs|ceil|ceiling|coalesce|exp|floor|greatest|if|ifnull|least|ln|log|log2|log10|nullif|pow|power|round|sqrt"
_KEYWORDS = "and|between|case|else|in|not|or|then|when"


def formulas(workflow: Workflow) -> list[str]:
    return [*expressions(workflow), *workflow.exclusions.values(), *(rule.when for rule in workflow.decisions.rules)]


def names_column(text: str, name: str) -> bool:
    """Whether the text holds the name as a word, in any spelling that matches it."""
    letters = r"[\s_-]*".join(map(re.escape, re.sub(r"[\s_-]+", "", name)))
    return bool(text and letters and re.search(rf"(?i)(?<!\w){letters}(?!\w)", text))


def with_ancestors(text: str, workflow: Workflow) -> str:
    """The text, followed by the expressions of all the derived columns that it reads."""
    for name, formula in reversed(workflow.derive.items()):
        text += f" {formula}" if names_column(text, name) else ""
    return text


def is_arithmetic(formula: str) -> bool:
    """Whether it gives the same for 5411 and 5411.0. Text, casts, whole division and Python may not."""
    return not re.search(rf"(?i)\|\||::|//|\b(?!(?:{_NUMERIC}|{_KEYWORDS})\b)\w+\s*\(", formula)
