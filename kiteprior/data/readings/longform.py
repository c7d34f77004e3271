"""Long tables, as historians export them: one reading a row. `init` and the reader both ask here."""

from collections.abc import Collection, Sequence

from kiteprior.data.names import name_key, name_words
from kiteprior.data.readings.clocks import Sampler, holds_stamps, mostly
from kiteprior.data.readings.grades import holds_grades, is_grade_name
from kiteprior.data.spelling.dates import TIME_WORDS
from kiteprior.data.spelling.numbers import TRUTH_WORDS, is_number

# Names only settle what the content leaves open.
_TAG_NAMES = (
    "tag", "tagname", "tag name", "tag id", "tagid", "field", "sensor", "sensor id", "sensor name",
    "variable", "signal", "point", "point name", "channel", "metric", "parameter", "measurement",
    "item", "name", "key",
)  # fmt: skip
_VALUE_NAMES = ("value", "val", "reading", "tag value", "tagvalue", "measured value", "result", "avg", "mean")
_UNIT_NAMES = (
    "unit",
    "units",
    "uom",
    "eu",
    "engineering unit",
    "engineering units",
    "eng units",
    "einheit",
    "unit of measurement",
)


def _named(names: Sequence[str], among: Collection[int], usual: Sequence[str]) -> list[int]:
    keys = {at: name_key(names[at]) for at in among}
    return sorted((at for at in among if keys[at] in usual), key=lambda at: usual.index(keys[at]))


def has_value_name(name: str) -> bool:
    return name_key(name) in _VALUE_NAMES or name_words(name)[-1:] == ["value"]


def has_tag_name(name: str) -> bool:
    return name_key(name) in _TAG_NAMES or name_words(name)[-1:] == ["name"]


def is_reading(cell: str) -> bool:
    return is_number(cell.split(" ")[0].rstrip("%")) or cell.casefold() in TRUTH_WORDS


def unit_column(names: Sequence[str], sample: Sampler, free: Collection[int]) -> int | None:
    return next((at for at in _named(names, free, _UNIT_NAMES) if not mostly(is_number, sample(at))), None)


def tag_column(names: Sequence[str], sample: Sampler, free: Collection[int]) -> int | None:
    """Of the columns of words, the one that tells most rows apart."""
    named = _named(names, free, _TAG_NAMES)
    worded = [
        at
        for at in free
        if any(cells := sample(at))
        and not (mostly(is_reading, cells) or holds_stamps(cells) or holds_grades(cells))
        and not (is_grade_name(names[at]) or has_value_name(names[at]) or name_key(names[at]) in _UNIT_NAMES)
    ]
    variety = {at: len(set(sample(at))) for at in (*named, *worded)}
    varied = [at for at in named if variety[at] > 1] or sorted(
        (at for at in worded if variety[at] > 1), key=lambda at: -variety[at]
    )
    return next(iter([*varied, *named, *worded]), None)


def value_columns(names: Sequence[str], sample: Sampler, free: Collection[int], tag: int) -> list[int]:
    """Those that may hold the readings. A long table has just one."""
    rest = [
        at
        for at in free
        if at != tag and name_key(names[at]) not in _UNIT_NAMES and not holds_stamps(sample(at))
    ]
    if named := [
        at for at in _named(names, rest, _VALUE_NAMES) if any(sample(at)) or name_key(names[at]) == "value"
    ]:
        return named[:1]
    tags = sample(tag)
    for narrower in (
        lambda at: any(map(is_reading, sample(at))),
        lambda at: not is_grade_name(names[at]),
        lambda at: not TIME_WORDS.intersection(name_words(names[at])),
        lambda at: not set(name_words(names[at])) <= {"id", "no", "nr", "index", "row"},
        lambda at: len(set(zip(tags, sample(at), strict=True))) > len(set(tags)),  # Not a number for the tag.
    ):
        rest = list(filter(narrower, rest)) or rest
    return rest
