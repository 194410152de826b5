"""The terms that the recipe proposes for numbers: logarithms, squares, splines and products."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored

RANKS = np.array([0.002, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.998])
MOST_CURVED, MOST_MULTIPLIED = 30, 6  # of the strongest numbers
# A term's size sets how hard the one penalty holds it back. A spline's ramps are thus smoothed.
DEVIATIONS = {"log": 0.3, "square": 0.1, "product": 0.1}
RAMP_HEIGHT = 0.25


@dataclass(frozen=True)
class Quantiles(Stored, tag="quantiles"):
    knots: np.ndarray
    ranks: np.ndarray
    special: np.ndarray

    @classmethod
    def fit(cls, column: pd.Series, weight: np.ndarray, special: list[float]) -> "Quantiles | None":
        codes = np.array(special, dtype=column.dtype).astype(np.float64)
        values = column.to_numpy(np.float64)
        ordinary = ~np.isnan(values) & ~np.isin(values, codes) & (weight > 0)
        if not ordinary.any():
            return None
        quantiles = np.quantile(values[ordinary], RANKS, weights=weight[ordinary], method="inverted_cdf")
        knots, position = np.unique(quantiles, return_inverse=True)
        return cls(knots, np.bincount(position, RANKS) / np.bincount(position), codes) if len(knots) > 1 else None

    @property
    def median(self) -> float:
        return float(self.knots[np.abs(self.ranks - 0.5).argmin()])

    @property
    def is_skewed(self) -> bool:
        return bool(self.knots[-1] - self.median > 3 * (self.median - self.knots[0]))

    def clean(self, column: pd.Series) -> np.ndarray:
        """Values within the knots. Gaps and special values, which have flags already, take the median."""
        values = column.to_numpy(np.float64)
        aside = np.isnan(values) | np.isin(values, self.special)
        return np.where(aside, self.median, np.clip(values, self.knots[0], self.knots[-1]))


@dataclass(frozen=True)
class Curve(Stored, tag="curve"):
    name: str
    kind: str
    columns: list[str]
    knot: int = 0  # where a ramp begins
    centre: float = 0.0
    scale: float = 1.0

    def values(self, clean: dict[str, np.ndarray], quantiles: dict[str, Quantiles]) -> np.ndarray:
        x, own = clean[self.columns[0]], quantiles[self.columns[0]]
        if self.kind == "ramp":
            raw = np.interp(x, own.knots[self.knot : self.knot + 2], [0, 1])
        elif self.kind == "log":
            raw = np.log1p((x - own.knots[0]) / (max(own.median, own.knots[1]) - own.knots[0]))
        elif self.kind == "square":
            raw = np.square((x - own.median) / (own.knots[-1] - own.knots[0]))
        else:
            ranks = [np.interp(clean[c], quantiles[c].knots, quantiles[c].ranks) - 0.5 for c in self.columns]
            raw = ranks[0] * ranks[1]
        return (raw - self.centre) * self.scale


@dataclass(frozen=True)
class Curves(Stored, tag="curves"):
    quantiles: dict[str, Quantiles]
    curves: list[Curve]

    @classmethod
    def fit(cls, sample: Sample, numbers: list[str], additions: list[str]) -> "Curves":
        """`numbers` are in order of strength."""
        found = {
            name: Quantiles.fit(sample.X[name], sample.weight, sample.special_values.get(name, []))
            for name in numbers[:MOST_CURVED]
        }
        quantiles = {name: each for name, each in found.items() if each}
        curves = [curve for addition in additions for curve in _proposed(addition, quantiles)]
        quantiles = {name: quantiles[name] for curve in curves for name in curve.columns}
        raw = cls(quantiles, curves).apply(sample.X)
        centres = np.average(raw, axis=0, weights=sample.weight) if curves else np.empty(0)
        deviations = np.sqrt(sample.weight @ np.square(raw - centres) / sample.weight.sum())
        scaled = [
            replace(c, centre=centre, scale=RAMP_HEIGHT if c.kind == "ramp" else DEVIATIONS[c.kind] / deviation)
            for c, centre, deviation in zip(curves, centres, deviations, strict=True)
            if deviation > 1e-9
        ]
        return cls(quantiles, scaled)

    def apply(self, X: pd.DataFrame) -> np.ndarray:
        clean = {name: each.clean(X[name]) for name, each in self.quantiles.items()}
        out = np.empty((len(X), len(self.curves)), order="F")
        for at, curve in enumerate(self.curves):
            out[:, at] = curve.values(clean, self.quantiles)
        return out


def _proposed(addition: str, quantiles: dict[str, Quantiles]) -> list[Curve]:
    varied = {name: each for name, each in quantiles.items() if len(each.knots) > 2}
    if addition == "transforms":
        return [
            Curve(f"log of {name}", "log", [name]) if each.is_skewed else Curve(f"{name}²", "square", [name])
            for name, each in varied.items()
        ]
    if addition == "splines":
        return [
            Curve(f"{name} from {low:.7g} to {high:.7g}", "ramp", [name], knot)
            for name, each in varied.items()
            for knot, (low, high) in enumerate(itertools.pairwise(each.knots))
        ]
    pairs = itertools.combinations(list(quantiles)[:MOST_MULTIPLIED], 2) if addition == "products" else ()
    return [Curve(" × ".join(pair), "product", list(pair)) for pair in pairs]
