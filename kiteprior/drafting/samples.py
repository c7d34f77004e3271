"""The tables that a draft is made from, pooled into one."""

from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kiteprior.data.builtin.download import fetch
from kiteprior.data.names import name_key
from kiteprior.data.notes import quoted
from kiteprior.data.registry import Entry, parse_name
from kiteprior.data.series import IntArray, Note
from kiteprior.data.sources.files import DataSource, as_list, gather, without_suffix
from kiteprior.data.spelling.numbers import as_text
from kiteprior.data.tables.opening import RawTable, read_table, table_from_frame
from kiteprior.errors import DataError

_MOST_FILES = 50

Content: TypeAlias = Path | pd.DataFrame


@dataclass(frozen=True)
class Sample:
    table: RawTable  # Rows of all the files. A column with no name, or with another's, is not in it.
    files: IntArray  # Which file each row is from.
    header: tuple[str, ...]  # Every name in the main file.
    partial: frozenset[str]  # Columns that some files lack.
    source: DataSource  # What to load once the layout is known.
    notes: tuple[Note, ...]


def sample_of(data: DataSource, log: Content | None = None) -> Sample:
    items = as_list(data)
    builtin = parse_name(items[0]) if len(items) == 1 and isinstance(items[0], str) else None
    contents = _seen_in_training(builtin[0]) if builtin else [one.content for one in gather(items, (), ())]
    if isinstance(log, Path):
        contents = [one for one in contents if not (isinstance(one, Path) and one.resolve() == log.resolve())]
    if not contents:
        raise DataError("no data was given", "name a table of readings")
    contents = contents[:: -(-len(contents) // _MOST_FILES)]
    tables = [read_table(one) if isinstance(one, Path) else table_from_frame(one) for one in contents]
    weights: Counter[tuple[str, ...]] = Counter()
    for table in tables:
        weights[tuple(table.names)] += table.frame.size
    main = max(tables, key=lambda table: weights[tuple(table.names)])
    _require_readings(main)
    kept = [index for index, table in enumerate(tables) if _resembles(table, main)]
    strangers = [table.origin.name for index, table in enumerate(tables) if index not in kept]
    message = (
        f"left out, because their columns differ from the rest: {quoted(Path(one).name for one in strangers)}"
    )
    frames = [_aligned(tables[index], main) for index in kept]
    return Sample(
        table=replace(main, frame=_stacked(frames)),
        files=np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]),
        header=tuple(main.names),
        partial=frozenset(
            name for one in frames for name in one if not all(name in other for other in frames)
        ),
        source=f"{builtin[0].name}:fit" if builtin else [contents[index] for index in kept],
        notes=(Note("skipped-file", message, len(strangers), warning=True),) if strangers else (),
    )


def _seen_in_training(entry: Entry) -> list[Content]:
    """A built-in data set's test files play no part in a draft."""
    patterns = [
        name for part in ("fit", "train") for one in entry.split[part] for name in one.get("files", "*")
    ]
    files = [
        file
        for file in entry.files
        if file.table and any(fnmatch(without_suffix(file.path), pattern) for pattern in patterns)
    ]
    return list(fetch(entry, files).values())


def _require_readings(table: RawTable) -> None:
    if table.frame.empty:
        raise DataError(f"{table.origin.name} has no rows of data", "export it again")
    if {"start", "end"} <= set(map(name_key, table.names)):
        raise DataError(
            f"{table.origin.name} has `start` and `end` columns, like a log of events",
            "draft from a table of readings, and give this one with --events",
        )


def _resembles(table: RawTable, main: RawTable) -> bool:
    if table.frame.empty or not (table.has_header and main.has_header):
        return table.names == main.names and not table.frame.empty
    keys = set(map(name_key, main.names))
    return 2 * len(keys.intersection(map(name_key, table.names))) > len(keys)


def _aligned(table: RawTable, main: RawTable) -> pd.DataFrame:
    """Under the main table's spellings. A nameless first column is `time`, as the loader takes it."""
    spellings = {name_key(name): name for name in main.names}
    names = [name if name in main.names else spellings.get(name_key(name), name) for name in table.names]
    if names[0] == "" and "time" not in spellings:
        names[0] = "time"
    frame = table.frame.set_axis(names, axis=1)
    return frame.loc[:, ~frame.columns.duplicated(keep=False) & (frame.columns != "")]


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(frames, ignore_index=True)
    mixed = [name for name in stacked if stacked[name].dtype == object]
    return stacked.assign(**{name: as_text(stacked[name]) for name in mixed}) if len(frames) > 1 else stacked
