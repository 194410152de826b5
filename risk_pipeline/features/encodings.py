"""Frequency and combined encodings. Frequencies are those of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import group_codes
from risk_pipeline.core.sample import Origin
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.workflow.schema import Workflow


@dataclass(frozen=True)
class Encodings(Stored, tag="encodings"):
    origins: dict[str, Origin] = field(default_factory=dict)
    shares: dict[str, pd.DataFrame] = field(default_factory=dict)  # value and share, for each frequency

    def apply(self, frame: pd.DataFrame, names: list[str]) -> dict[str, Any]:
        """Frequencies as float32, with 0 for a value unseen in training; combinations as text."""
        encoded = {}
        for name in names:
            codes, values = _values(frame, self.origins[name].inputs)
            if name in self.shares:
                known = self.shares[name]
                position = pd.Index(known["value"]).get_indexer(values)
                shares = np.where(values.isna(), np.nan, np.append(known["share"], 0)[position])
                encoded[name] = shares.astype(np.float32)[codes]
            else:
                encoded[name] = values.array.take(codes)
        return encoded


def fit(frame: pd.DataFrame, workflow: Workflow, columns: list[str]) -> Encodings:
    """`columns` are those of the training rows that models may see."""
    origins, shares = {}, {}
    weight = frame[workflow.weight].to_numpy(np.float64) if workflow.weight in frame else None
    for inputs in [] if workflow.history.whole_table else workflow.encode.frequency:
        name, words = (
            f"{'_'.join(inputs)}_frequency",
            f"share of training rows with this {' and '.join(inputs)}",
        )
        origins[name] = Origin("encoding", tuple(inputs), words=words)
        codes, values = _values(frame, inputs)
        counts = pd.Series(np.bincount(codes, weight), values).groupby(level=0).sum()
        shares[name] = pd.DataFrame({"value": counts.index, "share": counts.to_numpy() / counts.sum()})
    for inputs in workflow.encode.combine:
        origins["_".join(inputs)] = Origin("encoding", tuple(inputs), words=" with ".join(inputs))
    if taken := set(origins) & set(columns):
        raise UserError(f"encode: there is already a column named '{min(taken)}'. Remove that encoding.")
    return Encodings(origins, shares)


def _values(frame: pd.DataFrame, inputs: Sequence[str]) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the distinct values, and those as text, in one letter case."""
    if absent := [name for name in inputs if name not in frame]:
        raise UserError(f"encode: column '{absent[0]}' is not among the features. Remove it from `encode`.")
    codes, distinct = pd.factorize(group_codes(frame, inputs))
    example = np.empty(len(distinct), dtype=np.int64)
    example[codes] = np.arange(len(codes))
    parts = [pc.fill_null(as_text(pa.array(frame[name].iloc[example])), "") for name in inputs]
    tidy = [pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(part)), "|", "||") for part in parts]
    values = pd.Index(pc.binary_join_element_wise(*tidy, " | ").to_pandas(), dtype="str")
    return codes, values.where(distinct != 0)
