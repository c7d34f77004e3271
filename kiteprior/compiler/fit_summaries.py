"""What `check` and the report show of a fit: each curve over its data, and each asset against the fleet."""

from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.equation_rows import as_fitted
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.state import EquationFit
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Curve, CurveInput, Equation

_MOST_POINTS = 600
_LINE_POINTS = 60
_LEVELS = (0.1, 0.5, 0.9)  # Of the second input, at which a curve of two is drawn.

Pairs = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class CurveSummary:
    """The measured side against the curve's first input, with all other terms held at their average."""

    law: str
    curve: str
    mode: str  # Empty unless the law is `per` modes.
    across: str  # The two axes, with their units.
    up: str
    points: Pairs  # Some of the rows. A fleet's are drawn around its pooled curve.
    lines: dict[str, Pairs]  # By the level of the second input; one with no name if there is none.

    @property
    def title(self) -> str:
        return f"{self.law}, {self.curve}" + (f", in mode {self.mode}" if self.mode else "")

    def ends(self) -> tuple[list[str], ...]:
        """The bounds as text, each to a thousandth of its axis."""
        low, high = self.bounds()
        decimals = np.maximum(2 - np.floor(np.log10(high - low)), 0).astype(int)
        return tuple(
            [f"{value:z.{own}f}" for value, own in zip(end, decimals, strict=True)] for end in (low, high)
        )

    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The lowest and the highest (across, up) of all that is drawn. They always differ."""
        drawn = np.array([pair for pairs in (self.points, *self.lines.values()) for pair in pairs])
        low, high = drawn.min(axis=0), drawn.max(axis=0)
        return low, np.where(high > low, high, low + np.abs(low) + 1)


@dataclass(frozen=True)
class AssetGap:
    """How far one asset's measured side lies above the pooled fit, on average."""

    asset: str
    rows: int
    gap: float  # In `unit`.
    unit: str
    share: float | None  # Of what is expected. None where that has no meaning, as for a temperature.

    def cells(self) -> tuple[str, str, str, str]:
        share = "" if self.share is None else f"{self.share:+.1%}"
        return self.asset, f"{self.rows:,}", f"{self.gap:+.3g} {self.unit}".rstrip(), share


class FitSummaries:
    def __init__(self, equation: Equation, fit: EquationFit, sample: Sample) -> None:
        self._equation, self._groups, self._sample = equation, fit.groups, sample
        if fit.groups is None:
            return
        side = equation.measured
        self._to_shown = (
            -side.sign / side.unit.scale
        )  # From what a term adds to the gap, to what is expected.
        gap = sample.gather(lambda each: FittedEquation(as_fitted(equation), fit, each, pooled=True).gap)
        self._measured = (sample.value(side.value) - side.unit.offset) / side.unit.scale
        self._above = -self._to_shown * gap * equation.unit.scale
        self._checked = ~np.isnan(self._above)

    def fleet(self) -> tuple[AssetGap, ...]:
        """The farthest first. Empty unless the law is `per series`."""
        if not (self._groups and self._equation.per_series):
            return ()
        assets, names = self._sample.assets()
        above, expected = self._above[self._checked], (self._measured - self._above)[self._checked]
        rows, gaps, totals, sizes = (
            np.bincount(assets[self._checked], weights, len(names))
            for weights in (None, above, expected, np.abs(expected))
        )
        unit = self._equation.measured.unit
        proportional = (np.abs(totals) > 0.9 * sizes) & (not unit.offset)
        found = [
            AssetGap(
                name,
                int(rows[at]),
                float(gaps[at] / rows[at]),
                unit.text,
                float(gaps[at] / sizes[at]) if proportional[at] else None,
            )
            for at, name in enumerate(names)
            if rows[at]
        ]
        return tuple(sorted(found, key=lambda each: -abs(each.gap))) if len(found) > 1 else ()

    def curves(self) -> tuple[CurveSummary, ...]:
        if not (self._groups and self._equation.curves):
            return ()
        modes = self._equation.per_modes
        index = self._sample.value(modes.index) if modes else np.zeros(len(self._checked))
        by_mode = {
            name: self._checked & (index == at) for at, name in enumerate(modes.names if modes else [""])
        }
        return tuple(
            self._portrait(place, curve, mode, rows)
            for place, curve in enumerate(self._equation.curves)
            for mode, rows in by_mode.items()
            if rows.any()
        )

    def _portrait(self, place: int, curve: Curve, mode: str, rows: BoolArray) -> CurveSummary:
        assert self._groups is not None
        spline = self._groups.splines[place]
        weights = self._groups.parted(self._groups.nearest(None, mode or None))[1][place]
        inputs = [self._sample.value(each.value)[rows] for each in curve.inputs]
        gain = self._to_shown * float(self._sample.value(curve.factor)[rows].mean())
        own = gain * spline.value(weights, inputs)
        level = float((self._measured - self._above)[rows].mean() - own.mean())

        def line(among: FloatArray, *second: float) -> Pairs:
            across = np.linspace(among.min(), among.max(), _LINE_POINTS)
            up = level + gain * spline.value(weights, [across, *(np.full_like(across, at) for at in second)])
            return _pairs(_shown(curve.inputs[0], across), up)

        lines = {"": line(inputs[0])} if len(inputs) == 1 else {}
        for values, second in zip(inputs[1:], curve.inputs[1:], strict=True):
            for at in np.quantile(values, _LEVELS, method="nearest"):
                near = np.abs(values - at) <= np.quantile(np.abs(values - at), 0.25)
                name = f"{second.text} {_shown(second, at):.3g} {second.unit.text}".rstrip()
                lines[name] = line(inputs[0][near], at)
        some = np.unique(np.linspace(0, len(own) - 1, _MOST_POINTS).astype(int))
        points = _pairs(_shown(curve.inputs[0], inputs[0][some]), (level + own + self._above[rows])[some])
        side, first = self._equation.measured, curve.inputs[0]
        axes = _axis(first.text, first.unit.text), _axis(side.text, side.unit.text)
        return CurveSummary(self._equation.name, " ".join(curve.text.split()), mode, *axes, points, lines)


def _shown(own: CurveInput, values: FloatArray) -> FloatArray:
    return (values - own.unit.offset) / own.unit.scale


def _pairs(across: FloatArray, up: FloatArray) -> Pairs:
    return tuple(zip(across.tolist(), up.tolist(), strict=True))


def _axis(text: str, unit: str) -> str:
    return " ".join(text.split()) + (f" [{unit}]" if unit else "")
