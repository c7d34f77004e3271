"""Which column of a table holds each thing that a spec declares."""

from collections.abc import Sequence
from dataclasses import dataclass

from kiteprior.data.names import match_names, name_key, nearest_names
from kiteprior.data.notes import listing, quoted
from kiteprior.errors import DataError
from kiteprior.language.spec import Column, Spec

TAG_NAMES = (
    "tag", "tagname", "tag name", "tag id", "tagid", "sensor", "sensor id", "sensor name", "variable",
    "signal", "point", "point name", "channel", "metric", "parameter", "measurement", "item", "name", "key",
)  # fmt: skip
VALUE_NAMES = ("value", "val", "reading", "tag value", "tagvalue", "measured value", "result", "avg", "mean")
BAD_QUALITY = "bad"  # How a historian's quality cell starts when the value beside it is not a reading.


class UnrelatedTableError(DataError):
    """A table holds none of the declared variables."""


@dataclass(frozen=True)
class Binding:
    time: tuple[int, ...]
    series: int | None
    channels: tuple[int | None, ...]  # For each variable, then each label; None if it is absent.
    tag: int | None = None  # Set, with `value`, for a long table; `channels` then index its tags.
    value: int | None = None
    quality: int | None = None
    unread: tuple[str, ...] = ()  # The columns or tags that the spec does not name.


def channels_of(spec: Spec) -> tuple[Column, ...]:
    return (*spec.variables, *spec.labels)


def key_columns(spec: Spec) -> list[str]:
    """The columns that say when and where a row belongs."""
    return [*(spec.time.columns if spec.time else ()), *([spec.series_column] if spec.series_column else [])]


def declared_columns(spec: Spec) -> list[str]:
    return [*key_columns(spec), *(channel.column for channel in channels_of(spec))]


def long_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the tag and the value, if these are the usual names of a long table."""
    keys = [name_key(name) for name in names]
    tag = next((keys.index(name) for name in TAG_NAMES if name in keys), None)
    value = next((keys.index(name) for name in VALUE_NAMES if name in keys), None)
    return None if tag is None or value is None else (tag, value)


def quality_column(names: Sequence[str]) -> int | None:
    return next((at for at, name in enumerate(names) if name_key(name) in ("quality", "status")), None)


def holds_variables(spec: Spec, names: Sequence[str]) -> bool:
    return not set(map(name_key, names)).isdisjoint(name_key(variable.column) for variable in spec.variables)


def bind(
    spec: Spec, names: Sequence[str], source: str, *, allow_absent: bool = False, dated_index: bool = True
) -> Binding:
    """Bind a wide table. With `dated_index`, a first column that has no name may be the time."""
    found = match_names(declared_columns(spec), names, source)
    channels = bind_channels(spec, names, found, source, "column", allow_absent)
    return Binding(
        *bind_keys(spec, names, found, source, dated_index), channels, unread=unread_names(names, found)
    )


def unread_names(names: Sequence[str], found: dict[str, int]) -> tuple[str, ...]:
    taken = set(found.values())
    return tuple(name for position, name in enumerate(names) if position not in taken and name)


def bind_keys(
    spec: Spec, names: Sequence[str], found: dict[str, int], source: str, dated_index: bool = True
) -> tuple[tuple[int, ...], int | None]:
    if spec.time and len(spec.time.columns) == 1 and names[0] == "" and dated_index:
        found = {spec.time.columns[0]: 0} | found  # As pandas writes an index that has no name.
    if absent := [name for name in key_columns(spec) if name not in found]:
        raise DataError(*_absence(source, "column", absent, names, found))
    time = tuple(found[name] for name in spec.time.columns) if spec.time else ()
    return time, found[spec.series_column] if spec.series_column else None


def bind_channels(
    spec: Spec, names: Sequence[str], found: dict[str, int], source: str, noun: str, allow_absent: bool
) -> tuple[int | None, ...]:
    absent = list(dict.fromkeys(var.column for var in spec.variables if var.column not in found))
    if absent and not any(variable.column in found for variable in spec.variables):
        if not (allow_absent and found):
            raise UnrelatedTableError(*_absence(source, noun, absent, names, found))
    elif absent and not allow_absent:
        raise DataError(*_absence(source, noun, absent, names, found))
    readers = {found[var.column]: var.name for var in spec.variables if var.column in found}
    for label in spec.labels:
        if found.get(label.column) in readers:
            raise DataError(
                f"{source}: the label {label.name} and the variable {readers[found[label.column]]} "
                f"both read {names[found[label.column]]!r}",
                "a label must not reach the model: remove the variable",
            )
    return tuple(found.get(channel.column) for channel in channels_of(spec))


def _absence(
    source: str, noun: str, absent: Sequence[str], names: Sequence[str], found: dict[str, int]
) -> tuple[str, str]:
    free = unread_names(names, found)
    described = [
        f"{name!r} (nearest: {quoted(near)})" if (near := nearest_names(name, free or names)) else repr(name)
        for name in absent[:8]
    ]
    message = f"{source} has no {noun} {listing([*described, *absent[8:]], 8)}"
    if names and names[0] == "column_1":
        return message, "the file has no header: name its fields with `columns A, B, …` in the spec"
    return (
        message,
        f'its other {noun}s are {quoted(free) or "none"}; name one in the spec, as in `from "Name"`',
    )
