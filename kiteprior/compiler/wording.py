"""Durations as they read in a message."""

from kiteprior.language import writing
from kiteprior.language.spec import Spec


def duration(length: float, *, cycles: bool = False) -> str:
    """`length` is in seconds, unless it is a number of cycles."""
    if cycles:
        return f"{length:g} cycle{'' if length == 1 else 's'}"
    return f"{length / 86400:g} d" if length > 10 * 86400 else writing.duration(length)


def duration_text(spec: Spec, steps: float) -> str:
    length = steps * spec.step
    if spec.counted:
        return f"{round(length, 1):g} cycle{'' if length == 1 else 's'}"
    for unit, seconds, fewest in (("d", 86400, 7), ("h", 3600, 1), ("min", 60, 1)):
        # 100 min is not rounded to 1.7 h.
        apt = length % seconds == 0 or length >= 5 * seconds or spec.step >= seconds
        if apt and length >= fewest * seconds:
            return f"{round(length / seconds, 1):g} {unit}"
    return f"{length:.3g} s"
