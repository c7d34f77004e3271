"""The normal rows that a run keeps, so that more can be added to them without the data it was trained on."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.events import event_matrix, normal_rows, span_masks
from kiteprior.compiler.screening import Sieve
from kiteprior.compiler.set_aside import screen
from kiteprior.compiler.stretches import held, leading
from kiteprior.compiler.transform import lookback
from kiteprior.data.blocks import blank_rows
from kiteprior.data.series import BoolArray, Carried, Dataset, Series, Span
from kiteprior.language.functions import carried_calls
from kiteprior.language.spec import Spec
from kiteprior.monitoring.limits import LONGEST_HOLD
from kiteprior.runs.archive import read_json, write_json
from kiteprior.serialising import from_plain

INDEX, ROWS = "normal.json", "normal.safetensors"
_MOST_READINGS = 1 << 20
_BLOCK_ROWS = 512  # Several times the longest window that a limit is set on.


@dataclass(frozen=True, eq=False)
class Block:
    """Neighbouring rows of one series, with no impossible reading. It needs no other row, and no peer."""

    series: Series
    normal: BoolArray  # The others are there for windows to read.
    outdated: tuple[str, ...] = ()  # The laws that it no longer speaks for, as after an overhaul.


@dataclass(frozen=True)
class _Entry:
    name: str
    key: str
    start: float
    utc_offsets: tuple[tuple[float, float], ...]
    outdated: tuple[str, ...]


History = tuple[Block, ...]


def around(faults: BoolArray, spec: Spec) -> BoolArray:
    """With the rows that lead up to each fault, and those that it leaves its mark on."""
    return leading(faults, spec.horizon) | held(faults, LONGEST_HOLD)


def quiet_rows(spec: Spec, dataset: Dataset, spans: Sequence[Span]) -> dict[int, BoolArray]:
    """The normal rows of `spans` that are well clear of any event, if there are such."""
    normal, _ = normal_rows(spec, dataset, span_masks(dataset, spans))
    quiet = {
        at: mask & ~around((event_matrix(spec, dataset.series[at]) == 1).any(axis=1), spec)
        for at, mask in normal.items()
    }
    return quiet if any(mask.any() for mask in quiet.values()) else normal


def learned_history(spec: Spec, sieve: Sieve, dataset: Dataset, spans: Sequence[Span]) -> History:
    """Of the rows that training learned from, less what it set aside."""
    sound = screen(spec, dataset, span_masks(dataset, spans)).dataset
    return history_of(spec, list(map(sieve.sound, sound.series)), quiet_rows(spec, dataset, spans))


def history_of(
    spec: Spec, sound: Sequence[Series], normal: Mapping[int, BoolArray], outdated: Sequence[str] = ()
) -> History:
    """A bounded sample of the `normal` rows, spread evenly over each asset's time."""
    blocks = [block for at, mask in normal.items() for block in _blocks(spec, sound[at], mask)]
    return tuple(_copied(block, outdated) for block in _thinned(blocks, _most_rows(spec)))


