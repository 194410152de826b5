"""`derive` expressions, rewritten so that every database gives DuckDB's value.

SQLGlot translates the syntax. The meaning differs too: whole numbers divide and overflow, logarithms raise
errors, halves round to even, text compares without case. Each such step is spelled out here in plain SQL.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any

import sqlglot
from sqlglot import exp

Node = Any  # a SQLGlot expression; its classes' static types change between releases

ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv, exp.Pow)
MATHEMATICS = (exp.Ln, exp.Log, exp.Sqrt, exp.Exp, exp.Round)
CONDITIONS = (exp.Predicate, exp.Connector, exp.Not)
# Under these, 3 and 3.0 are the same. Under a cast to text, or as a position in text, they are not.
NUMERIC = (
    *ARITHMETIC, *MATHEMATICS, *CONDITIONS, exp.Paren, exp.Neg, exp.Abs, exp.Sign, exp.Floor, exp.Ceil,
    exp.Case, exp.If, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least,
)  # fmt: skip
TEXT = (exp.Left, exp.Right, exp.Substring, exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Replace)
DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"}
DATES = (exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute)
TESTED = (*NUMERIC, *TEXT, *DATES, exp.Concat, exp.Cast)
GUARDED = {
    exp.Div: ":a / NULLIF(:b, 0)",
    exp.IntDiv: "SIGN(:a) * SIGN(:b) * FLOOR(ABS(:a / NULLIF(:b, 0)))",
    exp.Ln: "CASE WHEN :a > 0 THEN LN(:a) END",
    exp.Sqrt: "CASE WHEN :a >= 0 THEN SQRT(:a) END",
    exp.Exp: "CASE WHEN :a < -745 THEN 0 WHEN :a < 709.78 THEN EXP(:a) END",
    exp.Pow: "CASE WHEN :a > 0 OR :a = 0 AND :b >= 0 OR :a < 0 AND :b = FLOOR(:b) THEN POWER(:a, :b) END",
}
# A ratio of logarithms can miss a whole number, which is just where an edge would be.
LOGARITHM = "CASE WHEN :value > 0 THEN CASE WHEN POWER(:base, :whole) = :value THEN :whole ELSE :ratio END END"


@functools.cache
def _template(text: str) -> Node:
    tree = sqlglot.parse_one(text, "postgres")
    for division in tree.find_all(exp.Div):
        division.set("typed", False)
    return tree


def built(template: str, **parts: Node) -> Node:
    """Our own SQL, with each `:name` replaced by a part. Users' text only ever arrives in the parts."""

    def fill(node: Node) -> Node:
        return bracketed(parts[node.name].copy()) if isinstance(node, exp.Placeholder) else node

    return _template(template).transform(fill)


def bracketed(node: Node) -> Node:
    return exp.Paren(this=node) if isinstance(node, (exp.Binary, *CONDITIONS, exp.Neg)) else node


def call(name: str, *arguments: Node) -> Node:
    """A function that SQLGlot must leave as it is."""
    return exp.Anonymous(this=name, expressions=[argument.copy() for argument in arguments])


def case(cases: list[tuple[Node, Any]], otherwise: Any) -> Node:
    """A CASE, or without cases the last value alone. Values may be plain numbers and text."""
    ifs = [exp.If(this=when, true=exp.convert(then)) for when, then in cases]
    return exp.Case(ifs=ifs, default=exp.convert(otherwise)) if ifs else exp.convert(otherwise)


def number(value: float) -> Node:
    """With an exponent, a database reads a double in place of a decimal."""
    text = repr(float(value) + 0.0).removesuffix(".0")
    return exp.Literal(this=f"{text}e0" if "." in text and "e" not in text else text, is_string=False)


def as_double(node: Node) -> Node:
    return exp.cast(_as_value(node), "double")


def as_text(node: Node) -> Node:
    return node if isinstance(node, exp.Literal) and node.is_string else exp.cast(node, "text")


