"""Means and spreads over trailing windows of readings with holes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Moments(NamedTuple):
    """Each is 0 for a window with no reading."""

    present: Tensor  # Share of the window.
    mean: Tensor
    std: Tensor


class Trailing:
    """Running sums over (..., time, channel), from which any window is one subtraction."""

    def __init__(self, readings: Tensor) -> None:
        missing = readings.isnan()
        # Double precision, or the subtraction would leave a trace of rows outside the window.
        values = readings.masked_fill(missing, 0).double()
        self._sums = [
            functional.pad(part, (0, 0, 1, 0)).cumsum(-2)
            for part in ((~missing).double(), values, values * values)
        ]

    def moments(self, ends: slice, window: int) -> Moments:
        """Over the `window` rows that end at each row of `ends`."""
        upper = slice(ends.start + 1, ends.stop + 1, ends.step)
        lower = slice(ends.start + 1 - window, ends.stop + 1 - window, ends.step)
        count, total, squares = (sums[..., upper, :] - sums[..., lower, :] for sums in self._sums)
        divisor = count.clamp(min=1)
        mean = total / divisor
        variance = (squares / divisor - mean * mean).float()
        # The floor hides rounding, which the square root would magnify for a constant signal.
        return Moments(count.float() / window, mean.float(), (variance - 1e-8).clamp(min=0).sqrt())


def trailing_peaks(readings: Tensor, ends: slice, windows: list[int]) -> Tensor:
    """(window, ..., end, channel): the highest reading in each of the rising `windows`."""
    # Each pass doubles the rows covered; row i of `peaks` covers rows i to i + covered - 1.
    peaks, covered, found = readings.nan_to_num(-1e9), 1, []
    for window in windows:
        while covered < window:
            step = min(covered, window - covered)
            peaks, covered = torch.maximum(peaks[..., step:, :], peaks[..., :-step, :]), covered + step
        found.append(peaks[..., ends.start + 1 - window : ends.stop + 1 - window : ends.step, :])
    return torch.stack(found)


def squash(values: Tensor) -> Tensor:
    """Linear near zero and logarithmic far out, so that a wild reading stays in scale."""
    return torch.sign(values) * torch.log1p(values.abs())
