"""What the alarms need to know of each row. A live feed keeps it, and so works out no row twice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import BoolArray


class Trail(NamedTuple):
    """Each table has a column for each row of data."""

    signed: Float32Array  # By prior: its scaled residual, less what is excused; for a range, 1 outside it.
    unexcused: Float32Array  # By law, as are the next two.
    switching: BoolArray
    idle: BoolArray  # Its `when` is false.
    likely: BoolArray  # By event: its forecast is over the threshold.

    def padded(self, rows: int) -> "Trail":
        """With rows before its first that say nothing."""
        lacking = ((0, 0), (rows - self.signed.shape[1], 0))
        blanks = (np.nan if table.dtype.kind == "f" else False for table in self)
        return Trail._make(
            np.pad(table, lacking, constant_values=blank) for table, blank in zip(self, blanks, strict=True)
        )

    def continuing(self, earlier: Sequence["Trail"]) -> tuple["Trail", list["Trail"]]:
        """It has as many rows for each of the series whose `earlier` rows are given.

        Returns all their rows, series after series, and what each should keep in place of `earlier`.
        """
        count, depth = self.signed.shape[1] // len(earlier), earlier[0].signed.shape[1]
        joined, kept = [], []
        for new, old in zip(self, zip(*earlier, strict=True), strict=True):
            table = np.empty((len(new), len(earlier), depth + count), new.dtype)
            table[..., :depth] = np.array(old).swapaxes(0, 1)
            table[..., depth:] = new.reshape(len(new), len(earlier), count)
            joined.append(table.reshape(len(new), len(earlier) * (depth + count)))
            kept.append([own.copy() for own in table[..., count:].swapaxes(0, 1)])
        return Trail(*joined), list(map(Trail, *kept))
