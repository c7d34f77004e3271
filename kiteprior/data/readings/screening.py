"""Reading the declared columns, and noting what is absent, blank, unreadable or out of range."""

import math

import numpy as np
import pandas as pd

from kiteprior.data.impossible import is_outside
from kiteprior.data.names import nearest_names
from kiteprior.data.notes import Notebook, quoted
from kiteprior.data.readings.binding import Binding, channels_of
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.data.spelling.numbers import as_text, read_numbers
from kiteprior.data.tables.opening import RawTable
from kiteprior.errors import DataError
from kiteprior.language.spec import Column, Spec, Variable
from kiteprior.language.units import UnitError, parse_unit


def note_absent(spec: Spec, binding: Binding, source: str, notebook: Notebook) -> None:
    for channel, position in zip(channels_of(spec), binding.channels, strict=True):
        if position is None:
            variable = isinstance(channel, Variable)
            advice = "" if variable else "the label is unknown there"
            if nearest := nearest_names(channel.column, binding.unread):
                advice = "; ".join(filter(None, [advice, f"nearest: {quoted(nearest)}"]))
            notebook.count(
                "absent-column" if variable else "absent-label",
                f"table(s) with no column {channel.column!r}",
                1,
                source,
                column=channel.name,
                advice=advice,
                warning=variable,
            )


def note_units(spec: Spec, table: RawTable, binding: Binding, notebook: Notebook) -> None:
    """Warn where the row under the header gives another unit than the spec. Nothing is converted."""
    if not table.units:
        return
    names = table.names
    for variable, position in zip(spec.variables, binding.channels, strict=False):
        text = "" if position is None else table.units.get(names[position], "").strip("[]() -")
        try:
            written, declared = parse_unit(text), variable.unit
        except UnitError:
            continue
        agree = math.isclose(written.scale, declared.scale) and math.isclose(written.offset, declared.offset)
        if text and not (agree and written.dimension == declared.dimension):
            message = (
                f"{table.origin.name} gives {variable.name} in {text}, but it is read as [{declared.text}]"
            )
            notebook.remark("other-unit", message, warning=True, column=variable.name)


def read_channel(cells: pd.Series, channel: Column, table: RawTable, notebook: Notebook) -> FloatArray:
    try:
        numbers = read_numbers(cells, channel, table.decimal)
    except DataError as error:
        raise DataError(f"{table.origin.name}, {channel.column!r}: {error.message}", error.hint) from None

    def report(code: str, what: str, where: BoolArray, *, advice: str = "", warning: bool = True) -> None:
        if where.any():
            place = table.origin.among(cells.index.to_numpy()[where])
            if warning:
                place = f"{quoted(as_text(cells[where].iloc[:1000]).unique()[:3])} at {place}"
            notebook.count(
                code, what, int(where.sum()), place, column=channel.name, advice=advice, warning=warning
            )

    values = numbers.values
    report("blank", "blank or missing reading(s)", np.isnan(values) & ~numbers.unreadable, warning=False)
    advice = "declare such text with `missing` or `map`"
    report("not-a-number", "cell(s) of text read as missing", numbers.unreadable, advice=advice)
    if isinstance(channel, Variable):
        low, high = channel.range
        with np.errstate(over="ignore"):
            outside = is_outside(values * channel.scale + channel.offset, *np.array(channel.range))
        report("out-of-range", f"reading(s) outside the range {low:g} .. {high:g}, kept", outside)
    return values
