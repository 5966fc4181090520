"""Drawing primitives: Matplotlib rasterizes antialiased shapes, and Pillow draws text.

Matplotlib's text is several times slower. It wraps only at spaces, and parses mathtext while
wrapping even with parse_math=False.
"""

from bisect import bisect
from collections.abc import Sequence
from functools import cache

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.patches import ArrowStyle, BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image, ImageDraw, ImageFont

from relvqa.explain.text import to_single_line

MAX_LINE_LENGTH = 400  # no line fits more characters, and they are slow to measure
ARROW_STYLE = ArrowStyle.Simple(head_length=14, head_width=13, tail_width=3)


@cache
def load_font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans, since Pillow's default font has few non-ASCII glyphs."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/{name}", size)


def truncate_text(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    text = to_single_line(text)[:MAX_LINE_LENGTH]
    if font.getlength(text) <= width:
        return text
    return text[: _count_fitting_characters(text, font, width - font.getlength("…"))].rstrip() + "…"


def wrap_text(text: str, font: ImageFont.FreeTypeFont, width: float, max_lines: int) -> list[str]:
    """Break at a space if there is one, else between characters: not every script has spaces."""
    lines, rest = list[str](), to_single_line(text)[: max_lines * MAX_LINE_LENGTH]
    while len(lines) < max_lines - 1 and font.getlength(rest) > width:
        count = _count_fitting_characters(rest, font, width)
        count = space if (space := rest.rfind(" ", 0, count + 1)) > 0 else count
        lines, rest = [*lines, rest[:count]], rest[count:].lstrip()
    return [*lines, truncate_text(rest, font, width)]


def _count_fitting_characters(text: str, font: ImageFont.FreeTypeFont, width: float) -> int:
    return bisect(range(1, len(text) + 1), width, key=lambda count: font.getlength(text[:count]))


class Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image, self._draw = image, ImageDraw.Draw(image)

    def draw_text(
        self, x: float, y: float, text: str, font: ImageFont.FreeTypeFont, color: str
    ) -> None:
        """The text is left-aligned at `x` and vertically centered on `y`."""
        self._draw.text((round(x), round(y)), text, color, font, anchor="lm")

    def draw_box(self, box: Sequence[float], color: str, width: int) -> None:
        """A white outline keeps the box visible on any background."""
        x1, y1, x2, y2 = map(round, box)
        self._draw.rectangle([x1 - 1, y1 - 1, x2 + 1, y2 + 1], outline="white", width=width + 2)
        self._draw.rectangle([x1, y1, x2, y2], outline=color, width=width)

    def draw_line(self, start: Sequence[float], end: Sequence[float], color: str) -> None:
        self._draw.line([*start, *end], color, width=2)

    def draw_rounded_rectangle(self, box: Sequence[float], color: str, radius: int) -> None:
        x1, y1, x2, y2 = map(round, box)
        self._fill_path(BoxStyle.Round(0, radius)(x1, y1, x2 - x1, y2 - y1, 1), color)

    def draw_marker(self, point: np.ndarray, color: str) -> None:
        self._fill_path(Path.circle(tuple(point), 6), "white")
        self._fill_path(Path.circle(tuple(point), 4), color)

    def draw_arrow(self, points_P2: np.ndarray, color: str, outline_color: str) -> None:
        """`points_P2` are an odd number of evenly spaced samples of a quadratic Bézier curve."""
        start, middle, end = points_P2[[0, len(points_P2) // 2, -1]]
        if (start == end).all():  # the arrow would have no direction
            return
        control = 2 * middle - (start + end) / 2
        curve = Path([start, control, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        arrow, _ = ARROW_STYLE(curve, 1, 0)
        self._fill_path(arrow, outline_color, stroke_width=3)
        self._fill_path(arrow, color)

    def _fill_path(self, path: Path, color: str, stroke_width: int = 0) -> None:
        vertices_V2 = np.asarray(path.vertices)
        left, top = np.floor(vertices_V2.min(axis=0) - stroke_width).astype(int).tolist()
        right, bottom = np.ceil(vertices_V2.max(axis=0) + stroke_width).astype(int).tolist()
        renderer = RendererAgg(right - left, bottom - top, dpi=72)
        context = renderer.new_gc()
        context.set_linewidth(stroke_width)
        transform = Affine2D().translate(-left, -bottom).scale(1, -1)  # Agg's y axis points up
        renderer.draw_path(context, path, transform, (0, 0, 0))
        mask = Image.fromarray(np.asarray(renderer.buffer_rgba())[..., 3])
        self.image.paste(color, (left, top), mask)
