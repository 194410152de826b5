"""SQL expressions over one row, evaluated by DuckDB."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.features.sql_functions import FUNCTIONS
from risk_pipeline.inputs.times import as_wall
from risk_pipeline.names import fold, suggestion

# Functions whose value does not follow from the row: clocks, random numbers and the connection's state.
IMPURE = re.compile(
    r"(get_)?current_\w+|now|today|ago|local_?time(stamp)?|transaction_timestamp|txid_current|random|setseed"
    r"|uuid(v\d)?|gen_random_uuid|nextval|currval|setval|getenv|getvariable|error|stats|write_log|sleep_ms"
    r"|version|in_search_path|session_user|pg_\w+"
)
NOT_ONE_ROW = {"SUBQUERY": "a subquery", "WINDOW": "a window", "STAR": "`*`", "PARAMETER": "a parameter"}
# Functions that can make a huge value of a small one.
GROWING = re.compile(r"range|generate_series|(list|array)_resize|bitstring|bar|equi_width_bins|to_base")
WIDE_FORMAT = re.compile(r"(printf|format)\s*\(\s*'[^']*[%{][^'a-z]*(\d{4}|\*)", re.IGNORECASE)
LONGEST_TEXT = 1000  # that `repeat`, `lpad` and `rpad` make; anything longer is missing


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "ieee_floating_point_ops": False,
        }
    )
    database.execute("set global TimeZone = 'UTC'")
    for name in ("ln", "log10", "log2", "sqrt"):  # an undefined step is missing, and `coalesce` can replace it
        database.execute(f"create macro {name}(x) as try(system.main.{name}(x))")
    database.execute("create macro log(x) as log10(x), (base, x) as try(system.main.log(base, x))")
    for sign in ("/", "//", "%"):
        database.execute(f'create macro "{sign}"(a, b) as system.main."{sign}"(a, nullif(b, 0))')
    for name in ("lpad", "rpad"):
        length = f"case when n <= {LONGEST_TEXT} then n end"
        database.execute(f"create macro {name}(s, n, pad) as system.main.{name}(s, {length}, pad)")
    times = f"case when n <= {LONGEST_TEXT} / length(s) or length(s) = 0 then n end"
    database.execute(f"create macro repeat(s, n) as system.main.repeat(s, {times})")
    for head, body in FUNCTIONS.items():
        database.execute(f"create macro {head} as {body}")
    return database


@functools.cache
def keywords() -> set[str]:
    """The words that need quotes to serve as a column's name."""
    query = "select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'"
    return {word for (word,) in _database().cursor().execute(query).fetchall()}


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


@functools.cache
def inputs(expression: str, key: str) -> tuple[str, ...]:
    """The columns that an expression reads, once it is known to depend on nothing but its row."""
    try:
        duckdb.SQLExpression(expression)  # one expression, so it cannot break out of the brackets below
        [(text,)] = (
            _database().cursor().execute("select json_serialize_sql(?)", [f"select ({expression}\n)"]).fetchall()
        )
        tree = json.loads(text)
    except (duckdb.Error, RecursionError) as error:
        tree = {"error": True, "error_message": str(error).splitlines()[0]}
    if tree["error"]:
        raise UserError(f"{key}: not one SQL expression ({tree['error_message']}). Correct it.")
    if WIDE_FORMAT.search(expression) or any(GROWING.fullmatch(n.get("function_name", "")) for n in _nodes(tree)):
        raise UserError(f"{key}: it makes lists or text of any length, which could fill the memory. Write it without.")
    names = []
    for node in _nodes(tree):
        name = node["column_names"][-1] if node.get("class") == "COLUMN_REF" else node.get("function_name", "")
        is_clock = re.fullmatch(r"current_(date|time|timestamp)|localtime(stamp)?", name.lower())
        is_impure = "function_name" in node and IMPURE.fullmatch(name.lower())
        is_age_today = node.get("function_name") == "age" and len(node.get("children", node.get("arguments", ()))) == 1
        if is_clock or is_impure or is_age_today or node.get("class") in NOT_ONE_ROW:
            what = NOT_ONE_ROW.get(node["class"], f"`{name}`")
            raise UserError(f"{key}: {what} is refused, as a row must score the same on any day. Use its columns only.")
        if node.get("class") == "COLUMN_REF":
            names.append(name)
    return tuple(dict.fromkeys(names))


