"""Which of a trace's laws and sensors to draw, and their axis of time."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from kiteprior.language.spec import Equation
from kiteprior.runs.run import Run
from kiteprior.service.alarms import Alarm, Trace
from kiteprior.service.page.overview import Json

_MOST_LAWS, _MOST_SENSORS = 4, 6  # Before the rest is folded away.


def timeline(trace: Trace, alarm: Alarm | None = None) -> Json:
    """Rows are drawn evenly spaced, so `breaks` marks each that does not follow the one before by a step."""
    times, stretch = trace.times, None
    steps = [later - earlier for earlier, later in pairwise(map(_moment, times))]
    usual = median(steps or [0])
    if alarm and trace.raised is not None:
        ended = not alarm.is_active and alarm.last_time in times[trace.raised :]
        stretch = [
            trace.raised,
            times.index(alarm.last_time or "", trace.raised) if ended else len(times) - 1,
        ]
    return {
        "labels": _labels(times),
        "places": list(map(_on_the_clock, times)),
        "alarm": stretch,
        "breaks": [row for row, step in enumerate(steps, 1) if abs(step - usual) > abs(usual) / 2],
    }


def trends(trace: Trace, run: Run | None, involved: Sequence[str], everything: bool) -> Json:
    """`involved` names laws, sensors and parts, the foremost first. If it names no law, any will do."""
    sensors_of = {prior.name: prior.sensors for prior in run.monitor.watched(run.spec)} if run else {}
    all_laws = [*trace.laws, *trace.rules]
    named = [name for name in involved if name in all_laws]
    sensors = [name for name in involved if name in trace.readings]
    sensors += [sensor for name in involved for sensor in sensors_of.get(name, ())]
    affected = [law for law in all_laws if set(sensors) & set(sensors_of.get(law, ()))]
    laws = list(dict.fromkeys(named or affected or all_laws))[:_MOST_LAWS]
    sensors = [name for name in dict.fromkeys(sensors or trace.readings) if name in trace.readings]
    sensors = sensors[:_MOST_SENSORS]
    # With a faulty sensor, its own trace is the news, and the laws only show what it hides.
    parts = [_laws(trace, run, laws), _sensors(trace, run, sensors)][:: -1 if affected and not named else 1]
    other_laws = [name for name in all_laws if name not in laws]
    other_sensors = [name for name in trace.readings if name not in sensors]
    return {
        "trends": [*parts[0], *parts[1]] if trace.times else [],
        "others": len(other_laws) + len(other_sensors),
        "other_trends": _laws(trace, run, other_laws) + _sensors(trace, run, other_sensors)
        if everything
        else [],
    }


def _laws(trace: Trace, run: Run | None, names: Sequence[str]) -> list[Json]:
    declared = {law.name: law for law in (run.spec.constraints if run else ())}
    found: list[Json] = []
    for name in names:
        law = declared.get(name)
        heading = {"name": name, "description": law.description if law else ""}
        if name not in trace.laws:
            found.append({"kind": "rule", **heading, "values": trace.rules[name]})
            continue
        # 1 if it may read as high as it likes, and -1 if as low.
        free = (
            {"=": 0, ">=": 1, "<=": -1}[law.relation] * law.measured.sign if isinstance(law, Equation) else 0
        )
        found.append({"kind": "law", **heading, **vars(trace.laws[name]), "free": free})
    return found


def _sensors(trace: Trace, run: Run | None, names: Sequence[str]) -> list[Json]:
    descriptions = {each.name: each.description for each in (run.spec.variables if run else ())}
    return [
        {
            "kind": "sensor",
            "name": name,
            "description": descriptions.get(name, ""),
            **vars(trace.readings[name]),
        }
        for name in names
    ]


def _is_dated(time: str) -> bool:
    return ":" in time


def _moment(time: str) -> float:
    """Of the plant's own clock: a stamp with no zone must not take this computer's."""
    if not _is_dated(time):
        return float(time)
    stamp = datetime.fromisoformat(time)
    return (stamp - datetime(2000, 1, 1, tzinfo=stamp.tzinfo and UTC)).total_seconds()


def _on_the_clock(time: str) -> float:
    """Whatever the zone, so that the axis can mark the plant's own full hours."""
    return _moment(time[:19] if _is_dated(time) else time)


def _labels(times: Sequence[str]) -> list[str]:
    """Without the date if it is all one day, and without seconds or times of day that are all zero."""
    if not (times and all(map(_is_dated, times))):
        return list(times)
    start = 11 if len({time[:10] for time in times}) == 1 else 0
    if any(time[17:19] != "00" or "." in time for time in times):
        return [time[11:22] if "." in time else time[11:19] for time in times]
    end = 16 if start or any(time[11:16] != "00:00" for time in times) else 10
    return [time[start:end] for time in times]
