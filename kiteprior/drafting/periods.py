"""Cycles worth suggesting. Calendar periods come first, because a slightly wrong period does harm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kiteprior.data.clock import DAY
from kiteprior.data.series import FloatArray, Series
from kiteprior.drafting.text import NamePool, number
from kiteprior.language.writing import duration

_CALENDAR = {"daily": DAY, "weekly": 7 * DAY, "yearly": 365.25 * DAY}
_MOST_ROWS = 200_000
_MOST_SIGNALS = 200
_NEIGHBOURS = 15  # Frequencies on each side that show how high the background is.


class _Peak(NamedTuple):
    share: float  # Of the signal's variance.
    length: float
    signal: str


def suggested_periods(
    series: Series, variables: Sequence[str], names: NamePool, *, counted: bool
) -> list[str]:
    signals = {
        name: standard
        for name, values in zip(variables[:_MOST_SIGNALS], series.values[:_MOST_ROWS].T, strict=False)
        if (standard := _standardised(values)) is not None
    }
    lines, lengths = [], []
    for name, length in _CALENDAR.items() if series.dated else ():
        peaks = [_peak_at(length, series.step, signal, values) for signal, values in signals.items()]
        if peak := max(filter(None, peaks), default=None):
            lengths.append(length)
            harmonics = " harmonics 3" if name == "daily" and length >= 12 * series.step else ""
            lines.append(f"# period {names.new(name)} = {duration(length)}{harmonics}  # {_evidence(peak)}")
    peaks = [_highest_peak(series.step, signal, values, lengths) for signal, values in signals.items()]
    if peak := max(filter(None, peaks), default=None):
        length_text = duration(round(peak.length / series.step) * series.step, counted)
        warning = "an estimate: use it only if you know the exact length"
        lines.append(f"# period {names.new('cycle')} = {length_text}  # {_evidence(peak)}; {warning}")
    return lines


def _evidence(peak: _Peak) -> str:
    return f"{number(100 * min(peak.share, 1), 2)}% of the variance of {peak.signal}"


def _standardised(values: FloatArray) -> FloatArray | None:
    """With holes bridged, wild readings clipped and the trend taken out."""
    rows, known = np.arange(len(values)), np.isfinite(values)
    if known.sum() < max(len(values) / 2, 32):
        return None
    clipped = np.clip(values[known], *np.quantile(values[known], [0.001, 0.999]))
    bridged = np.interp(rows, rows[known], clipped / (np.abs(clipped).max() or 1))
    level = bridged - np.polyval(np.polyfit(rows, bridged, 1), rows)
    return level / bridged.std() if level.std() > 1e-9 else None


def _shares(values: FloatArray) -> FloatArray:
    """The share of the variance at 0, 1, 2… cycles over the whole stretch."""
    return 2 * np.abs(np.fft.rfft(values) / len(values)) ** 2


def _stands_out(shares: FloatArray, cycles: int, times: float) -> bool:
    # Equally far on both sides, or a spectrum that merely slopes would seem to have a peak.
    reach = min(_NEIGHBOURS, cycles - 1)
    return bool(shares[cycles] > times * np.median(shares[cycles - reach : cycles + reach + 1]))


def _peak_at(length: float, step: float, signal: str, values: FloatArray) -> _Peak | None:
    cycles = int(len(values) * step // length)
    if cycles < 3 or length < 4 * step:
        return None
    shares = _shares(values[: round(cycles * length / step)])
    found = shares[cycles] >= 0.01 and _stands_out(shares, cycles, 20)
    return _Peak(float(shares[cycles]), length, signal) if found else None


def _highest_peak(step: float, signal: str, values: FloatArray, explained: Sequence[float]) -> _Peak | None:
    shares, span = _shares(values), len(values) * step
    cycles = int(shares.argmax())
    if not 8 <= cycles <= len(values) / 4 or not _stands_out(shares, cycles, 50):
        return None
    for length in explained:
        harmonic = round(cycles * length / span)
        if 1 <= harmonic <= 8 and abs(cycles - harmonic * span / length) < 2:
            return None
    near = shares[cycles - 1 : cycles + 2]
    centre = cycles + float(near @ [-1, 0, 1] / near.sum())
    return _Peak(float(near.sum()), span / centre, signal) if near.sum() >= 0.2 else None