def columns_read(expression: str, key: str, columns: list[str]) -> dict[str, str]:
    """Each name in the expression, with the column that it means."""
    by_fold = {fold(column): column for column in columns}
    for name in inputs(expression, key):
        if fold(name) not in by_fold:
            quoting = "Text takes 'single quotes', and names with spaces \"double quotes\"."
            raise UserError(f"{key}: there is no column '{name}'. {suggestion(name, columns)} {quoting}")
    return {name: name if name in columns else by_fold[fold(name)] for name in inputs(expression, key)}


def evaluate(expression: str, key: str, rows: pa.Table, zone: str = "UTC") -> pa.ChunkedArray:
    """A value for each row. Where there is none, as for ln(0) or 1/0, it is missing."""
    return evaluate_all({key: expression}, rows, zone)[0]


def condition(expression: str, key: str, rows: pa.Table, zone: str = "UTC") -> pa.ChunkedArray:
    """Whether each row meets a condition. Where that cannot be told, as for a missing value, it does not."""
    values = evaluate(expression, key, rows, zone)
    if not pa.types.is_integer(values.type):
        raise UserError(f"{key}: it must be true or false for each row, as in `amount = 0`.")
    return pc.not_equal(values, 0).fill_null(False)


def evaluate_all(expressions: dict[str, str], rows: pa.Table, zone: str) -> list[pa.ChunkedArray]:
    """Expressions by their workflow keys, in one query, since a query on a few rows is nearly all overhead."""
    read = [each for key, sql in expressions.items() for each in columns_read(sql, key, rows.column_names).items()]
    given = {name.lower(): _for_sql(rows[column], zone) for name, column in read}
    cursor, key = _database().cursor(), next(iter(expressions))
    cursor.register("given", pa.table(given or {"_": pa.nulls(len(rows), pa.int8())}))
    selected = ", ".join(f"try(({_with_doubles(sql)}\n)) as _{at}" for at, sql in enumerate(expressions.values()))
    try:
        found = pa.table(cursor.sql(f"select {selected} from given"))
        problem = "it must give one number, text or date a row. For days between dates, use date_diff."
        if len(found) == len(rows) and not any(map(_is_compound, found.schema.types)):
            return [_plain(values) for values in found.columns]
    except duckdb.Error as error:
        problem = f"{str(error).splitlines()[0].rstrip('.!')}. Correct the expression."
    if len(expressions) > 1:  # one by one, to name the one at fault
        return [evaluate(sql, key, rows, zone) for key, sql in expressions.items()]
    raise UserError(f"{key}: {problem}")


def _is_compound(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) or pa.types.is_interval(kind)


def _for_sql(values: pa.ChunkedArray, zone: str) -> pa.ChunkedArray:
    """Arithmetic runs in float64, and times are on the workflow's clock whatever the machine's is."""
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return as_wall(values, zone)
    return values.cast(pa.float64()) if values.type == pa.float32() else values


@functools.cache
def _with_doubles(expression: str) -> str:
    """DuckDB reads 0.7 as a decimal and most databases as a double. Exported SQL must agree with us."""
    text = expression.encode()
    for start, token in reversed(duckdb.tokenize(expression)):
        number = re.match(rb"[\d_]*\.[\d_]*(?![\deE_])", text[start:])
        if token == duckdb.token_type.numeric_const and number:
            text = text[: start + number.end()] + b"e0" + text[start + number.end() :]
    return text.decode()


def _plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values.cast(pa.int64())
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = values.cast(pa.float64())
        return pc.if_else(pc.is_finite(numbers), numbers, None)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return values.cast(pa.timestamp("us"), safe=False)
    return values.cast(pa.string())