def exact_text(node: Node, dialect: str) -> Node:
    """MySQL's usual collations take `e`, `E` and `é` for one letter."""
    return exp.cast(node, "binary") if dialect == "mysql" else node


def translated(
    expression: str, dialect: str, column: Callable[[str], Node], whole: Collection[str] = ()
) -> tuple[Node, list[str]]:
    """The expression over the columns that `column` gives by name, and its functions that are not tested.

    `whole` names the columns of whole numbers, which DuckDB loads as text if a word marks their gaps.
    """
    tree = sqlglot.parse_one(expression, "duckdb")
    untested = {node.sql("duckdb").split("(")[0] for node in tree.walk() if _untested(node)}
    if dialect in ("postgres", "hive"):  # they take no 0 or 1 for a condition
        for flag in [node for node in tree.walk() if _is_flag(node)]:
            flag.replace(exp.cast(flag.copy(), "boolean"))

    def rewrite(node: Node, numeric: bool) -> Node:
        if isinstance(node, exp.Column):
            found = column(node.name)
            return as_double(found) if numeric and dialect == "duckdb" and found.name in whole else found
        if isinstance(node, exp.Sub) and _is_date(node.this) and _is_date(node.expression):
            node = exp.DateDiff(this=node.this, expression=node.expression, unit=exp.var("DAY"))
        node.comments = None
        to_number = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
        for child in list(node.iter_expressions()):
            child.replace(rewrite(child.copy(), to_number or (numeric and isinstance(node, NUMERIC))))
        return _numbers(node, dialect, numeric) or _text(node, dialect) or _dates(node, dialect) or node

    return _as_value(rewrite(tree, True)), sorted(untested)


def _is_date(node: Node) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type("date")


def _is_flag(node: Node) -> bool:
    """Whether a bare column stands where a condition does."""
    parent = node.parent
    is_test = isinstance(parent, exp.If) and node is parent.this
    is_test = is_test and not (isinstance(parent.parent, exp.Case) and parent.arg_key == "ifs" and parent.parent.this)
    return isinstance(node.unnest(), exp.Column) and (is_test or isinstance(parent, exp.Connector | exp.Not))


def _untested(node: Node) -> bool:
    if isinstance(node, ARITHMETIC):
        return _is_date(node.this) != _is_date(node.expression)
    if isinstance(node, exp.Cast):
        return not node.to.is_type(*exp.DataType.INTEGER_TYPES, *exp.DataType.TEXT_TYPES, "double", "date")
    if isinstance(node, exp.DateDiff):
        return node.text("unit").lower() != "day"
    if isinstance(node, exp.Extract):
        return node.name.lower() not in DATE_PARTS
    return isinstance(node, exp.Func | exp.Interval) and not isinstance(node, TESTED)


def _as_value(node: Node) -> Node:
    if isinstance(node.unnest(), (*CONDITIONS, exp.Boolean)):
        return built("CASE WHEN :a THEN 1 WHEN NOT :a THEN 0 END", a=node)
    return node


def _operand(node: Node) -> Node:
    return node if isinstance(node.unnest(), ARITHMETIC + MATHEMATICS) else as_double(node)


def _numbers(node: Node, dialect: str, numeric: bool) -> Node | None:
    if isinstance(node, exp.Literal) and node.is_number and "." in node.name:
        return number(float(node.name))
    if isinstance(node, exp.Greatest | exp.Least) and dialect in ("mysql", "hive"):  # NULL must not win
        every = [node.this, *node.expressions]
        return call(node.key.upper(), *(call("COALESCE", each, *every) for each in every))
    if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.INTEGER_TYPES):
        to_even = "CASE WHEN :a - FLOOR(:a) = 0.5 THEN 2 * FLOOR(:a / 2 + 0.5) ELSE FLOOR(:a + 0.5) END"
        return exp.cast(built(to_even, a=_operand(node.this)), "bigint")
    if not isinstance(node, ARITHMETIC + MATHEMATICS) or node.find(exp.Interval) or _untested(node):
        return None
    if not numeric and isinstance(node, exp.Add | exp.Sub | exp.Mul):
        return None
    a, b = _operand(node.this), _operand(node.expression) if node.expression else None
    result = _calculated(node, a, b, dialect)
    whole = not numeric and isinstance(node, exp.Mod | exp.IntDiv)
    return exp.cast(result, "int") if whole else result


