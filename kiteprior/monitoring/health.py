"""How much of the plant could be seen on each row: the columns `health`, `unchecked` and `sensor_faults`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import BoolArray, IntArray
from kiteprior.language.spec import Variable
from kiteprior.monitoring.causes import SEPARATOR
from kiteprior.monitoring.sensors import FAULTS

_HEALTH = np.array(["ok", "partial", "blind"], dtype=object)


def health_columns(
    variables: Sequence[Variable], faults: IntArray, frozen: BoolArray, applies: BoolArray, checked: BoolArray
) -> dict[str, NDArray]:
    """`faults` is rows × variables; `applies` and `checked` are rows × laws."""
    unchecked = (applies & ~checked).sum(axis=1)
    faulty = np.asarray(faults.any(axis=1))
    nothing_checked = ~(applies & checked).any(axis=1)
    blind = nothing_checked & ((unchecked > 0) | frozen | faults.all(axis=1))
    texts = np.full(len(faults), "", dtype=object)
    if faulty.any():
        texts[faulty] = _fault_texts(variables, faults[faulty])
    return {
        "health": _HEALTH[np.select([blind, faulty | (unchecked > 0)], [2, 1])],
        "unchecked": unchecked.astype(np.int32),
        "sensor_faults": texts,
    }


def _fault_texts(variables: Sequence[Variable], faults: IntArray) -> NDArray:
    changes = np.append(True, (faults[1:] != faults[:-1]).any(axis=1))
    texts = [
        SEPARATOR.join(
            f"{variables[column].name} {FAULTS[row[column]]}" for column in np.flatnonzero(row).tolist()
        )
        for row in faults[changes]
    ]
    return np.array(texts, dtype=object)[np.cumsum(changes) - 1]
