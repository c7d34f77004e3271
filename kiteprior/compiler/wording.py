"""Counts and durations as they read in a message."""

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(length: float, *, cycles: bool = False) -> str:
    """`length` is in seconds, unless it is a number of cycles."""
    if cycles:
        return f"{length:g} cycle{'' if length == 1 else 's'}"
    if length > 10 * 86400:
        return f"{length / 86400:g} d"
    name, size = next(((name, size) for name, size in _TIME_UNITS if length % size == 0), ("s", 1))
    return f"{length / size:g} {name}"
