"""Which columns hold times, and whose: some exports give each tag a time column of its own."""

import re
from collections.abc import Callable, Collection, Sequence

from kiteprior.data.names import name_key, name_words
from kiteprior.data.spelling.dates import TIME_WORDS, is_dotted_time, is_stamp, split_stamp

Sampler = Callable[[int], list[str]]  # The text of some cells of the column at a position.
Clock = tuple[int, ...]  # The columns that together give a time.

VALUE_WORDS = frozenset({"value", "val", "pv", "reading", "wert"})
_TIME_OF_DAY = re.compile(r"(?i)\d\d?:\d\d[\d:.,]*\s*([ap]m)?")


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell][:40]
    return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)


def holds_stamps(cells: Sequence[str]) -> bool:
    return mostly(lambda cell: not cell.isdigit() and is_stamp(cell), cells)


def stem(name: str, general: Collection[str]) -> list[str]:
    """What `Flow ValueY` and `Flow Time` have in common."""
    words = name_words(re.sub(r"(?i)value ?y$", "", name))
    return [word for word in words if word not in general and word not in VALUE_WORDS]


def likeliest_clock(names: Sequence[str], sample: Sampler, dated: Sequence[int]) -> Clock:
    """The first `dated` column that moves on with the rows, and the time of day if that stands apart."""
    if not dated:
        return ()
    variety = {at: len(set(sample(at))) for at in dated}
    date = next(at for at in dated if 2 * variety[at] > max(variety.values()))
    if any(stamp and stamp.seconds for stamp in map(split_stamp, sample(date))):
        return (date,)
    for at, name in enumerate(names):
        words, cells = name_words(name), sample(at)
        if at != date and (
            words == ["hour"] or is_dotted_time(name, cells) or mostly(_TIME_OF_DAY.fullmatch, cells)
        ):
            return date, at
    return (date,)


def own_clocks(
    names: Sequence[str], sample: Sampler, main: Clock, columns: Collection[int], series: int | None
) -> dict[int, Clock]:
    """For those of `columns` that do not follow the `main` clock, the one that they do."""
    declared = {*columns, *main, series}
    alike = [_namesakes(names, sample, at, declared) for at in main]
    if len({len(own) for own in alike}) == 1 and len(clocks := list(zip(*alike, strict=True))) > 1:
        ends = [*(clock[0] for clock in clocks[1:]), len(names)]
        if all(
            end > max(clock) + 1 for clock, end in zip(clocks, ends, strict=True)
        ):  # Time, value, time, value…
            return {at: clock for clock in clocks for at in columns if at > clock[0]}
        if all(
            clock[0] > 0 and clock[0] - 1 not in alike[-1] for clock in clocks
        ):  # Value, time, value, time…
            return {at: clock for clock in reversed(clocks) for at in columns if at < clock[0]}
    owners: dict[tuple[str, ...], list[int]] = {}
    for at, name in enumerate(names):
        if (
            at not in columns
            and TIME_WORDS.intersection(name_words(name))
            and (own := stem(name, TIME_WORDS))
        ):
            owners.setdefault(tuple(own), []).append(at)
    # Beside a general time, a column after its reading may be the time of that reading's peak.
    paired = any(main[0] in own for own in owners.values())
    return {
        at: tuple(clock)
        for at in columns
        if (clock := owners.get(tuple(stem(names[at], ()))))
        and (paired or clock[-1] == at - 1)
        and (holds_stamps(sample(clock[0])) or (paired and not holds_stamps(sample(main[0]))))
    }


def _namesakes(
    names: Sequence[str], sample: Sampler, column: int, declared: Collection[int | None]
) -> list[int]:
    """`Time` again, or `TIME`, `Time.1` and `Time 2` if they hold stamps and the spec has no use for them."""

    def unnumbered(name: str) -> str:
        return name_key(name).rstrip("0123456789.()# ")

    plain = unnumbered(names[column])
    return [
        at
        for at, name in enumerate(names)
        if at == column
        or (
            at not in declared
            and plain
            and unnumbered(name) == plain
            and (name == names[column] or holds_stamps(sample(at)))
        )
    ]
