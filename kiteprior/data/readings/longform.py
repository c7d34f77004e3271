"""Long tables, as historians export them: one reading a row, with its time and its tag."""

from kiteprior.data.names import match_names
from kiteprior.data.readings.binding import (
    Binding,
    UnrelatedTableError,
    bind_channels,
    bind_keys,
    declared_columns,
    holds_variables,
    key_columns,
    long_columns,
    quality_column,
    unread_names,
)
from kiteprior.data.spelling.numbers import as_text
from kiteprior.data.tables.opening import RawTable
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec


def bind_long(spec: Spec, table: RawTable, *, allow_absent: bool) -> tuple[Binding, list[str]] | None:
    """The binding and the distinct tags, if the table is long."""
    source = table.origin.name
    if holds_variables(spec, table.names) or not (
        pair := long_columns(table.names) or _by_content(spec, table)
    ):
        return None
    if spec.time is None:
        raise DataError(
            f"{source} has one reading a row, so it needs a time", "add `time COLUMN` to the spec"
        )
    tags = as_text(table.frame.iloc[:, pair[0]]).unique().tolist()
    found = match_names(declared_columns(spec), tags, source)
    channels = bind_channels(spec, tags, found, source, "tag", allow_absent)
    keys = bind_keys(spec, table.names, match_names(key_columns(spec), table.names, source), source)
    return Binding(*keys, channels, *pair, quality_column(table.names), unread_names(tags, found)), tags


def _by_content(spec: Spec, table: RawTable) -> tuple[int, int] | None:
    """Under other names, the tag column is the one that holds the variables' names."""
    keys = match_names(key_columns(spec), table.names, table.origin.name).values()
    others = [position for position in range(len(table.names)) if position not in keys]
    for tag in others[:20]:
        if holds_variables(spec, as_text(table.frame.iloc[:10_000, tag]).unique().tolist()):
            rest = [position for position in others if position != tag]
            if len(rest) != 1:
                raise UnrelatedTableError(
                    f"{table.origin.name} has tags in {table.names[tag]!r}, but no column named 'value'",
                    "give that name to the column of readings",
                )
            return tag, rest[0]
    return None
