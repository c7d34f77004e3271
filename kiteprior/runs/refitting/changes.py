"""What a refit changed, in the units that the user wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kiteprior.checking.own_units import coefficients
from kiteprior.data.series import IntArray
from kiteprior.language.spec import Constraint, Equation
from kiteprior.monitoring.sensitivity import sensitivities
from kiteprior.runs.refitting.groups import Key
from kiteprior.runs.refitting.replay import Replay

OFFSET, LIMIT, ROWS_BROKEN, PATIENCE = "offset", "limit", "rows broken", "may fail for"
_ENDS_AND_MIDDLE = ((0.0, 0.2), (0.4, 0.6), (0.8, 1.0))  # Of a curve's rows, in order of its input.


@dataclass(frozen=True)
class Figure:
    name: str
    before: float | None  # None where the law could not be checked.
    after: float | None
    unit: str


@dataclass(frozen=True)
class Change:
    law: str
    asset: str | None  # None where all assets share the fit, as for `mode`.
    mode: str | None
    rows: int
    figures: tuple[Figure, ...]

    def figure(self, name: str) -> Figure:
        return next(figure for figure in self.figures if figure.name == name)


def change_of(law: Constraint, key: Key, rows: IntArray, before: Replay, after: Replay) -> Change:
    old, new = (dict(_figures(law, key, replay, rows)) for replay in (before, after))
    figures = (Figure(name, old.get(name, (None,))[0], *own) for name, own in new.items())
    return Change(law.name, *key, len(rows), tuple(figures))


def _figures(
    law: Constraint, key: Key, replay: Replay, rows: IntArray
) -> Iterator[tuple[str, tuple[float | None, str]]]:
    run, trace = replay.run, replay.trace(law)
    if not isinstance(law, Equation):
        (own,) = (each for each in sensitivities(run.spec, run.state, run.monitor) if each.law == law.name)
        yield PATIENCE, (own.sudden and own.sudden - 1, "rows")
    elif (fit := run.state.equations[law.name]).coefficients is not None:
        unit = law.measured.unit.text
        fitted = fit.groups.parted(fit.groups.nearest(*key))[0] if fit.groups else fit.coefficients
        for each in coefficients(law, fitted):
            yield "constant" if each.term == "1" else f"coefficient of {each.term}", (each.value, each.unit)
        for place, band in _bands(law, replay, rows):
            yield f"expected at {place}", (float(trace.expected[band].mean()), unit)
        yield OFFSET, (float(np.median(trace.offset[rows])), unit)
        limits = trace.limit[rows][~np.isnan(trace.limit[rows])]  # It has none in weather that it never saw.
        yield LIMIT, (float(np.median(limits)) if len(limits) else None, unit)
    yield ROWS_BROKEN, (100 * float(trace.broken[rows].mean()), "%")


def _bands(law: Equation, replay: Replay, rows: IntArray) -> Iterator[tuple[str, IntArray]]:
    """A curve's weights mean nothing to a reader, so it is shown by what the law expects along it."""
    for curve in law.curves:
        own = curve.inputs[0]
        values = (replay.value(own.value)[rows] - own.unit.offset) / own.unit.scale
        for shares in _ENDS_AND_MIDDLE:
            low, high = np.quantile(values, shares)
            band = (values >= low) & (values <= high)
            yield f"{own.text} {values[band].mean():.3g} {own.unit.text}".rstrip(), rows[band]
