"""Telling from a repeated or skipped hour that a table is in local time, and where."""

import numpy as np
import pandas as pd

from kiteprior.data.clock import to_stamps
from kiteprior.data.series import FloatArray, IntArray

# One for each common set of rules for summer time.
_ZONES = ("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney")


def likely_zone(local: FloatArray, groups: IntArray, step: float) -> str | None:
    """A zone whose clocks change just where these times repeat or jump."""
    if step > 3600:
        return None
    rows = pd.DataFrame({"group": groups, "time": local}).dropna().sort_values(["group", "time"])
    gaps = rows.groupby("group")["time"].diff()
    repeats = np.unique(rows["time"][gaps == 0])
    skipped = np.unique(rows["time"][(gaps - 3600 - step).abs() < step / 2]) - 1800
    moments = np.unique(rows["time"])
    for zone in _ZONES:
        shown = len(repeats) and _changes(repeats, zone, "shift_forward", "NaT").sum() >= 1800 / step
        shown = shown or (len(skipped) and _changes(skipped, zone, "NaT", True).any())
        if shown and not _changes(moments, zone, "NaT", True).any():
            return zone
    return None


def _changes(local: FloatArray, zone: str, nonexistent: str, ambiguous: str | bool) -> np.ndarray:
    """Which times fall in the kind of hour, skipped or repeated, that is given as "NaT"."""
    return to_stamps(local).tz_localize(zone, ambiguous, nonexistent).isna()