def _calculated(node: Node, a: Node, b: Node | None, dialect: str) -> Node:
    if isinstance(node, exp.Round):
        factor = built("POWER(10, :digits)", digits=as_double(node.args.get("decimals") or number(0)))
        return bracketed(built("SIGN(:a) * FLOOR(ABS(:a * :f) + 0.5) / :f", a=a, f=factor))
    if isinstance(node, exp.Log):
        base, value = (number(10), a) if b is None else (a, b)
        ratio = built("LN(:value) / LN(:base)", value=value, base=base)
        return built(LOGARITHM, value=value, base=base, ratio=ratio, whole=built("FLOOR(:a + 0.5)", a=ratio))
    if isinstance(node, exp.Mod):
        if dialect == "postgres":  # it has no remainder of doubles
            return bracketed(built(":a - :b * :whole", a=a, b=b, whole=built(GUARDED[exp.IntDiv], a=a, b=b)))
        divisor = built("NULLIF(:b, 0)", b=b)
        return call("MOD", a, divisor) if dialect == "sqlite" else exp.Mod(this=bracketed(a), expression=divisor)
    if type(node) in GUARDED:
        return bracketed(built(GUARDED[type(node)], a=a, b=b))
    return type(node)(this=bracketed(a), expression=bracketed(b))


def _text(node: Node, dialect: str) -> Node | None:
    if isinstance(node, TEXT):
        node.set("this", as_text(node.this))  # a code may be stored as a number
    if isinstance(node, exp.Left | exp.Right) and dialect in ("sqlite", "hive"):
        tail = "CASE WHEN LENGTH(:a) <= :n THEN :a ELSE SUBSTRING(:a, -:n) END"
        return built("SUBSTRING(:a, 1, :n)" if isinstance(node, exp.Left) else tail, a=node.this, n=node.expression)
    if isinstance(node, exp.Concat):
        parts = (built("COALESCE(:a, '')", a=as_text(part)) for part in node.expressions)
        return bracketed(functools.reduce(lambda a, b: exp.DPipe(this=a, expression=b), parts))
    if isinstance(node, exp.Like) and dialect == "sqlite" and node.expression.is_string:  # its LIKE has no case
        wildcards = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
        pattern = exp.Literal.string("".join(wildcards.get(each, each) for each in node.expression.name))
        glob = exp.Glob(this=node.this, expression=pattern)
        return exp.not_(glob) if node.args.get("negate") else glob
    if isinstance(node, exp.Like) and dialect == "mysql":
        node.set("this", exp.Collate(this=as_text(node.this), expression=exp.var("utf8mb4_bin")))
    elif isinstance(node, exp.EQ | exp.NEQ | exp.In | exp.Nullif | exp.If) and dialect == "mysql":
        compared = [node.this] if isinstance(node, exp.If) else list(node.iter_expressions())
        for literal in (each for each in compared if each.is_string):
            literal.replace(exact_text(literal.copy(), dialect))
    return None


def _dates(node: Node, dialect: str) -> Node | None:
    part = node.name.lower() if isinstance(node, exp.Extract) else node.key if isinstance(node, DATES) else ""
    if part not in DATE_PARTS:
        return None
    moment = node.expression if isinstance(node, exp.Extract) else node.this
    if dialect == "sqlite":
        return exp.cast(call("STRFTIME", exp.Literal.string(DATE_PARTS[part]), moment), "int")
    return exp.Extract(this=exp.var(part.upper()), expression=moment)
