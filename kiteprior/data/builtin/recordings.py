"""The runs inside a published file: a MATLAB file's matrices, or a table's days."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from kiteprior.data.names import natural_order
from kiteprior.data.spelling.times import read_stamps
from kiteprior.data.tables.opening import RawTable, table_from_frame
from kiteprior.errors import DataError


def matrices(path: Path, pattern: str, columns: Sequence[str]) -> Iterator[tuple[str, RawTable]]:
    """Those whose names match, with a header that the file lacks."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as content:
            found = loadmat(content)
        frames = {
            name: pd.DataFrame(found[name], columns=columns) for name in found if fnmatchcase(name, pattern)
        }
    except (MatReadError, OSError, EOFError, ValueError, IndexError, TypeError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}", "delete it to have it fetched again") from None
    for name in sorted(frames, key=natural_order):
        yield name, table_from_frame(frames[name], name)


def days(table: RawTable, time: str, time_format: str) -> Iterator[tuple[str, RawTable]]:
    dates = pd.to_datetime(read_stamps(table.frame[time], time_format).local, unit="s").date
    for date, frame in table.frame.groupby(dates):
        yield str(date), replace(table, frame=frame)


def block_means(table: RawTable, rows: int) -> RawTable:
    """A last block that is not full is left out."""
    whole = table.frame.iloc[: len(table.frame) // rows * rows]
    return replace(table, frame=whole.groupby(np.arange(len(whole)) // rows + 1).mean())
