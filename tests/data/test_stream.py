import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kiteprior.data.clock import positions, wall_clock
from kiteprior.data.stream import HeaderError
from kiteprior.errors import DataError, Skipped
from tests.live import LiveGrid, streamed


def assert_same(dataset, blocks):
    assert {block.name for block in blocks} == {series.name for series in dataset.series}
    parts = [positions, wall_clock, lambda s: s.values, lambda s: s.labels, lambda s: s.observed]
    for series in dataset.series:
        for part in parts:
            assert_array_equal(
                np.concatenate([part(b) for b in blocks if b.name == series.name]), part(series)
            )


def untidy_plant(seed):
    """Two assets across the end of summer time, with holes, blanks, text, jitter and a wrapping counter."""
    rng = np.random.default_rng(seed)
    stamps = pd.date_range("2024-10-26 20:00", periods=30, freq="30min", tz="Europe/Berlin")
    rows = []
    for index, stamp in enumerate(stamps):
        for asset in "ab":
            if 10 <= index <= 16 or rng.random() > 0.35:
                x = rng.choice(["", "Bad", "1.5", "2.25", "-9"])
                when = stamp + pd.Timedelta(seconds=int(rng.integers(3)))
                rows.append((when, asset, x, str(index * 30 % 100), rng.choice(["0", "1", ""])))
    return rows


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize(("zone", "spelling"), [('zone "Europe/Berlin"', "%F %T"), ("", "%FT%T%z")])
def test_the_stream_gives_the_rows_of_the_whole_file_across_restarts(
    plant, load, seed, shape, zone, spelling
):
    spec = plant(
        "series asset",
        "var n : volume [m3] counter wraps 100",
        "label y",
        time=f"time t {zone}",
        step="step 30 min hold 1 h",
        var="var x : level [m] missing -9",
    )
    lines = ["t,asset,x,n,y" if shape == "wide" else "t,asset,tag,value"]
    for when, asset, *cells in untidy_plant(seed):
        start = f"{when.strftime(spelling)},{asset},"
        tagged = [f"{start}{tag},{cell}" for tag, cell in zip("xny", cells, strict=True)]
        lines += [start + ",".join(cells)] if shape == "wide" else tagged
    text = "\n".join(lines)
    assert_same(load(spec, text), streamed(spec, lines, restart_every=7))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPlant report\n\nT;X\n-;m\n04.03.2024 04:00;1,5\n\n04.03.2024 06:00;2,500\n",
        '"t","x"\n"1","2024-03-04 04:00",1.5\n"2","2024-03-04 06:00",2.5\n',
        "t,tag,value,quality\n2024-03-04 04:00,x,1.5,Good\n"
        "2024-03-04 05:00,x,0,Bad\n2024-03-04 06:00,x,2.5,\n",
        "t x\n2024-03-04 04:00  1.5\n2024-03-04 06:00  2.5\n",
        "t,x\n2024-03-04 04:00,1.5\nt,x\n2024-03-04 06:00,2.5\n",
    ],
)
def test_layouts(plant, load, text):
    blocks = streamed(plant(), text.splitlines())
    assert_array_equal(np.concatenate([block.values[:, 0] for block in blocks]), [1.5, np.nan, 2.5])
    assert_same(load(plant(), text), blocks)


def test_headerless_counted_and_untimed_tables(plant, load):
    counted = plant("columns unit, t, x", "series unit", step="step 1")
    text = "1 1 0.5  \n1 2 0.75  \n2 1 3  \n1 4 1  \n"
    assert_same(load(counted, text), streamed(counted, text.splitlines()))
    assert_same(
        load(plant(time=""), "x\n1\n2\n3\n"), streamed(plant(time=""), ["x", "1", "2", "3"], restart_every=2)
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2024-03-04 05:00", "1 fields, not 2"),
        ("2024-03-04 05:00,1,5", "more than the 2 fields"),
        ("soon,9", "'soon' is not a date"),
        (b"2024-03-04 05:00,\xff", "UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_changes_nothing(plant, line, cause):
    grid = LiveGrid(plant())
    grid.send("t,x", "2024-03-04 04:00,1")
    before = grid.saved()
    with pytest.raises(DataError, match=f"line 3.*{cause}"):
        grid.send(line)
    assert grid.saved() == before
    assert [rows.values.tolist() for rows in grid.send("2024-03-04 05:00,2")] == [[[2.0]]]


@pytest.mark.parametrize(
    ("stamp", "warning"),
    [
        ("2024-03-04 03:00", "skipped data line 3: it is late"),
        ("2024-03-04 04:00", "skipped data line 3: it is late"),
        ("1970-01-01 00:00", "skipped data line 3: it is late"),
        ("2025-03-04 05:00", "data line 3: skipped, because its time is far ahead"),
    ],
)
def test_a_misdated_row_is_skipped_and_does_not_make_later_rows_late(plant, stamp, warning):
    grid = LiveGrid(plant())
    blocks = grid.send("t,x", "2024-03-04 04:00,1", f"{stamp},9", "2024-03-04 05:00,2")
    assert [rows.values.item() for rows in blocks] == [1, 2]
    (said,) = grid.said
    assert said.startswith(warning) and isinstance(said, Skipped)


@pytest.mark.parametrize("year", [2025, 2060])
def test_a_long_outage_comes_in_small_pieces_or_starts_a_new_series(plant, load, year):
    text = f"t,x\n2024-03-04 04:00,1\n2024-03-04 05:00,2\n{year}-03-04 05:00,3\n{year}-03-04 06:00,4\n"
    blocks = streamed(plant(), text.splitlines(), restart_every=1)
    assert max(map(len, blocks)) <= 512
    assert_same(load(plant(), text), blocks)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("stamp,levle,supply,Draw (m3/h),pump", "'level'.*'levle'"),
        ("2024-03-04 04:00,2,10,18,1,0", "no header"),
    ],
)
def test_a_header_that_cannot_serve_is_fatal(tank, line, cause):
    with pytest.raises(HeaderError, match=cause):
        LiveGrid(tank).send(line)
