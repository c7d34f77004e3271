"""The spellings of a date and time, and which order of day and month a column of them uses."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_ZONE_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3,
    "edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip

_FIELD = r"(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})"
_STAMP = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?
    (?P<day>{_FIELD}[-/.,\s]+{_FIELD}[-/.,\s]+{_FIELD}\.?|\d\d?[a-z]{{3}}\d{{4}}|(?:19|20)\d{{6}})
    (?:(?:[t\s,_:-]+|\s+at\s+|(?<=\d{{8}}))(?P<hour>\d\d?)
        (?:[:.h\s]?(?P<minute>\d\d|(?<=[:\s])\d)(?:[:.\s]?(?P<second>(?:\d\d|(?<=[:\s])\d)(?:[.,]\d+)?))?)?
        \s*(?:(?P<half>[ap])\.?m\.?)?
        \s*(?P<zone>{"|".join(_ZONE_HOURS)})?
        (?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>\d\d))?)?
    )?""",
    re.VERBOSE | re.ASCII,
)


class Stamp(NamedTuple):
    day: str
    seconds: float | None  # Since midnight; None for a bare date.
    offset: float | None  # From UTC.


def split_stamp(text: str) -> Stamp | None:
    found = _STAMP.fullmatch(" ".join(text.lower().split())) if len(text) < 100 else None
    if found is None:
        return None
    if found["hour"] is None:
        return Stamp(found["day"], None, None)
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    seconds = hour * 3600 + minute * 60 + second
    if seconds > 86_400 or minute > 59 or second >= 61:
        return None
    offset = None if found["zone"] is None else _ZONE_HOURS[found["zone"]] * 3600.0
    if found["sign"]:
        offset = float(f"{found['sign']}{int(found['hours']) * 3600 + int(found['minutes'] or 0) * 60}")
    return Stamp(found["day"], seconds, offset)


def is_stamp(text: str) -> bool:
    stamp = split_stamp(text)
    return stamp is not None and any(day_number(stamp.day, order) is not None for order in ORDERS)


@lru_cache(maxsize=4096)
def day_number(text: str, order: str) -> int | None:
    """Days since 1970, or None if the text is no date in that order. A plain spelling ignores the order."""
    fields = re.findall(r"\d+|[a-z]{3,}", text)
    if len(fields) == 1:
        fields = [text[:4], text[4:6], text[6:]]
    if len(fields) != 3:
        return None
    if fields[0].isalpha():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif fields[1].isalpha() or ("." in text and order == "mdy"):
        order = "dmy"
    year, month, day = (fields[order.index(part)] for part in "ymd")
    if month.isalpha():
        month = next((str(number) for number, name in enumerate(_MONTHS, 1) if name.startswith(month)), "0")
    if len(year) not in (2, 4) or not (year + day).isdigit():
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def possible_orders(days: Sequence[str], orders: Sequence[str] = ORDERS) -> list[str]:
    """The orders that read most of these distinct dates."""
    readings = {
        order: {day: number for day in days if (number := day_number(day, order)) is not None}
        for order in orders
    }
    best = max(readings.values(), key=len).keys()
    spans = {
        order: max(read.values(), default=0) - min(read.values(), default=0)
        for order, read in readings.items()
        if read.keys() == best
    }
    # With two-digit years, mistaking the day for the year spreads a week over seven years.
    shortest = min(spans.values())
    kept = [order for order, span in spans.items() if span <= 100 * shortest or span < 365]
    if len(kept) > 1 and "ymd" in kept and not any("-" in day for day in days):
        kept.remove("ymd")
    return kept


def spelled_out(number: int) -> str:
    day = date.fromordinal(number + _EPOCH)
    return f"{day.day} {_MONTHS[day.month - 1].title()} {day.year} ({day.isoformat()})"
