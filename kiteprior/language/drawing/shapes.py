"""SVG fragments. They use no ids, classes or style sheets, so they cannot clash with a page around them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from kiteprior.language.drawing.diagram import EDGE_COLOUR, INK, LAG_COLOUR, Box
from kiteprior.language.drawing.layout import BOX_HEIGHT

Point = tuple[float, float]
_LONGEST = 40  # Characters of a name that are drawn; the tooltip has all of it.
_CHIP_HEIGHT = 22.0
_LAW_NAME_X = 58.0
_FAINT = "#475569"


@dataclass(frozen=True)
class Picture:
    """Markup that lies between the origin and (width, height)."""

    markup: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:.1f} {y:.1f})">{self.markup}</g>\n'


def flow(pictures: Sequence[Picture], width: float, gap: float) -> Picture:
    """Left to right, starting a new row where `width` would be passed."""
    parts, x, y, right, bottom = [], 0.0, 0.0, 0.0, 0.0
    for picture in pictures:
        if x and x + picture.width > width:
            x, y = 0.0, bottom + gap
        parts.append(picture.at(x, y))
        right, bottom = max(right, x + picture.width), max(bottom, y + picture.height)
        x += picture.width + gap
    return Picture("".join(parts), right, bottom)


def text_width(words: str, size: float) -> float:
    """An estimate on the wide side, since the viewer chooses the font."""
    return size * sum(map(_letter_width, _shortened(words)))


def _letter_width(letter: str) -> float:
    if letter in "mwMW%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    return 0.34 if letter in "iljtfr /[].,:" else 0.72 if letter.isupper() else 0.6


def _shortened(words: str) -> str:
    return words if len(words) <= _LONGEST else words[: _LONGEST - 1] + "…"


def _text(words: str, x: float, y: float, size: float, colour: str = INK, anchor: str = "middle") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" font-size="{size}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(_shortened(words))}</text>'


def _frame(box: Box, width: float, height: float, radius: float) -> str:
    tooltip = f"{box.name}: {box.detail}" + (f". {box.description}" if box.description else "")
    size = f'width="{width:.1f}" height="{height}" rx="{radius}"'
    return f'<title>{escape(tooltip)}</title><rect {size} fill="{box.fill}" stroke="#94a3b8"/>'


def box_width(box: Box) -> float:
    return max(text_width(box.name, 12), text_width(box.detail, 10)) + 12


def variable(box: Box, width: float) -> Picture:
    words = _text(box.name, width / 2, 16, 12) + _text(box.detail, width / 2, 29, 10, _FAINT)
    return Picture(_frame(box, width, BOX_HEIGHT, 6) + words, width, BOX_HEIGHT)


def chip(box: Box) -> Picture:
    width = text_width(box.name, 11) + 12
    return Picture(
        _frame(box, width, _CHIP_HEIGHT, 6) + _text(box.name, width / 2, 15, 11), width, _CHIP_HEIGHT
    )


def law_width(box: Box) -> float:
    return _LAW_NAME_X + text_width(box.name, 12) + 6


def law(box: Box, width: float) -> Picture:
    """A square-cornered box, with a stub of line that leads to the variables beside it."""
    words = _text(box.detail, 6, 15, 10, _FAINT, "start") + _text(box.name, _LAW_NAME_X, 15, 12, INK, "start")
    stub = f'<path d="M{width:.1f} {_CHIP_HEIGHT / 2}h16" stroke="{EDGE_COLOUR}"/>'
    return Picture(_frame(box, width, _CHIP_HEIGHT, 0) + words + stub, width + 16, _CHIP_HEIGHT)


def heading(words: str, size: float) -> Picture:
    shown = words if len(words) <= 3 * _LONGEST else words[: 3 * _LONGEST] + "…"
    markup = f'<text y="{size}" font-size="{size}" font-weight="bold" fill="{INK}">{escape(shown)}</text>'
    return Picture(markup, size * sum(map(_letter_width, shown)), size + 2)


def arrow(path: str, tip: Point, direction: int, tooltip: str, lagged: bool) -> str:
    """A line and its head, which points right for a direction of 1 and left for -1."""
    colour = LAG_COLOUR if lagged else EDGE_COLOUR
    dashes = ' stroke-dasharray="5 3"' if lagged else ""
    head = f"M{tip[0]:.1f} {tip[1]:.1f}l{-7 * direction} -3v6z"
    line = f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.2"{dashes}/>'
    return f'<g><title>{escape(tooltip)}</title>{line}<path d="{head}" fill="{colour}"/></g>\n'


def lag_label(words: str, x: float, y: float) -> str:
    width = text_width(words, 10) + 4
    ground = f'<rect x="{x - width / 2:.1f}" y="{y - 6:.1f}" width="{width:.1f}" height="12" fill="#ffffff"/>'
    return ground + _text(words, x, y + 3.5, 10, LAG_COLOUR)
