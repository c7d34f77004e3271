"""Functions of all earlier rows, which can be taken up where they were left.

Each gives a table with a row for each of its values: the result, then whatever else it must remember.
`before` is the row of that table just before these, or None at the start of a series.
"""

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray


def since(truth: FloatArray, *, before: FloatArray | None) -> FloatArray:
    """In steps. It counts on through rows where the condition is unknown."""
    return _ages(truth == 1, np.nan if before is None else before[0])[:, None]


def smooth(values: FloatArray, steps: float, *, before: FloatArray | None) -> FloatArray:
    """A first-order lag. It remembers its level, and the steps since the reading that set it."""
    _, level, age = np.full(3, np.nan) if before is None else before
    present = ~np.isnan(values)
    ages = _ages(present, age)
    # A reading stands for all the time since the last one, so after a long gap the lag starts afresh.
    waited = np.nan_to_num((np.append(age, ages)[:-1][present] + 1) / steps, nan=np.inf)
    levels = _recurrence(np.exp(-waited), -np.expm1(-waited) * values[present], np.nan_to_num(level))
    held = np.append(level, levels)[np.cumsum(present)]
    return np.column_stack([np.where(present, held, np.nan), held, ages])


def _ages(flags: BoolArray, age_before: float) -> FloatArray:
    """The rows since a flag was last set; NaN if none ever was."""
    rows = np.arange(len(flags))
    return rows - np.fmax.accumulate(np.where(flags, rows, -1 - age_before))


def _recurrence(kept: FloatArray, added: FloatArray, start: float) -> FloatArray:
    """y[i] = kept[i] · y[i - 1] + added[i], by doubling: unlike a filter's, these weights may vary."""
    kept, total = np.append(0.0, kept), np.append(start, added)
    span = 1
    while kept.any():
        total[span:] += kept[span:] * total[:-span]
        kept[span:] = kept[span:] * kept[:-span]
        span *= 2
    return total[1:]
