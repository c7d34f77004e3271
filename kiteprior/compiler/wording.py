"""Durations as they read in a message."""

from kiteprior.language import writing


def duration(length: float, *, cycles: bool = False) -> str:
    """`length` is in seconds, unless it is a number of cycles."""
    if cycles:
        return f"{length:g} cycle{'' if length == 1 else 's'}"
    return f"{length / 86400:g} d" if length > 10 * 86400 else writing.duration(length)
