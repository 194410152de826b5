"""A drawing as plain shapes, and the two kinds of image that are made from it."""

import io
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import numpy as np

FONTS = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"


@dataclass(frozen=True)
class Shape:
    kind: Literal["line", "area", "dots", "text"]
    points: np.ndarray  # x and y, from the top left. In a line or an area, a row of NaN starts a new piece
    colour: str
    size: float = 1  # a line's width, a dot's diameter or a font's size
    opacity: float = 1
    dashed: bool = False
    text: str = ""
    anchor: Literal["start", "middle", "end"] = "middle"
    slant: int = 0  # in degrees, against the clock


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    shapes: list[Shape]

    def svg(self) -> str:
        """The reader's browser sets the text, in any script."""
        size = (
            f'width="{self.width:.0f}pt" height="{self.height:.0f}pt" viewBox="0 0 {self.width:.0f} {self.height:.0f}"'
        )
        style = f'font-family="{FONTS}" stroke-linejoin="round"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(map(_element, self.shapes))}</svg>'

    def png(self) -> bytes:
        from matplotlib.figure import Figure  # here, since importing it takes longer than drawing a whole report

        figure = Figure((self.width / 72, self.height / 72), dpi=200)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, self.width), ylim=(self.height, 0))
        axes.set_axis_off()
        for order, shape in enumerate(self.shapes):
            look: dict[str, Any] = {"color": shape.colour, "alpha": shape.opacity, "zorder": order}
            if shape.kind == "text":
                look |= {"ha": {"start": "left", "middle": "center", "end": "right"}[shape.anchor], "va": "center"}
                look |= {"rotation": shape.slant, "rotation_mode": "anchor", "parse_math": False}
                axes.text(shape.points[0, 0], shape.points[0, 1], shape.text, size=shape.size * 0.85, **look)
            elif shape.kind == "dots":
                axes.plot(*shape.points.T, "o", markersize=shape.size, markeredgewidth=0, **look)
            elif shape.kind == "line":
                axes.plot(*shape.points.T, "--" if shape.dashed else "-", linewidth=shape.size, **look)
            else:
                axes.fill(*shape.points.T, linewidth=0, **look)
        figure.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def _element(shape: Shape) -> str:
    if shape.kind == "text":
        x, y = shape.points[0]
        place = f'transform="translate({x:.1f} {y:.1f}) rotate({-shape.slant})" dy=".35em" text-anchor="{shape.anchor}"'
        return f'<text {place} font-size="{shape.size}" fill="{shape.colour}">{escape(shape.text)}</text>'
    steps, move = [], "M"
    for x, y in shape.points.round(1).tolist():
        if x != x or y != y:
            move = "M"
        else:  # a dot is a line of no length, with round ends
            steps.append(f"M{x} {y}h0" if shape.kind == "dots" else f"{move}{x} {y}")
            move = "L"
    paint = (
        f'fill="none" stroke="{shape.colour}" stroke-width="{shape.size}"' + ' stroke-dasharray="4 4"' * shape.dashed
    )
    paint = f'fill="{shape.colour}"' if shape.kind == "area" else paint
    ends = ' stroke-linecap="round"' * (shape.kind == "dots")
    return f'<path d="{"".join(steps)}" {paint}{ends} opacity="{shape.opacity}"/>'
