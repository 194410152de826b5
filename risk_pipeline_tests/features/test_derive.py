import duckdb
import pyarrow as pa
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.features.derive import evaluate

ROWS = pa.table({"a": [7, 0, None], "Net Mass": [2.0, 0.0, 1.0], "code": ["0101", "2", None]})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a / net_mass", [3.5, None, None]),
        ('coalesce(a / "Net Mass", -1)  -- a note', [3.5, -1, -1]),
        ("ln(a) > 1", [1, None, None]),
        ("left(code, 2)", ["01", "2", None]),
        ("a * 0.7", [7 * 0.7, 0, None]),
        ("1", [1, 1, 1]),
        ("lpad(code, 5, '0')", ["00101", "00002", None]),
        ("length(repeat('ab', a * 1000000000 + 2))", [None, 4, None]),
        ("round(distance_km(51.5074, -0.1278, 48.8566, 2.3522))", [344] * 3),  # London to Paris
        ("round(distance_km(0, 0, 0, 180))", [20015] * 3),
        ("days_between(date '2024-02-28', timestamp '2024-03-01 12:00')", [2.5] * 3),
        ("email_name(' A.b+shop@Mail.org') || ' ' || email_domain('A.b+shop@Mail.org')", ["ab mail.org"] * 3),
        ("ip_prefix('10.20.30.40', 3) || ' ' || ip_prefix('2001:DB8:1::7', 2)", ["10.20.30 2001.db8"] * 3),
        ("ip_number('1.0.2.3')", [2**24 + 515] * 3),
    ],
)
def test_worked_examples(expression, expected):
    assert evaluate(expression, "derive.x", ROWS).to_pylist() == expected


@pytest.mark.parametrize(
    "expression",
    [
        "now()", "current_date", "today()", "age(timestamp '2020-01-01')", "a + RANDOM()", "uuid()", "getenv('HOME')",
        "(select max(a) from given)", "(select * from read_csv('x.csv'))", "read_text('x')", "sum(a)", "sum(a) over ()",
        "lag(a) over ()", "unnest([1, 2])", "columns(*)", "a) from given; select (1", "a from given", "a, a", "$x", "",
        "len(range(1000000000))", "printf('%999999999d', a)",
    ],
)  # fmt: skip
def test_what_does_not_follow_from_one_row_is_refused(expression):
    with pytest.raises(UserError, match=r"^derive\.x: "):
        evaluate(expression, "derive.x", ROWS)


def test_every_function_that_duckdb_calls_unstable_is_refused():
    query = "select function_name from duckdb_functions() where stability <> 'CONSISTENT' and parameters = []"
    names = [name for (name,) in duckdb.sql(query).fetchall()]
    assert "random" in names
    for name in names:
        with pytest.raises(UserError):
            evaluate(f"{name}()", "derive.x", ROWS)