def joined(spec: Spec, old: History, new: History) -> History:
    """The new rows keep up to half of the room, however long the history."""
    room = _most_rows(spec)
    new = _thinned(new, max(room // 2, room - _rows(old)))
    return (*_thinned(old, max(room // 2, room - _rows(new))), *new)


def outdate(spec: Spec, history: History, laws_of: Callable[[str], Sequence[str]]) -> History:
    """`laws_of` an asset have a new baseline, of which its old rows say nothing."""
    blocks = (
        replace(block, outdated=tuple(dict.fromkeys([*block.outdated, *laws_of(block.series.asset)])))
        for block in history
    )
    return tuple(block for block in blocks if len(block.outdated) < len(spec.constraints))


def repeats(history: History, series: Series) -> bool:
    """Whether `series` has the very readings of some block, at the same times."""
    for block in history:
        first, own = round((block.series.start - series.start) / series.step), block.series.values
        if first >= 0 and len(there := series.values[first : first + len(own)]) == len(own):
            known = ~np.isnan(own)
            if known.any() and (there[known] == own[known]).mean() > 0.99:
                return True
    return False


def _blocks(spec: Spec, series: Series, normal: BoolArray) -> Iterator[Block]:
    lead, evaluator = lookback(spec), Evaluator(spec, series)
    tables = {call: evaluator.table(call) for call in carried_calls(spec)}
    size, chosen = max(_BLOCK_ROWS, lead), np.flatnonzero(normal)
    while len(chosen):
        own, chosen = np.split(chosen, [np.searchsorted(chosen, chosen[0] + size)])
        rows = slice(max(int(own[0]) - lead, 0), int(own[-1]) + 1)
        mask = normal[rows] & (np.arange(rows.start, rows.stop) >= own[0])
        entry = _Entry(
            series.name, series.key, series.start + rows.start * series.step, series.utc_offsets, ()
        )
        carried = [table[rows] for table in tables.values()]
        yield _block(spec, entry, [series.values[rows], mask, *carried])


def _block(spec: Spec, entry: _Entry, tables: Sequence[np.ndarray]) -> Block:
    values, normal, *carried = tables
    series = replace(
        blank_rows(spec, entry.name, entry.start, len(values)),
        values=values,
        observed=~np.isnan(values).all(axis=1),
        normal=True,
        utc_offsets=entry.utc_offsets,
        carried=Carried(dict(zip(carried_calls(spec), carried, strict=True))),
        key=entry.key,
    )
    return Block(series, normal, entry.outdated)


def _copied(block: Block, outdated: Sequence[str]) -> Block:
    """A view would keep the whole data set in memory."""
    own = block.series
    carried = Carried({call: table.copy() for call, table in own.carried.tables.items()})
    return Block(replace(own, values=own.values.copy(), carried=carried), block.normal, tuple(outdated))


def _rows(blocks: Sequence[Block]) -> int:
    return sum(len(block.series) for block in blocks)


def _most_rows(spec: Spec) -> int:
    return max(_MOST_READINGS // len(spec.variables), 8 * _BLOCK_ROWS)


def _thinned(blocks: Sequence[Block], rows: int) -> History:
    """Each asset keeps a block at least."""
    if _rows(blocks) <= rows:
        return tuple(blocks)
    share, counts = rows / _rows(blocks), Counter(block.series.asset for block in blocks)
    wanted = {
        asset: set(np.linspace(count - 1, 0, max(int(share * count), 1)).round().astype(int).tolist())
        for asset, count in counts.items()
    }
    places: Counter[str] = Counter()
    kept = []
    for block in blocks:
        if places[asset := block.series.asset] in wanted[asset]:
            kept.append(block)
        places[asset] += 1
    return tuple(kept)


def save_history(history: History, folder: Path) -> None:
    """Each table has the rows of one block after another's."""
    entries = [
        {
            **{name: getattr(block.series, name) for name in ("name", "key", "start", "utc_offsets")},
            "outdated": block.outdated,
            "rows": len(block.series),
        }
        for block in history
    ]
    write_json({"format_version": 1, "blocks": entries}, folder / INDEX)
    parts = [(each.series.values, each.normal, *each.series.carried.tables.values()) for each in history]
    tables = {
        str(place): np.ascontiguousarray(np.concatenate(own))
        for place, own in enumerate(zip(*parts, strict=True))
    }
    (folder / ROWS).write_bytes(safetensors.numpy.save(tables))


def load_history(spec: Spec, folder: Path) -> History:
    entries, stored = (
        read_json(folder / INDEX)["blocks"],
        safetensors.numpy.load((folder / ROWS).read_bytes()),
    )
    cuts = np.cumsum([entry["rows"] for entry in entries])[:-1]
    tables = [np.split(stored[str(place)], cuts) for place in range(len(stored))]
    return tuple(
        _block(spec, from_plain(_Entry, entry), own) for entry, *own in zip(entries, *tables, strict=True)
    )
