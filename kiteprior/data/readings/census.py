"""Whether a long table that comes line by line holds the spec's tags, which no header tells."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from kiteprior.data.limits import MAX_COLUMNS, patience
from kiteprior.data.names import match_names, name_key
from kiteprior.data.notes import Origin
from kiteprior.data.readings.binding import bind_channels, declared_columns
from kiteprior.data.readings.timing import read_moments
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

_HOPELESS = 100  # Steps, past those of `patience`.


class TagCensus:
    def __init__(self, spec: Spec, source: str) -> None:
        self._spec, self._source = spec, source
        self._wanted = {name_key(variable.column) for variable in spec.variables}
        self._unheard = set(self._wanted)
        self._tags: dict[str, str] = {}  # As first spelled, by key.
        self._stamp = ""
        self._steps: set[int] = set()

    def hear(self, tag: str, stamp: str) -> None:
        key = name_key(tag)
        if key in self._wanted or len(self._tags) < MAX_COLUMNS:
            self._tags.setdefault(key, tag)
        self._unheard.discard(key)
        if self._unheard and stamp != self._stamp and not self.is_hopeless:
            self._stamp = stamp
            self._note_step(stamp)

    @property
    def is_unrelated(self) -> bool:
        """There have been tags, and none was the spec's."""
        return bool(self._tags) and self._unheard == self._wanted

    @property
    def is_overdue(self) -> bool:
        """Every tag should have spoken by now, and one has not."""
        return bool(self._unheard) and len(self._steps) > patience(self._spec.hold)

    @property
    def is_hopeless(self) -> bool:
        return len(self._steps) > patience(self._spec.hold) + _HOPELESS

    def absence(self, heard_before: Collection[str] = ()) -> DataError | None:
        """The error that a file of these lines would give."""
        if not self._tags:
            return None
        tags = list(({name_key(tag): tag for tag in heard_before} | self._tags).values())
        try:
            found = match_names(declared_columns(self._spec), tags, self._source)
            bind_channels(self._spec, tags, found, self._source, "tag", allow_absent=False)
        except DataError as error:
            return error
        return None

    def _note_step(self, stamp: str) -> None:
        group = np.zeros(1, dtype=np.int64)
        try:
            position = read_moments(self._spec, pd.Series([stamp]), Origin(self._source), group).positions[0]
        except DataError:
            return  # It is reported where the line is one of the spec's.
        if np.isfinite(position):
            self._steps.add(round(position / self._spec.step))
