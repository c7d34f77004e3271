"""Picking, from thousands of terms, the few that are worth a trial."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.drafting.suggesting.groupings import Grouping
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.terms import Term
from kiteprior.drafting.suggesting.trials import Trial

_MOST_CELLS = 4_000_000  # Every ranking reads them all, so a large plant is ranked on fewer rows.
_FEWEST_ROWS = 1500


class Ranking:
    """It is rough, since holes are bridged and nothing is held out. The trials decide."""

    def __init__(self, readings: Readings, terms: Sequence[Term]) -> None:
        self._readings = readings
        self.terms = [term for term in dict.fromkeys(terms) if readings.is_usable(term)]
        self._stride = -(-readings.rows // max(_MOST_CELLS // (len(self.terms) or 1), _FEWEST_ROWS))
        self._table = np.empty((len(range(0, readings.rows, self._stride)), len(self.terms)))
        for place, term in enumerate(self.terms):
            self._table[:, place] = self._bridged(term)[0]
        self._squares = np.einsum("ij,ij->j", self._table, self._table)
        self._places = {term: place for place, term in enumerate(self.terms)}
        self._correlations: dict[Grouping, FloatArray] = {}

    def best(self, trial: Trial, allowed: Callable[[Term], bool], count: int) -> list[Term]:
        """Those that would take most off the trial's residual."""
        residual = np.nan_to_num(trial.residual[:: self._stride])
        chosen = np.vstack([np.ones(len(residual)), *map(self._bridged, trial.terms)]).T
        gains = np.zeros(len(self.terms))
        for rows in self._groups(trial.grouping):
            table = self._table[rows]
            squares = self._squares if isinstance(rows, slice) else np.einsum("ij,ij->j", table, table)
            sizes, directions = np.linalg.eigh(chosen[rows].T @ chosen[rows])
            real = sizes > 1e-12 * sizes[-1]
            basis = chosen[rows] @ (directions[:, real] / np.sqrt(sizes[real]))
            left = residual[rows] - basis @ (residual[rows] @ basis)
            shadows = np.vstack([left, basis.T]) @ table
            fresh = squares - np.sum(shadows[1:] ** 2, axis=0)
            gains += shadows[0] ** 2 / np.maximum(fresh, 1e-9 * len(table))
        return self._first(gains, lambda term: term not in trial.terms and allowed(term), count)

    def closest(
        self, term: Term, grouping: Grouping, allowed: Callable[[Term], bool], count: int
    ) -> list[Term]:
        """Those that move most like `term`, or against it, inside each group."""
        if term not in self._places:
            return []
        if grouping not in self._correlations:
            self._correlations[grouping] = sum(
                (_squared_correlations(self._table[rows]) for rows in self._groups(grouping)),
                np.zeros((len(self.terms), len(self.terms)), dtype=np.float32),
            )
        scores = self._correlations[grouping][self._places[term]]
        return self._first(scores, lambda other: other != term and allowed(other), count)

    def _first(self, scores: FloatArray, allowed: Callable[[Term], bool], count: int) -> list[Term]:
        ordered = (self.terms[place] for place in np.argsort(-scores, kind="stable"))
        return list(islice(filter(allowed, ordered), count))

    def _groups(self, grouping: Grouping) -> Sequence[slice | np.ndarray]:
        if len(grouping.members[0]) == self._readings.rows:
            return [slice(None)]
        thinned = (rows[rows % self._stride == 0] // self._stride for rows in grouping.members)
        return [rows for rows in thinned if len(rows) > 1]

    def _bridged(self, term: Term) -> FloatArray:
        columns, rows = self._readings.of(term), np.arange(0, self._readings.rows, self._stride)
        if columns.known.all():
            return columns.values[:, :: self._stride]
        known = np.flatnonzero(columns.known)
        return np.array([np.interp(rows, known, column[known]) for column in columns.values])


def _squared_correlations(table: FloatArray) -> FloatArray:
    """Weighted by the number of rows."""
    centred = table - table.mean(axis=0)
    unit = (centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)).astype(np.float32)
    return np.asarray((unit.T @ unit) ** 2 * len(table))
