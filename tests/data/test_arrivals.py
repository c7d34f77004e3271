"""However many lines come together, each is read as it would be alone."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from kiteprior.data.readings.reader import Reader
from kiteprior.data.stream import RowStream
from kiteprior.data.tables.message import Message
from kiteprior.errors import DataError
from kiteprior.language import parse_spec
from kiteprior.serialising import to_plain

SPEC = (
    "plant p\ntime stamp {zone}\nseries site\nstep 30 min\ncontext 4 h\nhorizon 1 h\nvar x, y : flow [L/s]\n"
)
SPELLINGS = {
    "iso": lambda stamp: f"{stamp:%F %T}",
    "offset": lambda stamp: f"{stamp:%FT%T%z}",
    "day first, until the 13th shows it": lambda stamp: f"{stamp - pd.Timedelta(days=14):%d/%m/%Y %H:%M}",
    "seconds or milliseconds": lambda stamp: str(int(stamp.timestamp()) * (1000 if stamp.hour % 5 else 1)),
    "minutes since the start": lambda stamp: str(int(stamp.timestamp() - 1729900000) // 60),
}
ODD_CELLS = ["", "Bad", "1.234", "1,5", "1,234", "7 m3/h"]
ODD_LINES = ["", "# a remark", "x;y", "Total;a;1;2;0", b"\xff"]


def typed(cell):
    return int(cell) if cell.isdigit() else datetime.fromisoformat(cell) if cell.startswith("2024-") else cell


def feed(spelling, shape, seed):
    random, rows = np.random.default_rng(seed), []
    for stamp in pd.date_range("2024-10-26 14:00", periods=40, freq="30min", tz="Europe/Berlin"):
        for site in "ab":
            x, y = (
                random.choice(ODD_CELLS) if random.random() < 0.04 else str(random.integers(50)) for _ in "xy"
            )
            place = {"stamp": SPELLINGS[spelling](stamp), "site": site if random.random() < 0.98 else ""}
            quality = {"quality": "0" if random.random() < 0.9 else random.choice(["1", "192"])}
            long = [{"tag": "x", "value": x}, {"tag": "z", "value": "1"}, {"tag": "y", "value": y}]
            rows += [place | cells | quality for cells in (long if shape == "long" else [{"x": x, "y": y}])]
    if shape == "messages":
        return [Message.of({name: typed(cell) for name, cell in row.items()}) for row in rows]
    lines = [";".join(rows[0]), *(";".join(row.values()) for row in rows)]
    for odd in (*ODD_LINES, lines[0]):
        lines.insert(random.integers(1, len(lines)), odd)
    return lines


def transcript(spec, batches):
    stream, said = RowStream(spec), []
    for batch in batches:
        for arrivals in stream.read_all(batch):
            said.append(repr(arrivals))
            for arrival in () if isinstance(arrivals, DataError) else arrivals:
                if not stream.is_late(arrival.key, arrival.row):
                    stream.take(arrival.key, arrival.row)
                    stream.adopt(arrival)
            said += stream.take_warnings()
    return said, repr(to_plain(stream.state))


@pytest.mark.parametrize("shape", ["wide", "long", "messages"])
@pytest.mark.parametrize(("seed", "spelling"), list(enumerate(SPELLINGS)))
def test_a_dirty_feed_gives_the_same_rows_errors_and_warnings(shape, seed, spelling):
    spec = parse_spec(SPEC.format(zone='zone "Europe/Berlin"' if spelling == "iso" else ""))
    lines = feed(spelling, shape, seed)
    assert transcript(spec, [lines]) == transcript(spec, [[line] for line in lines])


def test_plain_lines_are_read_in_a_few_blocks(monkeypatch):
    sizes, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda self, table: sizes.append(len(table)) or read(self, table))
    lines = ["stamp,site,x,y", *(f"2025-01-01 00:00,s{number},1.5,2.5" for number in range(1000))]
    assert len(list(RowStream(parse_spec(SPEC.format(zone=""))).read_all(lines))) == 1001
    assert len(sizes) < 20


def test_lines_without_a_time_that_come_together_are_each_named():
    lines = ["stamp,site,x,y", *["2025-01-01 00:00,a,1.5,2.5"] * 20, "soon,a,1,2", ",b,1,2"]
    *_, first, second = RowStream(parse_spec(SPEC.format(zone=""))).read_all(lines)
    assert first.message == "input line 22: 'soon' is not a date and time"
    assert second.message == "input line 23: '' is not a date and time"
