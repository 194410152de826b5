"""Values as a reader wants to see them."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Table, heading

ABSENT = "–"
EXPONENT = re.compile(r"\b\d(\.\d+)?e-\d\d\b")  # as in the edge of a bin
YEARS = (1900, 2100)


def for_page(table: pd.DataFrame, longest: int = 100) -> pd.DataFrame:
    """With headings in words, and long groups cut. The card's files name every category."""
    if "bin" in table:
        cut = table["bin"].str.startswith("{") & (table["bin"].str.len() > longest)
        table = table.assign(bin=table["bin"].mask(cut, table["bin"].str[: longest - 2] + "…}"))
    return table.rename(columns=heading)


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def cells(column: pd.Series, percent: bool = False) -> list[str]:
    """One column as text. Its numbers share their decimals, so that they line up."""
    if not is_number(column):
        return [_word(value) for value in column.tolist()]
    values = column.to_numpy(np.float64, na_value=np.nan) * (100 if percent else 1)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    typical = np.median(sizes) if len(sizes) else 100
    whole = not percent and (sizes == sizes.round()).all()
    if percent:
        decimals = 1 if typical >= 5 else 2
    elif whole or typical >= 1000:
        decimals = 0
    else:  # small numbers get more decimals, but a column of p-values near zero does not
        decimals = 1 if typical >= 100 else 2 if typical >= 10 else 3 if not 0.00002 < typical < 0.002 else 5
    are_years = whole and "year" in str(column.name).lower() and ((sizes > YEARS[0]) & (sizes < YEARS[1])).all()
    exact = values.tolist() if percent or column.hasnans else column.tolist()
    return [_number(value, "" if are_years else ",", decimals, "%" * percent) for value in exact]


def _number(value: float, comma: str, decimals: int, unit: str) -> str:
    if math.isnan(value):
        return ABSENT
    if isinstance(value, int) and abs(value) > 2**53:
        return f"{value:,}"
    if abs(value) < 100 and value % 1 and not decimals:  # a small number among large ones
        decimals = 2
    text = f"{value:z{comma}.{decimals}f}"
    if value > 0 and not text.strip("0."):  # it would pass for zero
        text = f"<{text[:-1]}1"
    return text + unit


def _word(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_word, value))
    if pd.isna(value):
        return ABSENT
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return np.format_float_positional(value + 0.0, 6, fractional=False, trim="-")
    text = str(value)
    return EXPONENT.sub(lambda number: f"{Decimal(number[0]):f}", text) if text.startswith(("[", "(")) else text


def rows(table: Table, most: int) -> list[tuple[str, ...]]:
    columns = table.frame.head(most).items()
    return list(zip(*(cells(column, name in table.percent) for name, column in columns), strict=True))


def width(text: str) -> int:
    """In Latin letters; a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def shortened(text: str, most: int) -> str:
    """One printable line. The middle goes, since long names tend to differ at their ends."""
    whole = text = "".join(letter if letter.isprintable() else " " for letter in text)
    keep = most // 2
    while width(text) > most:
        text, keep = f"{whole[:keep]}…{whole[len(whole) - keep :]}", keep - 1
    return text
