"""What an MQTT message says, as readings under the spec's names."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from kiteprior.data.limits import MAX_COLUMNS
from kiteprior.data.names import name_key
from kiteprior.data.notes import quoted
from kiteprior.data.readings.declared import channels_of, declared_columns
from kiteprior.data.readings.grades import is_grade_name
from kiteprior.data.readings.timing import format_of, is_dated
from kiteprior.data.spelling.dates import is_stamp
from kiteprior.data.spelling.typed import as_cell, cell_text
from kiteprior.data.tables.message import Message
from kiteprior.language.spec import Spec
from kiteprior.streaming.sources.naming import ColumnFinder
from kiteprior.streaming.sources.stamps import stamp, stated_companions, time_cells

Row = dict[str, object]

# As gateways name the parts of a reading.
_TIMES = ("time", "timestamp", "ts", "t", "datetime", "sourcetimestamp")
_TAGS = ("tag", "tagname", "tag name", "name", "sensor", "id")
_VALUES = ("value", "val", "v")
_GRADES = ("quality", "q", "statuscode", "status")
_UNIX_TIME = re.compile(r"([1-9]\d{9})(\d{3})?(\.\d+)?")
_DEEPEST = 8
_LONGEST_CELL = 1000


class Unusable(Exception):
    def __init__(self, what: str, kind: str = "malformed") -> None:
        super().__init__(what)
        self.kind = kind


@dataclass(frozen=True)
class _Context:
    """What an object takes from the topic, and from the objects around it."""

    topic: str
    arrived: float | None
    series: object = None
    when: object = None


class Decoder:
    def __init__(self, spec: Spec, subscription: str, *, on_arrival: bool) -> None:
        """With `on_arrival`, the times in messages are not read."""
        self._spec, self._on_arrival = spec, on_arrival
        self._tags = ColumnFinder(channel.column for channel in channels_of(spec))
        self._series_level = subscription.split("/").index("+") if "+" in subscription.split("/") else None
        self._declared = set(map(name_key, declared_columns(spec)))
        self._stated = stated_companions(spec, None)
        self._grades: dict[str, None] = {}  # Keys that have graded readings.
        self._timed: set[str] = set()  # Topics.
        self.row_count, self.unheard = 0, dict.fromkeys(variable.column for variable in spec.variables)

    def messages(self, topic: str, payload: bytes, arrived: float | None) -> list[Message]:
        """`arrived` is None for a message that was not sent just now."""
        levels = topic.split("/")
        context = _Context(topic, arrived, None if self._series_level is None else levels[self._series_level])
        tag = self._tags.at_end_of(levels)
        said = _parsed(payload, bare=bool(tag))
        if isinstance(said, dict) and not self._pick(said, _VALUES, self._spec.layout.values):
            tag = None if self._is_row(dict(self._cells(said, ())), tag) else tag
        if rows := list(self._readings(said, tag, context) if tag else self._rows_in(said, context, 0)):
            return rows
        if isinstance(said, dict) and not self._pick(said, _VALUES):
            raise Unusable(f"none of its keys ({quoted(said)}) is a variable of the spec", "ignored")
        raise Unusable("it names no variable of the spec", "ignored")

    def _readings(self, said: Any, tag: str, context: _Context) -> Iterator[Message]:
        """On a tag's own topic."""
        for one in said if isinstance(said, list) else [said]:
            yield self._reading(tag, one if isinstance(one, dict) else {"value": one}, context)

    def _rows_in(self, said: Any, context: _Context, depth: int) -> Iterator[Message]:
        if isinstance(said, list) and depth < _DEEPEST:
            for one in said:
                yield from self._rows_in(one, context, depth + 1)
        elif isinstance(said, dict):
            context, layout = self._within(said, context), self._spec.layout
            tag_key, cells = self._pick(said, _TAGS, layout.tags), dict(self._cells(said, ()))
            if self._is_row(cells):
                yield self._row(cells, context)
            elif tag_key and (tag := self._tags.at_end_of(str(said[tag_key]).split("/"))):
                yield self._reading(tag, said, context)
            elif depth < _DEEPEST:
                yield from self._rows_in(list(said.values()), context, depth + 1)

    def _is_row(self, cells: Row, apart_from: str | None = None) -> bool:
        return any(one.column in cells and one.column != apart_from for one in self._spec.variables)

    def _cells(self, said: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, object]]:
        """Those of variables, labels and grades, also from the objects inside."""
        for key, value in said.items():
            column = self._tags.at_end_of([*path, key])
            if column and isinstance(value, dict):
                grade = self._pick(value, _GRADES)
                yield column, value[own] if (own := self._pick(value, _VALUES)) else value
                yield from [(f"{column} quality", _graded(value[grade]))] if grade else []
            elif isinstance(value, dict):
                yield from self._cells(value, (*path, key)) if len(path) < _DEEPEST else ()
            elif column:
                yield column, value
            elif stated := [name for name in self._stated if name_key(name) == name_key(key)]:
                yield stated[0], value
            elif is_grade_name(key) and name_key(key) not in self._declared and not isinstance(value, list):
                yield key[:100], _graded(value) if _is_plain_grade(key) else value

    def _row(self, cells: Row, context: _Context) -> Message:
        spec = self._spec
        if spec.time and context.when is None and not self._on_arrival:
            advice = "; set `clock: arrival` to time messages as they come" if is_dated(spec) else ""
            raise Unusable(f"it has no {quoted(spec.time.columns)}{advice}")
        keys = self._keys(context, shared=all(one.shared for one in spec.variables if one.column in cells))
        self.row_count += 1
        self.unheard = {column: None for column in self.unheard if column not in cells}
        blank = dict.fromkeys(channel.column for channel in channels_of(spec))
        row = stated_companions(spec, next(iter(keys.values()), None)) | keys | blank
        for key in cells.keys() - row.keys():
            if len(self._grades) < 2 * len(blank) + 10:
                self._grades[key] = None
        return _checked({key: cells.get(key, usual) for key, usual in (row | self._grades).items()})

    def _reading(self, tag: str, said: Mapping[str, Any], context: _Context) -> Message:
        spec, layout = self._spec, self._spec.layout
        if not spec.time:
            raise Unusable("it holds one reading, and the spec has no `time` by which to gather a row")
        own = [key for key in said if self._tags.at_end_of([key]) == tag]
        if not (value := self._pick(said, _VALUES, layout.values) or next(iter(own), None)):
            raise Unusable(f"it has no 'value', only {quoted(said) or 'nothing'}")
        self.unheard.pop(tag, None)
        grade = self._pick(said, _GRADES, layout.quality)
        shared = any(variable.shared for variable in spec.variables if variable.column == tag)
        cells = {
            layout.tags or self._undeclared("tag", "tag name"): tag,
            layout.values or self._undeclared("value", "tag value"): said[value],
            layout.quality or self._undeclared("quality", "data quality"): grade and _graded(said[grade]),
        }
        return _checked(self._keys(self._within(said, context), shared=shared) | cells)

    def _keys(self, context: _Context, *, shared: bool) -> Row:
        spec = self._spec
        keys = time_cells(spec, self._time(context) if spec.time else None)
        if spec.series_column and context.series is None and not shared:
            raise Unusable(f"it has no {spec.series_column!r}, and the topic no + level to stand for it")
        return keys | ({spec.series_column: context.series} if spec.series_column else {})

    def _time(self, context: _Context) -> object:
        if context.when is not None and not self._on_arrival:
            if len(self._timed) < 10 * MAX_COLUMNS:
                self._timed.add(context.topic)
            return self._instant(context.when)
        if context.topic in self._timed or not is_dated(self._spec):
            raise Unusable("it has no time")
        if context.arrived is None:
            raise Unusable("it has no time, and had been waiting at the broker", "ignored")
        return stamp(self._spec, context.arrived)

    def _instant(self, when: object) -> object:
        """A Unix time is one, whatever the `format` of the spec's files. 2025060214 may be a date."""
        found = _UNIX_TIME.fullmatch(cell_text(as_cell(when)) or "")
        pattern = format_of(self._spec)
        if not (found and is_dated(self._spec)) or ("%Y%m" in pattern if pattern else is_stamp(found[0])):
            return when
        return datetime.fromtimestamp(float(found[0]) / (1000 if found[2] else 1), UTC)

    def _within(self, said: Mapping[str, Any], context: _Context) -> _Context:
        spec = self._spec
        if (key := self._pick(said, (), spec.series_column)) and said[key] is not None:
            context = replace(context, series=said[key])
        times = [self._pick(said, (), column) for column in (spec.time.columns if spec.time else ())]
        if len(times) > 1 and all(times):
            return replace(context, when=" ".join(str(said[key]) for key in times if key))
        key = next(iter(times), None) if len(times) == 1 else None
        key = key or (self._pick(said, _TIMES) if is_dated(spec) else None)
        return replace(context, when=said[key]) if key else context

    def _pick(self, said: Mapping[str, Any], usual: Iterable[str], stated: str | None = None) -> str | None:
        """The key with the stated name, or else with a usual one that the spec has no other use for."""
        if stated in said:
            return stated
        keys = {name_key(key): key for key in said}
        wanted = [
            name_key(stated or ""),
            *(name for name in usual if name not in self._declared or name in _VALUES),
        ]
        return next((keys[name] for name in wanted if name and name in keys), None)

    def _undeclared(self, name: str, other: str) -> str:
        return other if name in self._declared else name


def _parsed(payload: bytes, *, bare: bool) -> Any:
    """A tag's own topic may carry a `bare` word, such as ON."""
    try:
        text = payload.decode("utf-8-sig").strip("\0 \t\r\n")
    except UnicodeError:
        raise Unusable("it is not text in UTF-8") from None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if bare and not text.startswith(("{", "[")):
            return text
        raise Unusable(f"it is not JSON: {quoted([text])}") from None


def _is_plain_grade(key: str) -> bool:
    """A `status` that is false may be a machine that is off."""
    return name_key(key).endswith("quality") or name_key(key) == "q"


def _graded(grade: object) -> object:
    return ("Good" if grade else "Bad") if isinstance(grade, bool) else grade


def _checked(row: Row) -> Message:
    for name, cell in row.items():
        text = "" if isinstance(cell, float | datetime) else str(cell)
        if isinstance(cell, dict | list) or len(text) > _LONGEST_CELL:
            raise Unusable(f"its {name!r} is not a single value")
        if not (name + text).isascii() and re.search("[\ud800-\udfff]", name + text):
            raise Unusable(f"its {name!r} is not text in UTF-8")
    return Message.of(row)
