"""The values of terms on a sample of the training rows, each in units of its own spread."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.regression import deviation
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.splines import Spline
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.drafting.suggesting.history import FEWEST_ROWS, History
from kiteprior.drafting.suggesting.terms import Form, Term, reading
from kiteprior.language.spec import Variable
from kiteprior.language.units import parse_unit

_MOST_DECIMALS = 6

_MOST_ROWS = 6000
_MOST_ASSETS = 20  # Of a fleet, so that each keeps enough rows for a fit of its own.
_CURVE_PIECES = 8
_BEND = 2e-3
_SELDOM = 0.05
_OF_ONE_ROW = (Form.READING, Form.SQUARE, Form.PRODUCT, Form.CURVE)
_CACHED_TERMS = 4000


@dataclass(frozen=True, eq=False)
class Columns:
    values: FloatArray  # Columns × rows; NaN where the term is missing.
    known: BoolArray
    centre: float  # SI, of the first column, as is `spread`.
    spread: float  # Zero if it never moves.


class Readings:
    """Rows are in order of time, series after series."""

    def __init__(self, history: History) -> None:
        self.history, self.spec = history, history.spec
        self.variables: dict[str, Variable] = {each.name: each for each in self.spec.variables}
        self.sample = Sample(self.spec, history.dataset, _thinned(history))
        self.rows = len(self.sample)
        # Side by side in one series, these rows serve any term that reads no other row.
        table = np.array([self.sample.column(index) for index in range(len(self.variables))]).T
        self._same_row = Evaluator(self.spec, replace(history.dataset.series[0], values=table))
        self.span = cache(self._span)
        self.of = lru_cache(_CACHED_TERMS)(self._columns)
        usable = [name for name in self.variables if self.is_usable(reading(name))]
        self.directions = [name for name in usable if self._is_direction(name)]
        self.moving = [name for name in usable if name not in self.directions]

    def is_usable(self, term: Term) -> bool:
        columns = self.of(term)
        return bool(columns.spread) and int(columns.known.sum()) >= FEWEST_ROWS // 2

    def _is_direction(self, sensor: str) -> bool:
        """It goes round the compass and starts again, which no sum of terms can follow."""
        variable = self.variables[sensor]
        if variable.unit.dimension != parse_unit("rad").dimension or variable.counter:
            return False
        values = self.history.fitted.column(self.spec.variables.index(variable))
        values = values[~np.isnan(values)]
        turn = 2 * np.pi if variable.unit.text == "rad" else 360
        return bool(
            0.95 * turn < np.ptp(values) <= 1.01 * turn and (np.abs(np.diff(values)) > 0.9 * turn).any()
        )

    def _span(self, sensor: str) -> tuple[float, float]:
        """Its working span, in its own unit: that of nine readings in ten, or more if it seldom moves."""
        least, low, high, most = np.nanquantile(self.declared(sensor), [0.001, 0.05, 0.95, 0.999]).tolist()
        return (low, high) if high - low > _SELDOM * (most - least) else (least, most)

    def declared(self, sensor: str) -> FloatArray:
        """In the sensor's own unit."""
        return self._same_row.series.values[:, self.spec.variables.index(self.variables[sensor])]

    def _columns(self, term: Term) -> Columns:
        source = self._same_row if term.form in _OF_ONE_ROW else self.sample
        values = np.array([source.value(each) for each in term.expressions])
        known = np.asarray(~np.isnan(values).any(axis=0))
        present = values[0, known]
        centre = float(np.sum(present / len(present))) if len(present) else 0.0
        # A period's first wave is zero throughout where a cycle lasts two steps.
        spread = 1.0 if term.form is Form.PERIOD else deviation(present)
        if term.form is Form.CURVE and spread:
            return Columns(_spline_basis((values[0] - centre) / spread, known), known, centre, spread)
        return Columns((values - centre) / (spread or np.inf), known, centre, spread)


def _thinned(history: History) -> dict[int, BoolArray]:
    """At random, since every nth row could fall in step with a cycle of the plant."""
    masks, series = history.masks, history.dataset.series
    if history.is_fleet:
        assets = list(dict.fromkeys(series[index].asset for index in masks))
        taken = set(assets[:: -(-len(assets) // _MOST_ASSETS)])
        masks = {index: mask for index, mask in masks.items() if series[index].asset in taken}
    share = _MOST_ROWS / max(sum(int(mask.sum()) for mask in masks.values()), 1)
    generator = np.random.default_rng(0)
    return {index: mask & (generator.random(len(mask)) < share) for index, mask in masks.items()}


def _spline_basis(values: FloatArray, known: BoolArray) -> FloatArray:
    """Coarser than the compiler's own, because here it only has to show that a curve is worth having."""
    (breaks,) = Spline.over([values[known]]).breaks
    places = np.unique(np.linspace(0, len(breaks) - 1, _CURVE_PIECES + 1).round().astype(int))
    spline = Spline((tuple(breaks[place] for place in places),))
    basis = np.full((spline.size, len(values)), np.nan)
    basis[:, known] = spline.basis([values[known]]).T
    # Columns this small get weight only where rows call for it, so beyond those the curve goes straight on.
    return np.vstack([values, _BEND * basis])


def resolution(values: FloatArray) -> float:
    """The last digit that was recorded. For readings that show none, one that an export may round to."""
    distinct = np.unique(values[~np.isnan(values)])
    size = float(np.median(np.abs(distinct))) if len(distinct) else 0.0
    for decimals in range(_MOST_DECIMALS + 1) if len(distinct) > 1 else ():
        counts = distinct * 10.0**decimals
        # The slack is for numbers that were stored in single precision, as long as they have digits to spare.
        slack = 1e-4 + 2e-7 * np.abs(counts)
        if np.median(slack) < 0.05 and np.mean(np.abs(counts - counts.round()) <= slack) > 0.95:
            if size * 10.0**decimals > 1e5 or np.median(np.diff(counts)) > 1e3:
                break
            return 10.0**-decimals
    return max(size * 1e-4, min(size * 1e-3, 0.01) if 0 < size < 1 else 0.01)
