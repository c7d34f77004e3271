"""What is to be forecast: whether the event holds at some step in (t, t+k]."""

import numpy as np
from numpy.typing import NDArray


def time_to_event(events: NDArray[np.floating], horizon: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each row, the number of later steps known to be free of the event, and whether it comes next.

    The count stops at the horizon, at the last row and at an unknown label.
    """
    quiet = _steps_until(events != 0)
    seen = (quiet < horizon) & (np.append(events, np.nan)[np.arange(len(events)) + quiet + 1] == 1)
    return np.minimum(quiet, horizon), seen


def targets(events: NDArray[np.floating], horizon: int) -> NDArray[np.float32]:
    """Rows × horizons of 1 and 0, with NaN where the answer is unknown."""
    quiet, seen = time_to_event(events, horizon)
    afterwards = np.where(seen, np.float32(1), np.float32(np.nan))
    return np.where(np.arange(horizon) < quiet[:, None], np.float32(0), afterwards[:, None])


def _steps_until(flagged: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The rows strictly between each row and the next flagged one, or the end."""
    rows = np.arange(len(flagged))
    stops = np.append(np.flatnonzero(flagged), len(flagged))
    return stops[np.searchsorted(stops, rows, side="right")] - rows - 1
