"""A table's values in SQL as our readers take them, so that a file loaded as it is gets our scores."""

from sqlglot import exp

from risk_pipeline.inputs.cells import GAPS, GAPS_AMONG_NUMBERS, doubtful_gaps
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.scorecard.expressions import Node, as_double, as_text, built, call, case, exact_text

SPACE_PATTERNS = {"mysql": "^[[:space:]]+|[[:space:]]+$", "hive": r"(?U)^\s+|\s+$"}
TEXT_TYPES = {"sqlite": "text", "duckdb": "VARCHAR"}  # these load a file without being told its types
# These two would read 1,234.5 as 1. Neither has a function that raises an error, so each is given one that fails.
SQLITE_NUMBER = """CASE WHEN LOWER(:a) = 'true' THEN 1 WHEN LOWER(:a) = 'false' THEN 0
    WHEN CAST(:a AS REAL) = :a THEN :a + 0 ELSE :fails END"""
PLAIN_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"


def trimmed(text: Node, dialect: str) -> Node:
    if space := SPACE_PATTERNS.get(dialect):
        return call("REGEXP_REPLACE", text, *map(exp.Literal.string, (space, "")))
    spaces = built("CHR(32) || CHR(9) || CHR(10) || CHR(13) || :wide", wide=exp.Literal.string("\xa0\u3000"))
    return call("BTRIM" if dialect == "postgres" else "TRIM", text, spaces)


def missing_words(name: str, levels: list[str], missing: list[str] | None) -> set[str]:
    """The words that mean no value in a column of text. `levels` are its known values."""
    return {"", *missing} if missing is not None else (GAPS | doubtful_gaps(name, levels)).difference(levels)


def read_text(column: Node, name: str, levels: list[str], missing: list[str] | None, dialect: str) -> Node:
    return _without(column, missing_words(name, levels, missing), dialect)


def read_number(column: Node, kind: Kind, missing: list[str] | None, dialect: str) -> Node:
    """NULL for the words that mean no value, and an error for other text that is no plain number."""
    problem = exp.Literal.string(f"not a plain number in {column.name}: ")
    if missing:
        column = _without(column, {*missing, *(f"{word}.0" for word in missing)}, dialect)
    if dialect == "mysql":
        is_odd = exp.var(f"{column.sql(dialect)} NOT REGEXP '{PLAIN_NUMBER}'")
        overflow = call("EXP", built("1000 + :length", length=call("LENGTH", call("CONCAT", problem, column))))
        return case([(is_odd, built("CASE WHEN :a > 0 THEN NULL END", a=overflow))], column)
    if dialect not in TEXT_TYPES:
        return column
    value = _without(column, GAPS | GAPS_AMONG_NUMBERS, dialect)
    if dialect == "sqlite":  # adding 0 makes text a whole number or a double, as it is written
        fails = call("JSON_EXTRACT", exp.Literal.string("{}"), built(":problem || :a", problem=problem, a=column))
        value = _without(column, GAPS | GAPS_AMONG_NUMBERS, dialect, built(SQLITE_NUMBER, a=column, fails=fails))
    is_text = call("TYPEOF", column).eq(TEXT_TYPES[dialect])
    value = built("CASE WHEN :is_text THEN :value ELSE :a END", is_text=is_text, value=value, a=column)
    return as_double(value) if kind == "number" else value


def _without(column: Node, words: set[str], dialect: str, otherwise: Node = None) -> Node:
    is_gap = exact_text(call("TRIM", as_text(column)), dialect).isin(*sorted(words))
    return built("CASE WHEN :is_gap THEN NULL ELSE :a END", is_gap=is_gap, a=otherwise or column)
