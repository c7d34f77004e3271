"""The operators' marks as tables: the real faults as a log for `--events`, and all marks for people."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from kiteprior.data.names import name_key
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec
from kiteprior.service.alarms import Alarm
from kiteprior.service.journal import Journal

OTHER = "something else"  # A real fault that is none of the spec's events. No event's name has a space.

_ABOUT = ("alarm", "cause", "notes")
_ALL = ("alarm", "mark", "event", "monitor", "series", "start", "end", "cause", "notes")
# Also after a separator, since a spreadsheet in another language may cut the line there.
_FORMULA = re.compile(r"""((?:^|[,;])[ "]*)(?=[=+\-@])""")


def events_of(spec: Spec) -> list[str]:
    return [event.name for event in spec.events] or ["fault"]


def choices(spec: Spec) -> list[str]:
    return [*events_of(spec), OTHER]


def event_of(alarm: Alarm, spec: Spec) -> str | None:
    """What the alarm was marked as, or else what it would mean. None if only an operator can say."""
    if alarm.marked_event:
        return alarm.marked_event
    if alarm.kind not in ("law", "drift", "forecast"):
        return OTHER
    candidates = alarm.names if alarm.kind == "forecast" else events_of(spec)
    return candidates[0] if len(candidates) == 1 else None


def event_log(journal: Journal, monitor: str, spec: Spec) -> bytes:
    """In the columns and the encoding that this spec reads a log in."""
    entries = [
        _entry(spec, alarm, event, _about(journal, alarm))
        for alarm in reversed(journal.all_alarms(monitor=monitor, marked=True))
        if alarm.mark == "real" and alarm.raised_time and (event := event_of(alarm, spec)) != OTHER
    ]
    columns = [*_columns(spec), *(name for name, _, _ in spec.log.filters), *_ABOUT]
    return _table(columns, entries, spec.log.encoding or spec.encoding)


def all_marks(journal: Journal) -> bytes:
    rows = [
        {
            "mark": alarm.mark or "",
            "event": alarm.marked_event or "",
            "monitor": alarm.monitor,
            "series": alarm.asset or "",
            "start": alarm.raised_time or _local(alarm.raised_at),
            "end": alarm.last_time or _local(alarm.cleared_at),
            **_about(journal, alarm),
        }
        for alarm in reversed(journal.all_alarms(marked=True))
    ]
    return _table(_ALL, rows, None)


def _roles(spec: Spec) -> dict[str, tuple[str, ...]]:
    """The spec's `log` line may name the columns."""
    suffix, stated = "" if spec.time else "_row", dict(spec.log.roles)
    usual = {
        "start": (f"start{suffix}",),
        "end": (f"end{suffix}",),
        "event": ("event",),
        "series": ("series",),
    }
    if "duration" in stated:
        del usual["end"]
    return usual | stated


def _columns(spec: Spec) -> list[str]:
    return [column for columns in _roles(spec).values() for column in columns]


def _entry(spec: Spec, alarm: Alarm, event: str | None, about: Mapping[str, str]) -> dict[str, str]:
    """An event that nobody chose stays blank, for `--events` to ask about."""
    start, end = alarm.raised_time or "", alarm.last_time or alarm.raised_time or ""
    cells = {"start": start, "end": end, "event": event or "", "series": alarm.asset or ""}
    entry: dict[str, str] = {}
    for role, columns in _roles(spec).items():
        text = _length(spec, start, end) if role == "duration" else cells[role]
        parts = text.split(" ", 1) if role in ("start", "end") and len(columns) > 1 else [text]
        for column, part in zip(dict.fromkeys((columns[0], columns[-1])), parts, strict=False):
            if entry.setdefault(column, part) != part:
                raise DataError(
                    f"alarm {alarm.id} does not fit the spec's `log` line, which has two uses for {column!r}",
                    "give the end a date of its own there",
                )
    return {**about, **{name: kept[0] for name, kept, only in spec.log.filters if only}, **entry}


def _length(spec: Spec, start: str, end: str) -> str:
    if ":" in start:
        return f"{(datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds():.0f} s"
    steps = float(end) - float(start)
    return f"{steps:.0f}" if spec.counted else f"{steps * spec.step:.0f} s"


def _about(journal: Journal, alarm: Alarm) -> dict[str, str]:
    notes = [
        ": ".join(filter(None, [entry.by, entry.text]))
        for entry in journal.history(alarm.id)
        if entry.action == "noted"
    ]
    return {"alarm": str(alarm.id), "cause": alarm.cause, "notes": " / ".join(notes)}


def _local(moment: float | None) -> str:
    return "" if moment is None else str(datetime.fromtimestamp(int(moment)).astimezone())


def _table(columns: Iterable[str], rows: Sequence[Mapping[str, str]], encoding: str | None) -> bytes:
    """Excel takes a file for UTF-8 only if it starts with a byte-order mark."""
    distinct: dict[str, str] = {}
    for column in columns:
        distinct.setdefault(name_key(column), column)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, distinct.values()))
    writer.writerows([_inert(row.get(column, "")) for column in distinct.values()] for row in rows)
    return text.getvalue().encode(encoding or "utf-8-sig", errors="replace")


def _inert(text: str) -> str:
    """One line, of which a spreadsheet computes nothing."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())
    return line if re.fullmatch(r"-[\d.]+", line) else _FORMULA.sub(r"\1'", line)
