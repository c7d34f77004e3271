"""Saying how a table was understood, so that a wrong guess can be seen."""

from collections.abc import Iterator, Sequence

from kiteprior.data.notes import listing, quoted
from kiteprior.data.readings.binding import Binding
from kiteprior.data.readings.declared import channels_of
from kiteprior.data.readings.reader import Reader
from kiteprior.data.tables.table import Layout
from kiteprior.language.spec import Spec


def facts(spec: Spec, reader: Reader, times: str) -> Iterator[str]:
    layouts = list(reader.bindings.items())
    for layout, binding in layouts[:3]:
        yield from filter(None, [layout.described])
        yield from _columns(spec, reader, layout, binding)
    if layouts[3:]:
        yield f"{len(layouts) - 3:,} more headers follow, each read by its own names"
    if marks := reader.cells.marks.meanings():
        yield f"numbers: {' and '.join(marks)}"
    channels = channels_of(spec)
    if converted := [f"{channels[at].name} from {unit}" for at, unit in reader.cells.conversions]:
        yield f"cells converted to the spec's unit: {listing(converted, 10)}"
    yield times
    if not reader.census.is_empty and (unread := reader.contents().unread):
        yield f"tags not read: {_names(unread)}"


def _columns(spec: Spec, reader: Reader, layout: Layout, binding: Binding) -> Iterator[str]:
    names, channels = layout.names, channels_of(spec)
    yield (
        f"time: {quoted(names[at] for at in binding.time)}"
        if binding.time
        else "time: none, so each row is one step"
    )
    if own := [
        f"{channels[at].name} from {quoted(names[one] for one in clock)} (column {clock[0] + 1})"
        for at, clock in binding.clocks.items()
    ]:
        yield f"times of their own: {listing(own, 10)}"
    if binding.series is not None:
        yield f"series: {names[binding.series]!r}"
    if binding.tag is not None:
        units = "".join(f", units in {names[at]!r}" for at in binding.units.values())
        yield f"one reading a row: tags in {names[binding.tag]!r}, values in {names[binding.value]!r}{units}"
    else:
        yield f"read: {_names([names[at] for at in binding.columns.values()])}"
    if graders := [f"{one.name!r} for {quoted(names[at] for at in one.graded)}" for one in binding.graders]:
        good = dict.fromkeys(grade for one in binding.graders for grade in reader.grades.good_ones(one))
        yield f"quality: {listing(graders, 3)}; taken as good: {quoted(good) or 'none'}"
    if binding.unread:
        yield f"not read: {_names(binding.unread)}"


def _names(names: Sequence[str]) -> str:
    return listing([repr(name[:60]) for name in names], 12) or "nothing"
