"""Wrong dates, clocks that are set back, and rows that come again."""

import pandas as pd
import pytest

from kiteprior.streaming import checksums

LONG = "stamp,tag,value"


def without_time(records):
    return [{**record, "time": None} for record in records]


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(checksums, "_SIZE", 16)


@pytest.mark.parametrize(
    ("by", "count"),
    [("1 h", 1), ("1 D", 1), ("10 D", 1), ("365 D", 1), ("3 h", 5), ("1 D", 2), ("10 D", 3), ("2190 D", 6)],
)
@pytest.mark.parametrize("restart", [False, True])
def test_rows_after_wrong_dates_are_judged_as_if_those_had_never_come(pipe, state, by, count, restart):
    rows, after = pipe.rows(40, wrong=range(12, 12 + count), by=by), 12 + count
    expected, _ = pipe.watch(rows[:12] + rows[after:])
    records, said = [], []
    for part in [rows[:after], rows[after : after + 1], rows[after + 1 :]] if restart else [rows]:
        written, warned = pipe.watch(part, state)
        records, said = records + written, said + warned
    assert records[:12] + records[-28:] == expected
    assert any(record["alarm"] for record in expected)
    assert "earlier clock" in said[-1] or "skipped, because its time is far ahead" in said[-1]


def test_one_wrong_date_writes_no_line(pipe):
    assert len(pipe.watch(pipe.rows(30, wrong=[12], by="1 D"))[0]) == 30


def test_wrong_dates_that_jump_about(pipe):
    rows = pipe.rows(40)
    wild = [pipe.rows(40, wrong=[at], by=f"{2 * at - 20} h")[at] for at in range(12, 18)]
    assert pipe.watch(rows[:12] + wild + rows[18:])[0][-28:] == pipe.watch(rows[:12] + rows[18:])[0][-28:]


@pytest.mark.parametrize("by", ["2 h", "10 D", "2190 D"])
@pytest.mark.parametrize("count", [1, 12])
def test_wrong_first_rows(pipe, state, by, count):
    rows = pipe.rows(60, wrong=range(count), by=pd.Timedelta(by) + pd.Timedelta(minutes=15 * count))
    pipe.watch(rows[:count], state)
    records, said = pipe.watch(rows[count:], state)
    assert records == pipe.watch(rows[count:])[0]
    assert "earlier clock" in said[0]


@pytest.mark.parametrize("by", ["-1 h", "-5 h", "-3650 D"])
def test_a_clock_set_back_for_good_loses_no_row_and_no_history(pipe, by):
    records, said = pipe.watch(pipe.rows(60, wrong=range(40, 60), by=by))
    right, _ = pipe.watch(pipe.rows(60))
    assert without_time(records) == without_time(right)
    assert records[-1]["time"] == right[-1]["time"] + pd.Timedelta(by)
    assert len(said) == 1
    assert "lines 42-44" in said[0]
    assert "from 2025-09-22 09:45" in said[0]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_dates_in_the_past_for_a_while(pipe, count):
    rows = pipe.rows(60, wrong=range(40, 40 + count), by="-365 D")
    records, said = pipe.watch(rows)
    assert records[-20:] == pipe.watch(rows[:40] + rows[40 + count :])[0][-20:]
    assert ("back on their earlier clock" if count > 2 else "late") in said[-1]


@pytest.mark.parametrize(("by", "wrong"), [("10 D", [12, 13]), ("2 h", [12]), ("2 h", [0])])
def test_wrong_dates_in_a_long_table(pipe, by, wrong):
    rows = pipe.long_rows(40, wrong=wrong, by=by)
    right = rows[: 2 * wrong[0]] + rows[2 * wrong[-1] + 2 :]
    assert pipe.watch(rows, header=LONG)[0][-27:] == pipe.watch(right, header=LONG)[0][-27:]


def test_a_tag_that_lags_is_no_clock_change(pipe):
    rows = pipe.long_rows(10)
    records, said = pipe.watch(rows[::2] + rows[1::2], header=LONG)
    assert len(records) == 10
    assert [text.endswith("its step has already passed") for text in said] == [True]


@pytest.mark.parametrize("missed", [3, 200])
def test_a_real_gap_gives_a_line_for_each_step(pipe, missed):
    rows = pipe.rows(20 + missed)
    records, said = pipe.watch(rows[:10] + rows[10 + missed :])
    assert [record["time"] for record in records] == [record["time"] for record in pipe.watch(rows)[0]]
    assert said == []


@pytest.mark.parametrize("start", [0, 10, 70])
def test_resent_rows_are_passed_over_however_old(pipe, state, short_memory, start):
    rows = pipe.rows(90)
    del rows[30:36]
    expected, _ = pipe.watch(rows)
    records, said = pipe.watch(rows[:80] + rows[start:80] + rows[80:82], state)
    later, said_later = pipe.watch(rows[start:], state)
    assert records + later == expected
    assert len(said) == 1
    assert said_later == [f"passed over {82 - start} row(s) from before the restart"]


def test_a_resend_may_start_before_the_first_row_ever_taken(pipe, state):
    rows = pipe.rows(42)
    pipe.watch(rows[20:40], state)
    records, said = pipe.watch(rows, state)
    assert (len(records), said) == (2, ["passed over 40 row(s) from before the restart"])


def test_a_file_with_wrong_dates_long_ago_can_be_read_again(pipe, state, short_memory):
    rows = pipe.rows(70, wrong=[12, 13], by="1 D")
    pipe.watch(rows[:68], state)
    assert pipe.watch(rows, state)[0] == pipe.watch(rows)[0][-2:]


def test_a_clock_set_back_to_forgotten_times(pipe, short_memory):
    records, _ = pipe.watch(pipe.rows(130, wrong=range(100, 130), by="-20 h"))
    assert without_time(records) == without_time(pipe.watch(pipe.rows(130))[0])


def test_late_rows_that_come_at_the_pace_of_the_plant_are_no_resend(pipe, short_memory):
    rows, now = pipe.rows(103, wrong=range(100, 103), by="-20 h"), [0.0]

    def feed():
        yield [pipe.header, *rows[:100]]
        for row in rows[100:]:
            now[0] += 900
            yield [row]

    assert len(list(pipe.watcher([], clock=lambda: now[0]).records(feed()))) == 103


@pytest.mark.parametrize("stop", [9, 11, 12, 14, 18])
@pytest.mark.parametrize("resent", [0, 2, 99])
def test_a_restart_while_the_clocks_go_back(pipe, state, stop, resent):
    rows = pipe.rows(20, start="2025-10-26")
    before, _ = pipe.watch(rows[:stop], state)
    again = rows[max(stop - resent, 0) :]
    assert pipe.watch(again[: min(resent, stop)], state)[0] == []
    assert before + pipe.watch(again, state)[0] == pipe.watch(rows)[0]


def test_a_wrong_clock_that_comes_back_is_not_believed(pipe):
    rows = pipe.rows(40, wrong=[*range(12, 18), 21], by="1 D")
    assert pipe.watch(rows)[0][-28:] == pipe.watch(rows[:12] + rows[18:21] + rows[22:])[0][-28:]


def test_a_clock_set_back_into_an_old_outage(pipe):
    rows = pipe.rows(100, wrong=range(90, 100), by="-19 h")
    records, _ = pipe.watch(rows[:10] + rows[40:50] + rows[53:60] + rows[63:70] + rows[73:])
    assert len(records) == 100
