"""The card as a formatted Excel workbook."""

import io
import math
from datetime import datetime
from typing import Any

import pandas as pd
import xlsxwriter

from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.reason_codes import reason_table
from risk_pipeline.workflow.sections.scores import Reasons

FORMATS = {
    **dict.fromkeys(["rows", "good", "bad"], "#,##0"),
    **dict.fromkeys(["share", "bad_rate", "probability"], "0.00%"),
    **dict.fromkeys(["woe", "iv", "coefficient", "standard_error", "z", "p_value"], "0.0000"),
}
HEADINGS = {"woe": "WOE", "iv": "IV", "z": "z", "p_value": "p-value"}
WIDEST = 50
RED, GREEN = "#F4B6AE", "#B5DDB8"


def workbook(card: PointsModel, table: pd.DataFrame, bands: dict[str, float], reasons: Reasons) -> bytes:
    buffer, scale = io.BytesIO(), card.scale
    settings = {
        "Points at the base odds": scale.base,
        "Good rows for each bad one at those points": scale.odds,
        "Points that double the odds": scale.double,
        "A higher score is": scale.higher_is,
        **{f"Lowest score of band: {name}": lowest for name, lowest in bands.items()},
    }
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same card gives the same bytes
        sheet, at = _sheet(book, "Card", table), len(table.columns) - 1
        low, high = (RED, GREEN) if scale.higher_is == "safer" else (GREEN, RED)
        colours = {
            "min_color": low,
            "mid_color": "#FFFFFF",
            "max_color": high,
            "mid_type": "num",
            "mid_value": 0,
        }
        sheet.conditional_format(2, at, len(table), at, {"type": "3_color_scale", **colours})
        sheets = {
            "Coefficients": card.by_card(Card.coefficients),
            "Categories": card.by_card(_categories),
            "Reason codes": card.by_card(lambda each: reason_table(each, reasons)),
        }
        for title, frame in sheets.items():
            if len(frame):
                _sheet(book, title, frame)
        _sheet(book, "Scale", pd.DataFrame(settings.items(), columns=["setting", "value"]))
    return buffer.getvalue()


def _categories(card: Card) -> pd.DataFrame:
    """A row each, since a bin can hold more of them than a cell can show."""
    rows = [
        (name, level, points)
        for name, bins in card.bins.by_column.items()
        for group, points in zip(bins.cuts.groups or [], card.bin_points[name].tolist(), strict=False)
        for level in group
    ]
    return pd.DataFrame(rows, columns=["column", "category", "points"])


def _sheet(book: Any, title: str, frame: pd.DataFrame) -> Any:
    """A rule marks each change of column. Text is always written as text, never as a formula."""
    sheet = book.add_worksheet(title)
    heading = book.add_format({"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F"})
    starts = frame.get("column", frame.iloc[:, 0]).pipe(lambda names: names.ne(names.shift())).tolist()
    for at, (name, column) in enumerate(frame.items()):
        look = {"num_format": FORMATS.get(name, "General"), "text_wrap": name in ("bin", "reason"), "valign": "top"}
        styles = [book.add_format(look | {"top": int(top), "bold": top and not at}) for top in (False, True)]
        longest = max(len(value) if isinstance(value, str) else 10 for value in [name, *column])
        sheet.set_column(at, at, min(longest + 2, WIDEST))
        sheet.write_string(0, at, HEADINGS.get(name, name.replace("_", " ").capitalize()), heading)
        for row, (value, start) in enumerate(zip(column, starts, strict=True), 1):
            if isinstance(value, str):
                sheet.write_string(row, at, value, styles[start])
            else:
                sheet.write(row, at, value if math.isfinite(value) else None, styles[start])
    sheet.freeze_panes(1, 0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)
    return sheet
