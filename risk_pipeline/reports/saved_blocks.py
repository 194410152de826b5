"""A report's blocks as JSON, for documents that are made from it later. It is far quicker than `stored.dumps`."""

import json
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.reports.page import Sections

BLOCKS: dict[str | None, Any] = {kind.tag: kind for kind in (Table, Chart, Note)}


def to_json(sections: Sections, earlier: str | bytes = "{}") -> str:
    """`earlier` is the JSON of a report in which these sections replace those of the same titles."""
    records = {title: [{"block": block.tag} | vars(block) for block in blocks] for title, blocks in sections.items()}
    return json.dumps(json.loads(earlier) | records, default=_plain, ensure_ascii=False)


def from_json(text: str | bytes) -> Sections:
    return {title: list(map(_block, records)) for title, records in json.loads(text).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [(name, column.tolist()) for name, column in value.items()]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value).removesuffix(" 00:00:00")


def _block(record: dict[str, Any]) -> ReportBlock:
    if "frame" in record:
        record["frame"] = pd.DataFrame(dict(record["frame"]))
    return BLOCKS[record.pop("block")](**record)
