"""What differs between the databases that we read from: odd values, bounds of a month, checksums, bulk reads."""

import hashlib
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from risk_pipeline.inputs.numbers import try_cast

Expression = sa.ColumnElement[Any]
ROWS = "source_rows"  # the name under which the user's query is a table


def _sql(text: object) -> Expression:
    """A constant in the statement itself. Two parameters would make an expression differ from its own GROUP BY."""
    return sa.literal_column(str(text))


class Engine:
    """Any database with a SQLAlchemy dialect. A `type_code` is what its driver calls a column's type."""

    substring = sa.func.substr

    def prepare(self, connection: sa.Connection) -> None:
        """Make ready for `checksum`."""

    def month(self, time: Expression) -> Expression:
        """Such as 2024-01, for a time or for ISO text."""
        return self.substring(sa.cast(time, sa.String), _sql(1), _sql(7))

    def bound(self, day: date, type_code: object, example: object) -> Expression:
        """The start of a day, in the type of a column that holds `example`."""
        if isinstance(example, str):
            return sa.literal(day.isoformat()[: len(example)])
        return sa.literal(datetime.combine(day, datetime.min.time()) if isinstance(example, datetime) else day)

    def selected(self, column: Expression, type_code: object) -> Expression:
        """The column in a form that the driver can return."""
        return column

    def cells(self, cells: Sequence[Any], type_code: object) -> Sequence[Any]:
        """What the driver returned, as numbers, times, text and None."""
        return cells

    def in_bulk(self, connection: sa.Connection, statement: sa.ClauseElement, type_codes: list[Any]) -> pa.Table | None:
        """The statement's rows without a Python object for each cell, where the database offers a way."""
        return None

    def checksum(self, column: Expression) -> Expression | None:
        """A sum over the rows that changes with any one value, where the database can make one."""
        return None

    def row_as_text(self, columns: list[Expression]) -> Expression | None:
        """All of a row's values, where summing them is cheaper than fetching them."""
        return None


def _md5_sum(column: Expression) -> Expression:
    """CRC32 would be quicker, but like changes to two rows would too often cancel out."""
    digits = sa.func.substr(sa.func.md5(sa.cast(column, sa.String)), _sql(1), _sql(8))
    return sa.func.sum(sa.cast(sa.func.conv(digits, _sql(16), _sql(10)), sa.BigInteger))


def _decimals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers keep every digit, as text if there are too many."""
    text = pc.if_else(pc.is_in(text, pa.array(["NaN", "Infinity", "-Infinity"])), None, text)
    if pc.any(pc.match_substring(text, ".")).as_py():
        return text.cast(pa.float64())
    return text if (whole := try_cast(text, pa.int64())) is None else whole


class SQLite(Engine):
    def prepare(self, connection: sa.Connection) -> None:
        def checksum(value: object) -> int:
            return int.from_bytes(hashlib.blake2s(repr(value).encode(), digest_size=4).digest())

        connection.connection.create_function("checksum", 1, checksum)

    def checksum(self, column: Expression) -> Expression:
        return sa.func.sum(sa.func.checksum(column))


class PostgreSQL(Engine):
    MONEY, NUMERIC, BIT, TIMES = 790, 1700, 1560, (1082, 1114, 1184)
    COPIED_AS = (
        dict.fromkeys([20, 21, 23], pa.int64())
        | dict.fromkeys([700, 701], pa.float64())
        | dict.fromkeys([25, 1042, 1043, 2950, MONEY, NUMERIC], pa.string())  # text, char, varchar and uuid too
        | {16: pa.bool_(), 1082: pa.date32(), 1114: pa.timestamp("us"), 1184: pa.timestamp("us", "UTC")}
    )

    def in_bulk(self, connection: sa.Connection, statement: sa.ClauseElement, type_codes: list[Any]) -> pa.Table | None:
        if connection.dialect.driver != "psycopg" or not self.COPIED_AS.keys() >= set(type_codes):
            return None
        import psycopg

        types = {str(position): self.COPIED_AS[code] for position, code in enumerate(type_codes)}
        sql, text = statement.compile(connection), bytearray(f"{','.join(types)}\n".encode())
        parameters = sql.params | {"unused": 0}  # without any, psycopg would leave SQLAlchemy's %% doubled
        try:
            with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
                cursor.execute("SET LOCAL client_encoding = 'UTF8'; SET LOCAL datestyle = 'ISO'")
                with cursor.copy(f"COPY ({sql}) TO STDOUT (FORMAT csv)", parameters) as copy:
                    for line in copy:
                        text += line
            rows = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                convert_options=pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    true_values=["t"],
                    false_values=["f"],
                ),
            )
        except (pa.ArrowInvalid, psycopg.Error):  # a year BC, or a server without COPY, such as Redshift
            connection.connection.rollback()
            return None
        is_decimal = (code in (self.MONEY, self.NUMERIC) for code in type_codes)
        return pa.table([_decimals(c) if d else c for c, d in zip(rows.columns, is_decimal, strict=True)], list(types))

    def selected(self, column: Expression, type_code: object) -> Expression:
        if type_code in self.TIMES:
            return sa.case((sa.func.isfinite(column), column))
        return sa.cast(column, sa.Numeric) if type_code == self.MONEY else column

    def checksum(self, column: Expression) -> Expression:
        return sa.func.sum(sa.func.hashtext(sa.cast(column, sa.Text)))

    def row_as_text(self, columns: list[Expression]) -> Expression:
        return _sql(ROWS)

    def cells(self, cells: Sequence[Any], type_code: object) -> Sequence[Any]:
        return [cell and int(cell, 2) for cell in cells] if type_code == self.BIT else cells


class MySQL(Engine):
    BIT, TIMES = 16, (7, 10, 12, 14)

    def cells(self, cells: Sequence[Any], type_code: object) -> Sequence[Any]:
        if type_code in self.TIMES:  # a day that does not exist, such as 0000-00-00, comes as text
            return [None if isinstance(cell, str) else cell for cell in cells]
        return [cell and int.from_bytes(cell) for cell in cells] if type_code == self.BIT else cells

    def checksum(self, column: Expression) -> Expression:
        return _md5_sum(column)

    def row_as_text(self, columns: list[Expression]) -> Expression:
        return sa.func.concat_ws(_sql("','"), *map(sa.func.quote, columns))


class Hive(Engine):
    """Spark and MaxCompute too. Their drivers send a date as text, and text of the wrong shape compares as NULL."""

    def bound(self, day: date, type_code: object, example: object) -> Expression:
        name = str(type_code).upper().removesuffix("_TYPE")
        if name not in ("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMP_NTZ"):
            return _sql(f"'{day.isoformat()[: len(str(example))]}'")
        return _sql(f"CAST('{day}{' 00:00:00' * (name != 'DATE')}' AS {name})")

    def checksum(self, column: Expression) -> Expression:
        return _md5_sum(column)


class SqlServer(Engine):
    substring = sa.func.substring


ENGINES: dict[str, type[Engine]] = {
    "sqlite": SQLite,
    "postgresql": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
    "hive": Hive,
    "odps": Hive,
    "maxcompute": Hive,
    "mssql": SqlServer,
}
