"""Choosing between the ways in which a column of numbers or dates can be read."""

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Ambiguous, Cells
from risk_pipeline.inputs.kinds import Column
from risk_pipeline.names import fold


class Choice:
    """Each reading holds the column's distinct values, with null for those that cannot be read in that way."""

    def __init__(
        self, name: str, values: Column, distinct: pa.Array, readings: dict[str, pa.Array], needed: bool, cells: Cells
    ) -> None:
        self.name, self.values, self.distinct, self.readings = name, values, distinct, readings
        self.needed, self.cells, self.positions = needed, cells, pc.index_in(values, distinct)
        self.fewest = min(reading.null_count for reading in readings.values())
        self.fitting = [key for key, reading in readings.items() if reading.null_count == self.fewest]

    def made(
        self, convention: str, given: str | None, usual: str | None, doubt: str, stray: tuple[str, str]
    ) -> Column | None:
        """The reading that the setting, the column, the file or earlier files call for. None means text."""
        first, cells = self.readings[self.fitting[0]], self.cells
        if not self.needed and not self._has_few_strays(first):
            return None
        rivals = [self.readings[key] for key in self.fitting if not self.readings[key].equals(first)]
        if not given and len(self.fitting) == 1:
            cells.shown[convention].add(self.fitting[0])
        choice = given or (cells.convention(convention, self.fitting, usual) if rivals else self.fitting[0])
        if not choice and not self.fewest:
            position = pc.index(pc.not_equal(first, rivals[0]).take(self.positions), True).as_py()
            raise Ambiguous(f"{cells.place(self.name, position)}: '{self.values[position]}' {doubt}")
        reading = self.readings[choice or self.fitting[0]]
        column = reading.take(self.positions)
        if reading.null_count:
            strays = pc.and_(pc.is_null(column), pc.is_valid(self.values))
            position, count = pc.index(strays, True).as_py(), pc.sum(strays).as_py()
            more = f" (nor are {count - 1:,} more)" if count > 1 else ""
            may_be_codes = not self.needed or (cells.rule(self.name) and fold(self.name) != cells.hints.time)
            codes = " If the column holds codes, list it under `categories` and run the workflow." * bool(may_be_codes)
            remedy = cells.hints.remedies.get(fold(self.name), stray[1] + codes)
            value = self.values[position].as_py()[:60]
            raise UserError(f"{cells.place(self.name, position)}: '{value}' is not {stray[0]}{more}. {remedy}")
        return column

    def _has_few_strays(self, reading: pa.Array) -> bool:
        """Whether the values that did not parse are slips or words for no value, and not a sign of text."""
        rows = len(self.positions) - self.positions.null_count
        strays = pc.sum(reading.is_null().take(self.positions)).as_py()
        if strays <= max(1, rows // 50) and 2 * strays < rows:
            return True
        are_words = not pc.any(pc.match_substring_regex(self.distinct.filter(reading.is_null()), r"\d")).as_py()
        return len(reading) > 30 + reading.null_count * are_words and (
            reading.null_count <= 3 or (are_words and 2 * strays < rows)
        )
