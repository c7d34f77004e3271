"""The tags of a long table, which no header lists, and the channels that they are for."""

from collections import defaultdict
from collections.abc import Collection

from kiteprior.data.limits import MAX_COLUMNS, patience
from kiteprior.data.names import match_names, name_key
from kiteprior.data.readings.declared import Contents, channels_of
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

_HOPELESS = 100  # Steps, past those of `patience`.


class TagCensus:
    def __init__(self, spec: Spec, source: str) -> None:
        self._spec, self._source = spec, source
        self._columns = [channel.column for channel in channels_of(spec)]
        self._by_key = defaultdict(list)
        for at, column in enumerate(self._columns):
            self._by_key[name_key(column)].append(at)
        self._tags: dict[str, list[int]] = {}
        self._unheard = set(range(len(spec.variables)))
        self._steps: set[int] = set()

    def hear(self, tag: str) -> list[int]:
        """Its channels. A plant may have both `t` and `T`."""
        tag = " ".join(tag.split())
        if (own := self._tags.get(tag)) is None:
            alike = self._by_key.get(name_key(tag), [])
            own = [at for at in alike if self._columns[at] == tag] or alike
            if own or len(self._tags) < MAX_COLUMNS:
                self._tags[tag] = own
            self._unheard -= set(own)
        return own

    def contents(self, heard_before: Collection[int] = ()) -> Contents:
        # By now, both spellings of a tag would have fed one channel.
        match_names(self._columns, list(self._tags), self._source, sole=True)
        channels = frozenset([*heard_before, *(at for own in self._tags.values() for at in own)])
        return Contents(
            self._source, channels, [tag for tag, own in self._tags.items() if tag and not own], "tag"
        )

    @property
    def is_empty(self) -> bool:
        return not self._tags

    @property
    def is_unrelated(self) -> bool:
        """There have been tags, and none was the spec's."""
        return bool(self._tags) and len(self._unheard) == len(self._spec.variables)

    @property
    def is_waiting(self) -> bool:
        return bool(self._tags and self._unheard) and not self.is_hopeless

    def note_time(self, position: float) -> None:
        self._steps.add(round(position / self._spec.step))

    @property
    def is_overdue(self) -> bool:
        """Every tag of a live feed should have spoken by now, and one has not."""
        return bool(self._unheard) and len(self._steps) > patience(self._spec.hold)

    @property
    def is_hopeless(self) -> bool:
        return len(self._steps) > patience(self._spec.hold) + _HOPELESS

    def absence(self, heard_before: Collection[int] = ()) -> DataError | None:
        """The error that a file of these lines would give."""
        contents = self.contents(heard_before)
        return contents.absence(lacking) if self._tags and (lacking := contents.lacking(self._spec)) else None
