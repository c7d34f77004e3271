"""Means and spreads over trailing windows of readings with holes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Moments(NamedTuple):
    empty: Tensor  # The window has no reading, and the other two are 0.
    mean: Tensor
    std: Tensor


class Trailing:
    """Running sums over (..., time, channel), from which any window is one subtraction."""

    def __init__(self, readings: Tensor) -> None:
        missing = readings.isnan()
        # Double precision, or the subtraction would leave a trace of rows outside the window.
        values = readings.masked_fill(missing, 0).double()
        parts = torch.stack([(~missing).double(), values, values * values])
        self._sums = functional.pad(parts, (0, 0, 1, 0)).cumsum(-2)

    def _before(self, ends: slice, window: int) -> Tensor:
        return self._sums[..., ends.start + 1 - window : ends.stop + 1 - window : ends.step, :]

    def over(self, ends: slice, windows: list[int]) -> Moments:
        """(window, ..., end, channel), for the rows that end at each row of `ends`."""
        through = self._before(ends, 0)
        count, total, squares = torch.stack([through - self._before(ends, each) for each in windows], dim=1)
        divisor = count.clamp(min=1)
        mean = total / divisor
        variance = (squares / divisor - mean * mean).float()
        # The floor hides rounding, which the square root would magnify for a constant signal.
        return Moments(count == 0, mean.float(), (variance - 1e-8).clamp(min=0).sqrt())

    def moments(self, ends: slice, window: int) -> Moments:
        return Moments(*(part[0] for part in self.over(ends, [window])))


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
