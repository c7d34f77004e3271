"""The rows under check, end to end, and the findings gathered about them."""

from collections.abc import Iterable

import numpy as np

from kiteprior.checking.results import Finding, Place, Severity
from kiteprior.compiler.events import event_matrix, normal_rows, span_masks
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.set_aside import screen
from kiteprior.data.clock import time_text
from kiteprior.data.notes import Origin, listing
from kiteprior.data.series import BoolArray, Dataset, FloatArray, IntArray, Span
from kiteprior.language.spec import Constraint, Declaration, Edge, Spec, Variable

LISTED_ROWS = 10


class Survey:
    """Every array here has one entry for each row that the data covers."""

    def __init__(self, spec: Spec, dataset: Dataset, allowed_share: float) -> None:
        self.spec, self.dataset, self.allowed_share = spec, dataset, allowed_share
        whole = [Span(index, 0, len(series)) for index, series in enumerate(dataset.series)]
        masks = span_masks(dataset, whole)
        normal, self.notes = normal_rows(spec, dataset, masks)
        screened = screen(spec, dataset, masks)
        sound, self.extents, self.tripped = screened.sound(spec), screened.extents, screened.tripped
        self.recorded = Sample(spec, dataset, masks)
        # A bad reading is its sensor's fault, so laws, periods and edges are judged without it.
        self.everything, self.normal_sample = Sample(spec, sound, masks), Sample(spec, sound, normal)
        self.normal: BoolArray = np.concatenate([normal[index][mask] for index, mask in masks.items()])
        self.in_event: BoolArray = ~self.normal & np.concatenate(
            [
                (event_matrix(spec, dataset.series[index])[mask] == 1).any(axis=1)
                for index, mask in masks.items()
            ]
        )
        self.series_index = np.concatenate([np.full(mask.sum(), index) for index, mask in masks.items()])
        self.row = np.concatenate([np.flatnonzero(mask) for mask in masks.values()])
        self.findings: list[Finding] = []

    def follows(self, steps: int = 1) -> BoolArray:
        """Whether the entry `steps` back is that many steps earlier in the same series."""
        found = np.zeros(len(self.row), dtype=bool)
        earlier = slice(max(len(self.row) - steps, 0))
        found[steps:] = (self.row[steps:] - self.row[earlier] == steps) & (
            self.series_index[steps:] == self.series_index[earlier]
        )
        return found

    def places(self, positions: Iterable[int], values: FloatArray | None = None) -> tuple[Place, ...]:
        found = []
        for position, _ in zip(positions, range(LISTED_ROWS), strict=False):
            series, row = self.dataset.series[self.series_index[position]], int(self.row[position])
            value = None if values is None else float(values[position])
            found.append(Place(series.name, row, time_text(series, row), value))
        return tuple(found)

    def lines(self, positions: IntArray, variable: Variable) -> str:
        """Where the variable's readings at these entries stand in the files."""
        column, places = self.spec.variables.index(variable), []
        for index in np.unique(self.series_index[positions]).tolist():
            rows = self.row[positions[self.series_index[positions] == index]]
            for lines in self.dataset.series[index].lines:
                own = np.isin(lines.steps, rows) & (lines.channels is None or lines.channels == column)
                places += [Origin(lines.table, lines.unit).among(lines.numbers[own])] if own.any() else []
        return listing(places, 2)

    def severity(self, count: int, among: int) -> Severity:
        return "error" if count > self.allowed_share * among else "warning"

    def report(
        self,
        code: str,
        severity: Severity,
        about: Declaration | Edge,
        message: str,
        hint: str = "",
        count: int = 0,
        rows: tuple[Place, ...] = (),
    ) -> None:
        subject = edge_name(about) if isinstance(about, Edge) else about.name
        line, path = about.location.line, about.location.path
        self.findings.append(Finding(code, severity, subject, message, hint, line, path, count, rows))


def edge_name(edge: Edge) -> str:
    return f"{edge.source} -> {edge.target}"


def subject(constraint: Constraint) -> str:
    return f"{constraint.kind} '{constraint.name}'"
