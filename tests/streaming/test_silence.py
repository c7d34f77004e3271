import threading
from dataclasses import replace

import pandas as pd
import pytest

from kiteprior.errors import ConfigError
from kiteprior.streaming.silence import silence_limit
from kiteprior.streaming.sources.lines import LinkDown
from kiteprior.streaming.watcher import Watcher, watch

STEP = 900


def live(plant, script, silence=True, state=None):
    """In `script`, a number is seconds in which nothing comes, and a list is a batch of lines."""
    now, said = [0.0], []

    def feed():
        for item in script:
            now[0] += 0 if isinstance(item, list) else item
            yield item if isinstance(item, list) else []

    return list(plant.watcher(said, state, silence=silence, clock=lambda: now[0]).records(feed())), said


def blanked(rows):
    return [row.split(",")[0] + ",," for row in rows]


def test_overdue_steps_get_the_lines_of_blank_rows_and_late_rows_are_still_judged(pipe):
    rows = pipe.rows(30)
    records, said = live(pipe, [[pipe.header, *rows[:22]], 3 * STEP - 1, 1, STEP - 1, 1, rows[22:]])
    assert records[:26] == pipe.watch(rows[:22] + blanked(rows[22:26]))[0]
    assert records[:22] + records[26:] == pipe.watch(rows)[0]
    assert said == [
        "input is silent: no usable row for 45 min, since that of 2025-09-22 05:15:00+02:00",
        "input is back, after 1 h of silence",
    ]


def test_a_feed_that_keeps_its_pace_is_not_silent(pipe):
    script = [item for row in pipe.rows(5) for item in (2 * STEP, [row])]
    assert live(pipe, [[pipe.header], *script]) == pipe.watch(pipe.rows(5))


def test_one_series_is_silent_while_another_speaks(pipes):
    rows = pipes.rows(6)
    script = [item for row in rows[1:] for item in (STEP, [f"{row},a"])]
    records, said = live(pipes, [[f"{pipes.header},site", f"{rows[0]},a", f"{rows[0]},b"], *script])
    times = [[record["time"] for record in records if record["series"] == name] for name in "ab"]
    assert times[0] == times[1]
    assert [text.split(":")[0] for text in said] == ["the series 'b' of input is silent"]


@pytest.mark.parametrize("kind", ["junk", "repeats"])
def test_unusable_lines_are_silence(pipe, kind):
    rows = pipe.rows(2)
    records, said = live(pipe, [[pipe.header, *rows], *[STEP, ["1,2"] if kind == "junk" else rows] * 3])
    assert len(records) == 5
    assert sum("is silent" in text for text in said) == 1


def test_a_feed_that_never_sent_a_row(pipe):
    records, said = live(pipe, [10, 10, 10, [pipe.header, *pipe.rows(1)]], silence="15")
    assert len(records) == 1
    assert said == [
        "input has sent no usable row in 20 s: nothing is watched",
        "input is back, after 30 s of silence",
    ]


def test_silence_after_a_restart_leaves_the_state_alone(pipe, state):
    rows = pipe.rows(8)
    pipe.watch(rows[:5], state)
    assert live(pipe, [3 * STEP], state=state)[0] == pipe.watch(rows[:5] + blanked(rows[5:]))[0][5:]
    assert pipe.watch(rows[5:], state)[0] == pipe.watch(rows)[0][5:]


def test_silence_brings_out_the_open_step_of_a_long_table(pipe):
    records, _ = live(pipe, [["stamp,tag,value", *pipe.long_rows(21)], 60], silence=60)
    rows = pipe.rows(22)
    assert records[:22] == pipe.watch(rows[:21] + blanked(rows[21:]))[0]
    assert records[22:] == records[20:21]


@pytest.mark.parametrize("silence", [True, None])
def test_a_link_that_is_down_is_blind_at_once_and_at_every_step(pipe, silence):
    rows, down = pipe.rows(12), LinkDown("refused")
    records, said = live(pipe, [[pipe.header, *rows[:5]], down, STEP, down, 3 * STEP, rows[5:]], silence)
    blanks = pipe.watch(rows[:5] + blanked(rows[5:9]))[0][5:]
    assert records[5:9] == [record | {"detail": "input is down: refused"} for record in blanks]
    assert records[:5] + records[9:] == pipe.watch(rows)[0]
    assert said == ["input is down: refused", "input is connected again"]


def test_hold_does_not_hide_a_link_that_is_down(pipe):
    held = replace(pipe.run, spec=replace(pipe.run.spec, hold=4))
    watcher = Watcher(held, state=None, schedule=None, warn=[].append)
    *_, seen, unseen = watcher.rows([[pipe.header, *pipe.rows(3)], LinkDown("refused")])
    assert (seen.record()["health"], unseen.record()["health"]) == ("ok", "blind")
    assert seen.readings[0] == pipe.frame(3)["inlet"].iloc[-1]
    assert pd.isna(unseen.readings).all()


def test_a_link_that_was_never_up(pipes):
    before = pd.Timestamp.now("UTC") - pd.Timedelta(seconds=STEP)
    records, _ = live(pipes, [LinkDown("refused"), STEP - 1, LinkDown("refused"), 1])
    assert [(one["series"], one["health"], one["detail"]) for one in records] == 2 * [
        ("", "blind", "input is down: refused")
    ]
    assert before <= records[0]["time"] <= pd.Timestamp.now("UTC")


def test_the_python_generator_speaks_while_its_source_blocks(pipe):
    gate, said = threading.Event(), []

    def lines():
        yield from [pipe.header, *pipe.rows(1)]
        gate.wait()

    records = watch(pipe.run, lines(), silence=0.05, warn=said.append)
    first, overdue = next(records), next(records)
    gate.set()
    records.close()
    assert (overdue["time"] - first["time"]).total_seconds() == STEP
    assert "is silent" in said[-1]


@pytest.mark.parametrize(
    ("changes", "given", "seconds"),
    [
        ({}, True, 2700),
        ({"hold": 4}, True, 6300),
        ({"step": 0.1}, True, 5),
        ({"counted": True}, True, None),
        ({"counted": True}, "90", 90),
        ({}, "10min", 600),
        ({}, "1.5 h", 5400),
        ({}, None, None),
    ],
)
def test_the_limit(pipe, changes, given, seconds):
    assert silence_limit(replace(pipe.run.spec, **changes), given) == seconds


@pytest.mark.parametrize("given", ["", "0", "-5", "soon", "5 m", "5 parsecs", "nan", -1])
def test_a_limit_that_is_no_length_of_time(pipe, given):
    with pytest.raises(ConfigError, match="not a length of time"):
        silence_limit(pipe.run.spec, given)
