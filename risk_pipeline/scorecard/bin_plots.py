"""The report's charts of bins, for a notebook."""

import html
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.reports.images import image
from risk_pipeline.reports.text import for_page

SHARES = ["share", "bad rate"]


@dataclass(frozen=True)
class BinPlots:
    """A notebook displays it, and `html()` gives it as a page."""

    charts: list[Chart]

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Collection[str]) -> "BinPlots":
        """From a table of bins, for these columns or for all."""
        table = table[table["rows"] > 0]
        if absent := [name for name in columns if name not in table["column"].to_numpy()]:
            raise UserError(f"There are no bins of '{absent[0]}'. {suggestion(absent[0], table['column'])}")
        shown = table[table["column"].isin(columns)] if columns else table
        return cls([
            Chart(" in ".join(names), "bins", for_page(own.reset_index(), 60), "bin", SHARES, percent=SHARES)
            for names, own in shown.groupby(list(shown.filter(["column", "segment"])), sort=False)
        ])  # fmt: skip

    def html(self) -> str:
        titles = (html.escape(chart.title) for chart in self.charts)
        pairs = zip(titles, map(image, self.charts), strict=True)
        return "".join(f'<h4>{title}</h4><img src="{source}" alt="Bins of {title}">' for title, source in pairs)

    _repr_html_ = html
