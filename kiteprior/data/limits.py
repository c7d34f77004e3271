"""Sizes beyond which data is refused with a message, before memory runs out."""

from kiteprior.errors import DataError

MAX_COLUMNS = 20_000
MAX_ROWS = 100_000_000  # Of one table, or of all series on the grid.
MAX_CELLS = 1_000_000_000  # Rows × columns, likewise.
MAX_LINE_LENGTH = 1_000_000
BLOCK_CELLS = 500_000  # Worked on at a time, so that memory stays close to the size of the numbers.
MAX_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
# A grid of more cells than this must have a reading in at least one step in a hundred.
MAX_SPARSE_CELLS = 20_000_000

_FAR_STEPS = 100_000
_FAR_SECONDS = 5 * 365 * 86_400


def longest_gap(step: float, *, dated: bool) -> float:
    """The longest hole, in seconds or cycles, that a series may contain."""
    return min(_FAR_STEPS * step, max(_FAR_SECONDS, 10 * step)) if dated else _FAR_STEPS * step


def trusted_jump(step: float, hold: int, *, dated: bool) -> int:
    """The most steps that a stream's row may skip without the next row's word: less than a wrong date."""
    return min(1000, max(8 + hold, int(23 * 3600 / step))) if dated else 1000


def patience(hold: int) -> int:
    """The steps for which a live sensor may say nothing."""
    return 3 + hold


def check_size(what: str, rows: int, columns: int) -> None:
    for size, limit, things in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise DataError(
                f"{what} has at least {size:,} {things}; the limit is {limit:,}",
                "use a longer `step`, a shorter period or fewer columns",
            )
