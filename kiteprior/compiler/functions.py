"""What the language's functions compute, where neither numpy nor a window does.

A function of all earlier rows gives a table with a row for each of its values: the result, then whatever
else it must remember. `before` is the row of that table just before these, or None at the start of a series.
A function of the other series is given the rows of all series end to end, and the step of each.
"""

import numpy as np

from kiteprior.data.series import BoolArray, FloatArray, IntArray


def missing(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), 1.0, 0.0)


def choose(condition: FloatArray, chosen: FloatArray, otherwise: FloatArray) -> FloatArray:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, chosen, otherwise))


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
    rows = np.arange(len(flags), dtype=np.float64)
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


def median(values: FloatArray, steps: IntArray) -> FloatArray:
    """For each entry, that of the others in its step. One sort serves all: each then skips its own rank."""
    order = np.lexsort((values, steps))  # In each step, blanks come last.
    ranked, present = values[order], ~np.isnan(values[order])
    _, firsts, sizes = np.unique(steps[order], return_index=True, return_counts=True)
    first = np.repeat(firsts, sizes)
    others = np.repeat(np.add.reduceat(present, firsts, dtype=np.int64), sizes) - present
    own = np.arange(len(values))

    def other(rank: IntArray) -> FloatArray:
        return ranked.take(first + rank + (first + rank >= own), mode="clip")

    medians = np.empty(len(values))
    medians[order] = np.where(others > 0, other((others - 1) // 2) / 2 + other(others // 2) / 2, np.nan)
    return medians
