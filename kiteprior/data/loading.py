"""From files, folders, DataFrames or a built-in name to series on the step grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from kiteprior.data.builtin.protocols import builtin_tables, only_part, protocol_split
from kiteprior.data.fleets import with_peers
from kiteprior.data.grid.chains import (
    Chain,
    check_grid_size,
    join_continuations,
    series_names,
    without_far_gaps,
)
from kiteprior.data.grid.gridding import Gridded, put_on_grid
from kiteprior.data.labels.event_log import apply_log
from kiteprior.data.notes import Notebook
from kiteprior.data.readings.binding import TAG_NAMES, UnrelatedTableError, declared_columns, key_columns
from kiteprior.data.readings.runs import read_runs
from kiteprior.data.registry import Entry, parse_name
from kiteprior.data.series import Dataset
from kiteprior.data.sources.files import DataSource, OneSource, Source, as_list, gather, short_names
from kiteprior.data.tables.opening import RawTable, read_table, table_from_frame
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

__all__ = ["DataSource", "EventLog", "load_dataset"]

EventLog: TypeAlias = str | Path | pd.DataFrame


def load_dataset(
    spec: Spec,
    data: DataSource,
    *,
    events: EventLog | None = None,
    normal: DataSource | None = (),
    unfailed: DataSource | None = (),
    allow_absent: bool = False,
) -> Dataset:
    """Read `data` as the spec describes it.

    `events` is a log of when events held. `normal` and `unfailed` mark sources as free of events and as
    not run to failure, and add them to the data. With `allow_absent`, a missing variable is a note.
    """
    items, normal, unfailed = as_list(data), as_list(normal), as_list(unfailed)
    if len(items) == 1 and isinstance(items[0], Dataset) and not (normal or unfailed or events is not None):
        return with_peers(spec, items[0])
    notebook = Notebook()
    builtin = _builtin(items, [*normal, *unfailed], notebook)
    if builtin:
        chains = list(_builtin_chains(spec, builtin[0], notebook, allow_absent))
    else:
        sources = [source for source in gather(items, normal, unfailed) if not _is_log(source, events)]
        chains = join_continuations(spec, _user_chains(spec, sources, notebook, allow_absent), notebook)
    gridded = _on_grid(spec, chains, notebook)
    _note_silent(spec, gridded, notebook)
    series = (
        apply_log(spec, gridded, events, notebook) if events is not None else [one.series for one in gridded]
    )
    # A log stands in for the label columns.
    notes = [note for note in notebook.notes() if events is None or note.code != "absent-label"]
    dataset = Dataset(tuple(series), tuple(notes))
    if not builtin:
        return with_peers(spec, dataset)
    entry, part = builtin
    dataset = replace(dataset, split=protocol_split(entry, dataset, [chain.source for chain in chains]))
    return with_peers(spec, only_part(dataset, part) if part else dataset)


def _builtin(
    items: Sequence[OneSource], marked: Sequence[OneSource], notebook: Notebook
) -> tuple[Entry, str | None] | None:
    for item in (*items, *marked):
        if isinstance(item, str) and (found := parse_name(item)):
            if len(items) > 1 or marked:
                raise DataError(
                    f"the built-in data set {item} cannot be marked, or combined with other data",
                    f"name its files instead (`kiteprior data {found[0].name}` says where they are), "
                    f"or write ./{item} for a folder of your own",
                )
            if Path(item).exists():
                message = (
                    f"{item} is read as the built-in data set; write ./{item} for the one in this folder"
                )
                notebook.remark("built-in-name", message, warning=True)
            return found
    return None


def _is_log(source: Source, events: EventLog | None) -> bool:
    if source.named or not isinstance(source.content, Path) or not isinstance(events, str | Path):
        return False
    return source.content.resolve() == Path(events).resolve()


def _chains(
    spec: Spec, table: RawTable, name: str, notebook: Notebook, allow_absent: bool
) -> Iterator[Chain]:
    for run in read_runs(spec, table, notebook, allow_absent=allow_absent):
        for piece in without_far_gaps(spec, run, notebook):
            yield Chain(name, [piece])


def _builtin_chains(spec: Spec, entry: Entry, notebook: Notebook, allow_absent: bool) -> Iterable[Chain]:
    for name, table in builtin_tables(entry, spec, notebook):
        yield from _chains(spec, table, name, notebook, allow_absent)


def _user_chains(
    spec: Spec, sources: Sequence[Source], notebook: Notebook, allow_absent: bool
) -> list[Chain]:
    chains: list[Chain] = []
    unrelated: list[DataError] = []
    for source, name in zip(sources, short_names(sources), strict=True):
        try:
            found = list(_chains(spec, _read(spec, source, name), name, notebook, allow_absent))
        except UnrelatedTableError as error:
            if source.named:
                raise
            unrelated.append(error)
            what = "file(s) left out, with none of the declared variables"
            notebook.count("skipped-file", what, 1, str(source.content), warning=True)
            continue
        chains += [replace(chain, normal=source.normal, unfailed=source.unfailed) for chain in found]
    if not chains:
        raise unrelated[0] if unrelated else DataError("no data was given", "name it with --data")
    return chains


def _read(spec: Spec, source: Source, name: str) -> RawTable:
    if isinstance(source.content, pd.DataFrame):
        return table_from_frame(source.content, name, spec.columns)
    verbatim = [*key_columns(spec), *(() if spec.columns else TAG_NAMES)]
    return read_table(source.content, spec.columns, expected=declared_columns(spec), verbatim=verbatim)


def _on_grid(spec: Spec, chains: Sequence[Chain], notebook: Notebook) -> list[Gridded]:
    check_grid_size(spec, chains)
    pa.default_memory_pool().release_unused()  # It held the tables' text, and would keep the space.
    gridded = []
    for chain, name in zip(chains, series_names(chains), strict=True):
        one = put_on_grid(spec, name, chain.runs, notebook)
        chain.runs.clear()  # The table's numbers are now on the grid; let them go.
        marked = replace(one.series, normal=chain.normal, ran_to_failure=not (chain.unfailed or chain.normal))
        gridded.append(replace(one, series=marked))
    return gridded


def _note_silent(spec: Spec, gridded: Sequence[Gridded], notebook: Notebook) -> None:
    heard = np.any([np.isfinite(one.series.values).any(axis=0) for one in gridded], axis=0)
    if not heard.any() and (
        texts := [note.message for note in notebook.notes() if note.code == "not-a-number"]
    ):
        raise DataError(f"no variable has a single number. {texts[0]}")
    for variable in compress(spec.variables, ~heard):
        notebook.remark(
            "no-readings", f"{variable.name} has no reading at all", warning=True, column=variable.name
        )
