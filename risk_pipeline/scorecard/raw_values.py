"""A table's values in SQL as our readers take them, so that a file loaded as it is gets our scores."""

from sqlglot import exp

from risk_pipeline.inputs.cells import GAPS, GAPS_AMONG_NUMBERS, doubtful_gaps
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.scorecard.expressions import Node, as_double, as_text, built, call, exact_text

SPACE_PATTERNS = {"mysql": "^[[:space:]]+|[[:space:]]+$", "hive": r"(?U)^\s+|\s+$"}
TEXT_TYPES = {"sqlite": "text", "duckdb": "VARCHAR"}  # these load a file without being told its types
SQLITE_NUMBER = "CASE LOWER(:a) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE :number END"


def trimmed(text: Node, dialect: str) -> Node:
    if space := SPACE_PATTERNS.get(dialect):
        return call("REGEXP_REPLACE", text, *map(exp.Literal.string, (space, "")))
    spaces = built("CHR(32) || CHR(9) || CHR(10) || CHR(13) || :wide", wide=exp.Literal.string("\xa0\u3000"))
    return call("BTRIM" if dialect == "postgres" else "TRIM", text, spaces)


def read_text(column: Node, name: str, levels: list[str], missing: list[str] | None, dialect: str) -> Node:
    """NULL for the words that mean no value. `levels` are the column's known values."""
    words = GAPS | doubtful_gaps(name, levels).difference(levels) if missing is None else {"", *missing}
    return _without(column, words, dialect)


def read_number(column: Node, kind: Kind, missing: list[str] | None, dialect: str) -> Node:
    """NULL for the words that mean no value, which SQLite would take for 0."""
    if missing:
        column = _without(column, {*missing, *(f"{word}.0" for word in missing)}, dialect)
    if dialect not in TEXT_TYPES:
        return column
    value = _without(column, GAPS | GAPS_AMONG_NUMBERS, dialect)
    if dialect == "sqlite":  # adding 0 makes text a whole number or a double, as it is written
        value = built(SQLITE_NUMBER, a=column, number=built(":a + 0", a=value))
    is_text = call("TYPEOF", column).eq(TEXT_TYPES[dialect])
    value = built("CASE WHEN :is_text THEN :value ELSE :a END", is_text=is_text, value=value, a=column)
    return as_double(value) if kind == "number" else value


def _without(column: Node, words: set[str], dialect: str) -> Node:
    is_gap = exact_text(call("TRIM", as_text(column)), dialect).isin(*sorted(words))
    return built("CASE WHEN :is_gap THEN NULL ELSE :a END", is_gap=is_gap, a=column)
