"""The values of `smooth`, `since` and `peers` on a track's recent rows, which those rows cannot tell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import NDArray

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.data.series import FloatArray, Series
from kiteprior.language.expressions import Expression, Operation
from kiteprior.language.spec import Spec


class Carrier:
    """Its tables start on the first row that the track keeps."""

    def __init__(
        self, spec: Spec, calls: Sequence[Operation], name: str, saved: Mapping[str, NDArray]
    ) -> None:
        self._spec = spec
        self._keys = {call: f"{name}_{number}" for number, call in enumerate(calls)}
        self._tables: dict[Expression, FloatArray] = {
            call: saved[key] for call, key in self._keys.items() if key in saved
        }

    def arrays(self) -> dict[str, NDArray]:
        return {key: self._tables[call] for call, key in self._keys.items() if call in self._tables}

    def onto(self, series: Series, rows: slice = slice(None)) -> Series:
        """`series` has these `rows` of the track's."""
        tables = {call: table[rows] for call, table in self._tables.items()}
        return replace(series, carried=replace(series.carried, tables=tables))

    def extend(self, series: Series) -> None:
        """Work out the rows that `series` has beyond those that are known."""
        evaluator = Evaluator(self._spec, self.onto(series))
        self._tables = {call: evaluator.table(call) for call in self._keys}

    def keep(self, rows: slice) -> None:
        self._tables = {call: table[rows].copy() for call, table in self._tables.items()}
