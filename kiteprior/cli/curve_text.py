"""A fitted curve over its data, in characters."""

import numpy as np

from kiteprior.compiler.fit_summaries import CurveSummary, Pairs

_WIDTH, _HEIGHT = 64, 14
_MARKS = "#ox"


def curve_text(summary: CurveSummary) -> str:
    low, high = summary.bounds()
    canvas = np.full((_HEIGHT, _WIDTH), " ")

    def draw(pairs: Pairs, mark: str) -> None:
        across, up = np.rint((np.array(pairs) - low) / (high - low) * [_WIDTH - 1, _HEIGHT - 1]).astype(int).T
        canvas[_HEIGHT - 1 - up, across] = mark

    draw(summary.points, ".")
    for line, mark in zip(summary.lines.values(), _MARKS, strict=False):
        draw(line, mark)
    (left, bottom), (right, top) = summary.ends()
    labels = [top, *[""] * (_HEIGHT - 2), bottom]
    margin = max(map(len, labels))
    legend = ", ".join(f"{mark} {name or 'fit'}" for name, mark in zip(summary.lines, _MARKS, strict=False))
    return "\n".join(
        [
            f"{summary.title}: {summary.up} (. data, {legend})",
            *(
                f"{label:>{margin}} |{''.join(row)}".rstrip()
                for label, row in zip(labels, canvas, strict=True)
            ),
            f"{'':>{margin}} +{'-' * _WIDTH}",
            f"{'':>{margin}}  {left}{summary.across:^{_WIDTH - len(left + right)}}{right}",
        ]
    )
