"""Rows whose cells have types, as from a broker or a database."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kiteprior.data.clock import positions, utc_offsets
from kiteprior.data.loading import load_dataset
from kiteprior.data.tables.message import Message
from kiteprior.errors import DataError
from tests.live import LiveGrid, streamed

START = datetime(2024, 10, 26, 23, tzinfo=UTC)
HOUR = timedelta(hours=1)


def hourly(cells, **others):
    return [{"t": START + at * HOUR, "x": cell} | others for at, cell in enumerate(cells)]


def values(blocks):
    return np.concatenate([rows.values[:, 0] for rows in blocks])


def test_the_decimal_mark_bears_on_text_and_not_on_numbers(plant):
    spec = plant('layout decimal ","', var='var x : level [m] missing -9 map "True" = 5')
    rows = hourly([1.234, "1.234", "2,5", Decimal("3.456"), 7, -9, "30 cm", "Bad", None, True, np.inf, START])
    expected = [1.234, 1234, 2.5, 3.456, 7, np.nan, 0.3, np.nan, np.nan, 5, np.nan, np.nan]
    assert_array_equal(values(LiveGrid(spec).send(*map(Message.of, rows))), expected)
    assert_array_equal(values(streamed(spec, map(Message.of, rows))), expected)
    assert_array_equal(values(load_dataset(spec, pd.DataFrame(rows)).series), expected)


def test_text_that_could_be_two_numbers_is_refused(plant):
    with pytest.raises(DataError, match=r"line 2, 'x': '1,234' could be 1\.234 or 1234"):
        LiveGrid(plant()).send(*map(Message.of, hourly([2.5, "1,234"])))


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-3))])
def test_instants_keep_their_offsets_across_the_end_of_summer_time(plant, zone):
    rows = [row | {"t": row["t"].astimezone(zone)} for row in hourly(range(5))]
    blocks = LiveGrid(plant()).send(*map(Message.of, rows))
    for block, row in zip(blocks, rows, strict=True):
        assert block.start == row["t"].timestamp()
        assert utc_offsets(positions(block), None, block.utc_offsets) == row["t"].utcoffset().total_seconds()


@pytest.mark.parametrize("key", [7, 7.5, 100_000_000_000, 2**63 + 1])
def test_a_number_names_a_series_with_all_its_digits(plant, key):
    (rows,) = streamed(plant("series unit"), map(Message.of, hourly([1], unit=key)))
    assert rows.name == str(key)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"t": None}, "'' is not a date"),
        ({"t": 3.5}, "'3.5' is not a date"),
        ({"x": "\ud800"}, "are not text"),
    ],
)
def test_a_bad_message_is_named(plant, cells, cause):
    good, bad = hourly([1, 2])
    with pytest.raises(DataError, match=f"line 2.*{cause}"):
        LiveGrid(plant()).send(Message.of(good), Message.of(bad | cells))
