"""The time of each row of a series."""

from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from kiteprior.data.series import FloatArray, Series

DAY = 86_400.0
FIRST_MONDAY = 4 * DAY  # 1970-01-05


def positions(series: Series, extra: int = 0) -> FloatArray:
    """`start + i · step` for each row, and for `extra` rows past the end."""
    return series.start + np.arange(len(series) + extra, dtype=np.float64) * series.step


def wall_clock(series: Series, extra: int = 0) -> FloatArray:
    """Local seconds since Monday 1970-01-05 00:00; for a series without dates, the count."""
    moments = positions(series, extra)
    if not series.dated:
        return moments
    return moments + utc_offsets(moments, series.zone, series.utc_offsets) - FIRST_MONDAY


def times(series: Series) -> pd.Index:
    """The `time` column of a result: stamps, cycle counts, or row numbers."""
    return times_at(series, positions(series))


def times_at(series: Series, moments: FloatArray) -> pd.Index:
    if series.numbered:
        return pd.Index(np.round(moments / series.step).astype(np.int64) + 1, name="time")
    if not series.dated:
        whole = bool(np.all(moments == np.round(moments)))
        return pd.Index(moments.astype(np.int64) if whole else moments, name="time")
    stamps = to_stamps(moments).rename("time")
    zone: str | tzinfo | None = series.zone
    if zone is not None and series.utc_offsets:
        local = to_stamps(moments + series.utc_offsets[0][1]).rename("time")
        return local.tz_localize(zone, np.ones(len(local), dtype=bool), "shift_forward")
    if series.utc_offsets:
        zone = timezone(timedelta(seconds=series.utc_offsets[0][1]))
    return stamps if zone is None else stamps.tz_localize("UTC").tz_convert(zone)


def time_text(series: Series, row: int) -> str:
    return str(times_at(series, np.array([series.start + row * series.step]))[0])


def utc_offsets(
    moments: FloatArray, zone: str | None, written: tuple[tuple[float, float], ...] = ()
) -> FloatArray:
    """What to add to each moment to get local time."""
    if zone is not None and not written:
        whole = np.floor(moments)
        return to_seconds(to_stamps(whole).tz_localize("UTC").tz_convert(zone).tz_localize(None)) - whole
    if not written:
        return np.zeros_like(moments)
    starts, offsets = np.array(written).T
    return offsets[np.maximum(np.searchsorted(starts, moments, side="right") - 1, 0)]


def to_stamps(seconds: FloatArray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype(np.int64).view("datetime64[us]"))


def to_seconds(stamps: pd.DatetimeIndex) -> FloatArray:
    """Seconds since 1970 of stamps that have no zone; NaN where one is missing."""
    return np.where(stamps.isna(), np.nan, stamps.as_unit("us").asi8 / 1e6)
