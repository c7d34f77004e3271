import pytest

from kiteprior.language import lint_text, parse_spec

HEAD = """plant p
series asset
step 1 h
context 8 h
horizon 2 h
var level : level [m] range 0 .. 6
var oil : temperature [degC]
var valve : ratio [%]
var tilt : angle [deg]
var meter : volume [m3] counter
var pump : status
"""


def findings(condition):
    return [one for one in lint_text(f"{HEAD}event e = {condition}\n") if one.location.line == 12]


@pytest.mark.parametrize(
    "condition",
    [
        "sum(meter, 3 h) > 500 L",
        "sum(pump, 3 h) >= 2",
        "sum(max(18 degC - oil, 0 K), 24 h) > 30 K",
        "sum(level, 3 h) > 17 m",
        "highest(oil, 3 h) - lowest(oil, 3 h) > 5 K",
        "highest(pump, 3 h) and not lowest(level > 1 m, 2 h)",
        "smooth(oil, 20 min) > 80 degC",
        "since(pump) > 90 min",
        "peers(oil) - oil > 5 K",
        "missing(oil)",
        "if(pump, oil, 20 degC) > 80 degC",
        "if(pump, 0, level) > 1 m",
        "if(pump, level > 1 m, missing(oil))",
        "sin(tilt) * cos(2 * pi * valve / 100 %) > 0.5",
    ],
)
def test_sound_uses_pass(condition):
    assert findings(condition) == []


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("sum(oil, 3 h) > 0 K", "a sum of absolute values in degC has no meaning"),
        ("sum(meter, 90 min) > 0", "the duration of `sum` is 1.5 steps"),
        ("sum(meter, 3 h) > 1 m3/h", "cannot compare a value in m3 and a value in m3/h"),
        ("highest(level, -1 h) > 0", "no expression may see the future"),
        ("smooth(level, 0 h) > 0", "must be above zero"),
        ("smooth(level, 3) > 0", "the time constant of `smooth` must be a time"),
        ("smooth(level, since(pump)) > 0", "this must be a constant"),
        ("since(level) > 1 h", "this is a number, not a condition"),
        ("since(pump) > 3", "cannot compare a bare number and a value in h"),
        ("if(level, 1, 0) > 0", "this is a number, not a condition"),
        ("if(pump, level, oil) > 0", "cannot choose between a value in m and a value in degC"),
        ("if(pump, oil, 0) > 5 degC", "cannot choose between a bare number"),
        ("if(pump, 1, 2) > 1 m", "cannot compare a value"),
        ("sin(level) > 0", "`sin` takes an angle or a plain number, and this is in m"),
        ("cos(valve) > 0", "`cos` takes an angle or a plain number, and this is in %"),
        ("peers(pump)", "this is a number, not a condition"),
    ],
)
def test_mistakes_are_named(condition, said):
    (finding,) = findings(condition)
    assert said in finding.message


@pytest.mark.parametrize(
    "condition",
    [
        "sum(level, 3 h) > 19 m",
        "highest(level, 3 h) > 7 m",
        "lowest(level, 3 h) < 0",
        "smooth(level, 1 h) > 7 m",
        "peers(level) > 7 m",
        "since(pump) < 0",
        "sin(tilt) > 1",
        "missing(oil) > 1",
        "if(pump, level, 8 m) > 9 m",
    ],
)
def test_what_cannot_happen_is_found(condition):
    assert [one.code for one in findings(condition)] == [one.code for one in findings("level > 7 m")] != []


def test_with_counted_steps_durations_are_cycles():
    head = "plant p\nstep 2\ncontext 8\nhorizon 2\nvar x : signal\n"
    assert parse_spec(f"{head}event e = since(smooth(x, 0.5) > 1) > 30\n").counted
