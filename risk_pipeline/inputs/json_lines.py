"""JSON Lines. Python's own parser takes NaN, long ids and mixed types, and keeps the offsets of times."""

import json
from typing import Any

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.conversion import from_records
from risk_pipeline.inputs.kinds import CUT, check_cells


def read_json(data: bytes, packed_bytes: int, where: str) -> pa.Table:
    """An object on each line, or one list of objects."""
    check_cells(data.count(b"\n"), 1, packed_bytes, where)
    is_list = data.lstrip()[:1] == b"["
    records: list[Any] = []
    for number, line in enumerate([data] if is_list else data.splitlines(), 1):
        try:
            found = json.loads(line) if is_list else [json.loads(line)] if line.strip() else []
            if not all(type(each) is dict for each in found):
                raise ValueError("this is no object")
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            raise UserError(
                f"{where}, line {number:,} cannot be read as JSON Lines: {getattr(error, 'msg', error)}. "
                f"Write one JSON object on each line. {CUT}"
            ) from None
        records += found
    if not records:
        raise UserError(f"{where} is empty. Save it again, with its rows.")
    check_cells(len(records), len(set().union(*records)), packed_bytes, where)
    return from_records(records)
