"""The text of `--split`."""

import math
import re
from dataclasses import dataclass

import pandas as pd

from kiteprior.data.spelling.times import read_stamps
from kiteprior.errors import ConfigError

_HINT = (
    "give the shares of training, validation and test (60/20/20), the dates at which validation and test "
    "start (2024-06-01,2024-09-01), or whole series ('series 60/20/20'); 'gap N' at the end sets the gap"
)
_REQUEST = re.compile(
    r"(?P<series>series[\s:]*)?(?P<cuts>.*?)(?:[\s,]+gap[\s=]*(?P<gap>\d{1,9}))?", re.DOTALL
)
_SHARE = re.compile(r"(\d+\.?\d*|\.\d+)%?")


@dataclass(frozen=True)
class SplitRequest:
    """Where validation and test start: as shares of the data, or as local seconds since 1970."""

    shares: tuple[float, ...] = ()
    dates: tuple[float, ...] = ()
    by_series: bool = False
    gap: int | None = None


def parse_split(text: str) -> SplitRequest:
    found = _REQUEST.fullmatch(text.strip().lower())
    assert found  # Every part of the pattern is optional.
    gap = int(found["gap"]) if found["gap"] else None
    numbers = re.split(r"\s*[/,:\s]\s*", found["cuts"])
    if all(map(_SHARE.fullmatch, numbers)) and len(numbers) in (2, 3):
        shares = _shares([float(number.rstrip("%")) for number in numbers], text)
        return SplitRequest(shares=shares, by_series=bool(found["series"]), gap=gap)
    stamps = [stamp.strip() for stamp in found["cuts"].split(",")]
    if found["series"] or len(stamps) > 2 or not all(re.match(r"\d{4}-", stamp) for stamp in stamps):
        raise ConfigError(f"cannot read the split {text!r}", _HINT)
    dates = [*read_stamps(pd.Series(stamps)).local.tolist(), math.inf][:2]
    if not dates[0] < dates[1]:
        raise ConfigError(f"the split {text!r} needs real dates, the earlier first", _HINT)
    return SplitRequest(dates=tuple(dates), gap=gap)


def _shares(numbers: list[float], text: str) -> tuple[float, float]:
    whole = 100.0 if max(numbers) > 1 else 1.0
    total = sum(numbers) / whole
    if total > 1.011 or (len(numbers) == 3 and total < 0.989) or not all(numbers[:2]):
        raise ConfigError(
            f"the shares {text!r} must add up to 100%, with some for training and validation", _HINT
        )
    whole = sum(numbers) if len(numbers) == 3 else whole
    return numbers[0] / whole, min(round((numbers[0] + numbers[1]) / whole, 9), 1.0)
