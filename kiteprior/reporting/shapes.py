"""Rows to drawing coordinates. A lane is WIDTH units wide, and no short episode is averaged away."""

import base64
import io

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import imsave
from numpy.typing import NDArray

from kiteprior.compiler.stretches import runs
from kiteprior.data.clock import times_at
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.runs.spans import JudgedSpan

WIDTH = 1000
RISK_COLOURS = ("#f6f8fb", "#a9c7e8", "#3f7fc1", "#16305e")
_TALLEST_SURFACE = 100
_TICKS = 6


def pooled(values: NDArray, reduce: np.ufunc, most: int = WIDTH) -> NDArray:
    """At most `most` entries along the first axis."""
    count = min(len(values), most)
    return reduce.reduceat(values, np.arange(count) * len(values) // count, axis=0)


def bands(flags: BoolArray) -> str:
    """An SVG path, one unit high, that covers the true rows."""
    columns = pooled(flags, np.logical_or)
    scale = WIDTH / len(columns)
    return "".join(
        f"M{start * scale:.1f} 0h{max((stop - start) * scale, 1.5):.1f}v1H{start * scale:.1f}z"
        for start, stop in runs(columns)
    )


def envelope(heights: FloatArray) -> str:
    """An SVG path around the lowest and highest height in each column, with a break where there is none."""
    low, high = pooled(heights, np.fmin), pooled(heights, np.fmax)
    across = (np.arange(len(low)) + 0.5) * WIDTH / len(low)
    outlines = []
    for start, stop in runs(~np.isnan(low)):
        points = [(across[column], high[column]) for column in range(start, stop)]
        points += [(across[column], low[column]) for column in reversed(range(start, stop))]
        outlines.append("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in points) + "z")
    return "".join(outlines)


def line(heights: FloatArray) -> str:
    """An SVG path through the heights, broken where there is none. A crowded column keeps its extremes."""
    low, high = pooled(heights, np.fmin, WIDTH // 2), pooled(heights, np.fmax, WIDTH // 2)
    across = (np.arange(len(low)) + 0.5) * WIDTH / len(low)
    strokes = []
    for start, stop in runs(~np.isnan(low)):
        points = (f"{across[at]:.0f},{y[at]:.0f}" for at in range(start, stop) for y in (low, high))
        strokes.append(f"M{' '.join(dict.fromkeys(points))}h0")
    return "".join(strokes)


def ticks(rows: int) -> list[tuple[float, int]]:
    """Per cent across, and the row that stands there."""
    chosen = np.unique(((np.arange(_TICKS) + 0.5) * rows / _TICKS).astype(int)).tolist()
    return [(100 * (row + 0.5) / rows, row) for row in chosen]


def surface_image(surface: NDArray) -> str:
    """Rows × horizons as a data address, with time across and the longest horizon on top."""
    pixels = pooled(pooled(surface, np.maximum).T, np.maximum, _TALLEST_SURFACE)
    colours, image = LinearSegmentedColormap.from_list("risk", RISK_COLOURS), io.BytesIO()
    imsave(image, pixels, vmin=0, vmax=1, cmap=colours, origin="lower", format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def when(judged: JudgedSpan, row: int) -> str:
    """The time of a row of the span, as a label."""
    series = judged.series
    (moment,) = times_at(series, np.array([series.start + (judged.span.start + row) * series.step]))
    if not series.dated:
        return f"{moment:,}"
    return f"{moment:%Y-%m-%d %H:%M}" if series.step >= 60 else f"{moment:%Y-%m-%d %H:%M:%S}"
