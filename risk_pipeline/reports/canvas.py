"""One Matplotlib figure, wiped and used again: making axes costs more than drawing a chart on them."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from risk_pipeline.reports.text import shortened, width

INK, FAINT = "#475467", "#98a2b3"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the reader's browser sets the text, in any script
    "svg.hashsalt": "",  # the same chart gives the same bytes
    "text.parse_math": False,
    "font.size": 11.5,
    "xtick.major.pad": 5,
    "font.sans-serif": ["DejaVu Sans"],
    "grid.color": "#eaecf0",
    "axes.axisbelow": True,
    "axes.titley": 1,
    "axes.edgecolor": "#d0d5dd",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left"], False),
    **dict.fromkeys(["xtick.bottom", "ytick.left"], False),
}
FONTS = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"
WIDTH, LETTER, LINE = 440, 6.9, 17  # in points


def scale(values: Any, percent: bool, steps: int = 5) -> tuple[np.ndarray, list[str]]:
    """Round ticks that cover the values, and their labels."""
    finite = np.asarray(values, dtype=np.float64)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    if high - low <= 1e-9 * abs(high):
        low, high = min(low, 0), max(high, 0) if high else 1
    whole = not percent and high - low > 1 and bool((finite == finite.round()).all())
    ticks = np.asarray(MaxNLocator(steps, steps=[1, 2, 2.5, 5, 10], integer=whole).tick_values(low, high))
    ticks[np.abs(ticks) < 1e-9 * (high - low)] = 0
    return ticks, tick_labels(ticks, percent)


def tick_labels(ticks: np.ndarray, percent: bool) -> list[str]:
    size = np.abs(ticks).max()
    unit, sign = (0.01, "%") if percent else (1e6, "M") if size >= 1e6 else (1e3, "k") if size >= 1e4 else (1, "")
    return [f"{tick / unit:,.6g}{sign}" if tick or percent else "0" for tick in ticks]


class Canvas:
    """Use it under `style()`. Margins come from the labels' lengths: a layout engine costs far more."""

    def __init__(self) -> None:
        self.figure = Figure(dpi=72)
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_autoscale_on(False)

    @staticmethod
    def style() -> Any:
        return mpl.rc_context(STYLE)

    def wipe(self) -> None:
        axes = self.axes
        for artist in [*axes.lines, *axes.collections, *axes.images, *axes.texts, *self.figure.legends]:
            artist.remove()
        self.left, self.right, self.bottom, self.height = 12.0, 22.0, 26.0, 200.0
        self.keys: dict[str, Any] = {}  # the legend's colours, by name

    def numbers(self, axis: Axis, values: Any, percent: bool, title: str = "") -> np.ndarray:
        ticks, labels = scale(values, percent)
        slack = (ticks[-1] - ticks[0]) * 0.012
        self._ticks(axis, ticks, labels, (ticks[0] - slack, ticks[-1] + slack), title, grid=True)
        return ticks

    def names(self, axis: Axis, names: Sequence[str], title: str = "") -> None:
        """Names at 0, 1, 2..., left to right or top to bottom. Crowded ones are slanted, then thinned."""
        count = max(len(names), 1)
        if axis is self.axes.yaxis:
            labels = [shortened(name, 30) for name in names]
            self._ticks(axis, np.arange(len(names)), labels, (count - 0.5, -0.5), title, grid=False)
            return
        room = WIDTH - self.left - self.right
        shown = range(0, len(names), -(-count * 13 // int(room)))
        labels = [shortened(names[at], 22) for at in shown]
        longest = max(map(width, labels), default=0) * LETTER
        slant = 0 if (longest + 2) * len(labels) < room else 35 if len(labels) <= 13 else 90
        if slant:
            self.bottom += longest * np.sin(np.radians(slant)) - 6
            self.left = max(self.left, width(labels[0]) * LETTER * np.cos(np.radians(slant)) - room / count / 2)
        self._ticks(axis, shown, labels, (-0.5, count - 0.5), title, grid=False, slant=slant)

    def _ticks(self, axis: Axis, at: Any, labels: list[str], ends: Any, title: str, grid: bool, slant: int = 0) -> None:
        axis.set_label_text(shortened(title, 60 if axis is self.axes.xaxis else 32))
        if axis is self.axes.xaxis:
            anchor: Any = {"ha": "right", "va": "center"} if slant else {"ha": "center", "va": "top"}
            axis.set_ticks(at, labels, rotation=slant, rotation_mode="anchor", **anchor)
            self.axes.set_xlim(ends)
            self.bottom += LINE * bool(title)
        else:
            axis.set_ticks(at, labels)
            self.axes.set_ylim(ends)
            self.left += max(map(width, labels), default=0) * LETTER + (LINE + 3) * bool(title)
        axis.grid(grid)

    def bars(self, at: np.ndarray, sizes: np.ndarray, thickness: float, colour: Any, flat: bool = False) -> None:
        """All in one artist, where `Axes.bar` makes one a bar."""
        across = at[:, None] + np.array([-0.5, -0.5, 0.5, 0.5]) * thickness
        along = np.nan_to_num(sizes)[:, None] * np.array([0, 1, 1, 0])
        corners: Any = np.stack([along, across] if flat else [across, along], axis=-1)
        self.axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0), autolim=False)

    def svg(self) -> str:
        height = self.height + self.bottom + 10 + self._legend()
        inner = WIDTH - self.left - self.right
        self.figure.set_size_inches(WIDTH / 72, height / 72)
        self.axes.set_position((self.left / WIDTH, self.bottom / height, inner / WIDTH, self.height / height))
        self.axes.xaxis.set_label_coords(0.5, (LINE - self.bottom) / self.height)
        self.axes.yaxis.set_label_coords((LINE - 3 - self.left) / inner, 0.5)
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            FigureCanvasSVG(self.figure).print_svg(text, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        return text.getvalue().replace("'DejaVu Sans', sans-serif", FONTS)

    def _legend(self) -> float:
        """Draws it, and gives its height."""
        if len(self.keys) < 2:
            return 0
        labels = [shortened(name, 28) for name in self.keys]
        widest_first = sorted((width(label) * LETTER + 26 for label in labels), reverse=True)
        across = int((np.cumsum(widest_first) <= WIDTH).sum())
        handles = [Patch(color=colour) for colour in self.keys.values()]
        tight: Any = {"handlelength": 0.7, "handletextpad": 0.5, "columnspacing": 1.2, "borderaxespad": 0}
        self.figure.legend(handles, labels, loc="upper center", ncols=across, frameon=False, **tight)
        return -(-len(labels) // across) * LINE + 2
