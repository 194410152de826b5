"""Reading the files that a draft is made from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import excel
from risk_pipeline.inputs.pieces import Hints, pieces, table_name
from risk_pipeline.workflow.sections.sources import Source


@dataclass(frozen=True, eq=False)
class File:
    source: Source
    frame: pd.DataFrame
    where: str  # its name in messages
    doubts: dict[str, str]  # by column, why a run could not read it as it is

    @property
    def name(self) -> str:
        return table_name([self.source])

    def key(self, date_format: str | None = None) -> Any:
        """As a workflow file names it."""
        source = self.source.model_copy(update={"date_format": date_format}) if date_format else self.source
        settings = source.model_dump(exclude_defaults=True)
        return settings if len(settings) > 1 else source.path


def sources_in(path: Path | str, project: Path, reading: dict[str, Any]) -> list[Source]:
    """One for the file, or one for each sheet of a workbook."""
    written = str(path)
    if "://" not in written:
        whole, project = Path(path).absolute(), project.absolute()
        written = (whole.relative_to(project) if whole.is_relative_to(project) else whole).as_posix()
    try:
        source = Source(path=written, **reading)
    except ValidationError as failure:
        raise UserError(f"{failure.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    sheets = [] if source.sheet else excel.sheet_names(project / written)
    return [source.model_copy(update={"sheet": sheet}) for sheet in sheets if len(sheets) > 1] or [source]


def read(source: Source, project: Path, label: str | None = None) -> File:
    """The source gains the order that its dates show, which a file of days 1 to 12 would leave open."""
    found = pieces(source, project)
    tables = [piece.read(Hints(expected=(label,) if label else (), lenient=True)) for piece in found]
    notes = [table.schema.metadata or {} for table in tables]
    orders = {order for each in notes for order in json.loads(each.get(b"day_first", "[]"))}
    doubts = {name: why for each in notes for name, why in json.loads(each.get(b"doubts", "{}")).items()}
    source = source.model_copy(update={"day_first": orders.pop()}) if len(orders) == 1 else source
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:  # files that disagree on a type; the run reconciles them
        table = max(tables, key=len)
    return File(source, table.to_pandas(split_blocks=True), found[0].name, doubts)
