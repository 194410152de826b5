"""Axes, ticks and a legend around a chart's shapes. Margins come from the lengths of the labels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from risk_pipeline.core.report_blocks import heading
from risk_pipeline.reports.shapes import Drawing, Shape
from risk_pipeline.reports.text import shortened, width

INK, FAINT, GRID = "#475467", "#98a2b3", "#eaecf0"
WIDTH, FONT, LETTER, LINE = 440, 12, 6.9, 17  # in points
Axis = Literal["x", "y"]


def scale(values: Any, percent: bool, steps: int = 5) -> tuple[np.ndarray, list[str]]:
    """Round ticks that cover the values, and their labels."""
    finite = np.asarray(values, dtype=np.float64)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    if high - low <= 1e-9 * abs(high):
        low, high = min(low, 0), max(high, 0) if high else 1
    whole = not percent and high - low > 1 and bool((finite == finite.round()).all())
    least = (high - low) / steps
    sizes = (size * 10.0 ** math.floor(math.log10(least)) for size in (1, 2, 2.5, 5, 10))
    step = next((s for s in sizes if s >= least * (1 - 1e-9) and not (whole and s % 1)), 1)
    ticks = np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1) * step
    return ticks, tick_labels(ticks, percent)


def tick_labels(ticks: np.ndarray, percent: bool) -> list[str]:
    size = np.abs(ticks).max()
    unit, sign = (0.01, "%") if percent else (1e6, "M") if size >= 1e6 else (1e3, "k") if size >= 1e4 else (1, "")
    return [f"{tick / unit:z,.8f}".rstrip("0").rstrip(".") + sign * bool(tick or percent) for tick in ticks]


class Canvas:
    """Set both axes with `numbers` or `names`, and add shapes in the data's own units."""

    def __init__(self) -> None:
        self.left, self.right, self.bottom, self.height = 12.0, 22.0, 26.0, 190.0
        self.keys: dict[str, str] = {}  # the legend's colours, by name
        self._ends: dict[Axis, tuple[float, float]] = {}
        self._titles: dict[Axis, str] = {}
        self._shapes: list[tuple[Shape, tuple[float, float]]] = []  # with an offset in points
        self._grid: dict[Axis, np.ndarray] = {}
        self._labels: list[tuple[Axis, float, str, int]] = []

    def numbers(self, axis: Axis, values: Any, percent: bool, title: str = "") -> np.ndarray:
        for steps in (5, 3, 2):
            ticks, labels = scale(values, percent, steps)
            if (
                axis == "y"
                or (max(map(width, labels)) * LETTER + 8) * (len(ticks) - 1) < WIDTH - self.left - self.right
            ):
                break
        slack, self._grid[axis] = (ticks[-1] - ticks[0]) * 0.012, ticks
        self._ticks(axis, ticks, labels, (ticks[0] - slack, ticks[-1] + slack), title)
        return ticks

    def names(self, axis: Axis, names: Sequence[str], title: str = "") -> None:
        """Names at 0, 1, 2..., left to right or top to bottom. Crowded ones are slanted, then thinned."""
        count = max(len(names), 1)
        if axis == "y":
            self._ticks(axis, range(len(names)), [shortened(name, 30) for name in names], (count - 0.5, -0.5), title)
            return
        room = WIDTH - self.left - self.right
        shown = range(0, len(names), -(-count * 13 // int(room)))
        labels = [shortened(names[at], 22) for at in shown]
        longest = max(map(width, labels), default=0) * LETTER
        slant = 0 if (longest + 9) * len(labels) < room else 35 if len(labels) <= 13 else 90
        if slant:
            self.bottom += longest * np.sin(np.radians(slant)) - 6
            self.left = max(self.left, width(labels[0]) * LETTER * np.cos(np.radians(slant)) - room / count / 2)
        self._ticks(axis, shown, labels, (-0.5, count - 0.5), title, slant)

    def _ticks(self, axis: Axis, at: Any, labels: list[str], ends: Any, title: str, slant: int = 0) -> None:
        self._ends[axis], self._titles[axis] = ends, shortened(heading(title), 60 if axis == "x" else 32)
        self._labels += [(axis, place, label, slant) for place, label in zip(at, labels, strict=True)]
        if axis == "x":
            self.bottom += LINE * bool(title)
        else:
            self.left += max(map(width, labels), default=0) * LETTER + (LINE + 3) * bool(title)

    def add(self, kind: Any, x: Any, y: Any, colour: str, offset: tuple[float, float] = (0, 0), **look: Any) -> None:
        """Arrays of two dimensions give one piece of the shape for each row."""
        points = np.stack(np.broadcast_arrays(np.atleast_1d(x), y), axis=-1).astype(np.float64)
        if points.ndim == 3:
            points = np.concatenate([points, np.full((len(points), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        self._shapes.append((Shape(kind, points, colour, **look), offset))

    def bars(self, at: np.ndarray, sizes: np.ndarray, thickness: float, colour: str, flat: bool = False) -> None:
        across = at[:, None] + np.array([-0.5, -0.5, 0.5, 0.5]) * thickness
        along = np.nan_to_num(sizes)[:, None] * np.array([0, 1, 1, 0])
        self.add("area", along if flat else across, across if flat else along, colour)

    def rules(self, axis: Axis, at: Any, colour: str, **look: Any) -> None:
        """Lines across the whole chart, at these values of an axis."""
        values, ends = np.asarray(at, dtype=np.float64)[:, None], np.array(self._ends["y" if axis == "x" else "x"])
        self.add("line", values if axis == "x" else ends, ends if axis == "x" else values, colour, **look)

    def beside(self, y: float, text: str, colour: str) -> None:
        """A label of a second axis, on the right."""
        self.add("text", self._ends["x"][1], y, colour, (6, 0), text=text, anchor="start", size=FONT)

    def drawing(self) -> Drawing:
        content, self._shapes = self._shapes, []
        self._frame()
        legend, top = self._legend()
        (x0, x1), (y0, y1) = self._ends["x"], self._ends["y"]
        stretch = np.array([(WIDTH - self.left - self.right) / (x1 - x0), -self.height / (y1 - y0)])
        corner = np.array([self.left, top + self.height])
        placed = [
            replace(shape, points=(shape.points - (x0, y0)) * stretch + corner + offset)
            for shape, offset in self._shapes + content
        ]
        return Drawing(WIDTH, top + self.height + self.bottom, placed + legend)

    def _frame(self) -> None:
        (x0, x1), (y0, y1) = self._ends["x"], self._ends["y"]
        for axis, ticks in self._grid.items():
            self.rules(axis, ticks, GRID)
        self.rules("y", [y0], "#d0d5dd")
        for axis, at, text, slant in self._labels:
            if axis == "x":
                anchor = "end" if slant else "middle"
                self.add("text", at, y0, INK, (0, 9 if slant else 14), text=text, size=FONT, slant=slant, anchor=anchor)
            else:
                self.add("text", x0, at, INK, (-6, 0), text=text, size=FONT, anchor="end")
        self.add("text", (x0 + x1) / 2, y0, INK, (0, self.bottom - 11), text=self._titles["x"], size=FONT)
        self.add("text", x0, (y0 + y1) / 2, INK, (10 - self.left, 0), text=self._titles["y"], size=FONT, slant=90)

    def _legend(self) -> tuple[list[Shape], float]:
        """Its shapes, and the height that they take."""
        shapes, x, y = [], 12.0, 9.0
        for name, colour in self.keys.items() if len(self.keys) > 1 else ():
            if not name:  # a lone series is named by its axis
                continue
            label = shortened(name, 28)
            if x + (length := width(label) * LETTER + 30) > WIDTH:
                x, y = 12, y + LINE
            shapes.append(Shape("dots", np.array([[x, y]]), colour, 9))
            shapes.append(Shape("text", np.array([[x + 9, y]]), INK, FONT, text=label, anchor="start"))
            x += length
        return shapes, y + LINE * bool(shapes) + 1
