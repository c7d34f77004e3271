"""A file or a DataFrame as a table of named cells, before any spec gives them meaning."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kiteprior.data.limits import check_size
from kiteprior.data.notes import Origin
from kiteprior.data.series import Note
from kiteprior.data.tables.delimited import read_delimited
from kiteprior.data.tables.layout import Layout
from kiteprior.data.tables.sheets import read_workbook
from kiteprior.errors import DataError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
PARQUET_SUFFIXES = (".parquet", ".pq")
SHEET_SUFFIXES = (".xlsx", ".xlsm")


@dataclass(frozen=True, eq=False)
class RawTable:
    """`frame` is indexed by line number. A column is numeric if all of it is, else text or stamps."""

    origin: Origin
    frame: pd.DataFrame
    has_header: bool = True  # Without one the names are those given, or column_1, column_2…
    units: dict[str, str] = field(default_factory=dict)  # From a row under the header.
    decimal: str | None = None  # For `cells.read_numbers`; None if the first lines do not show it.
    notes: tuple[Note, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)


def read_table(
    path: str | Path,
    columns: Sequence[str] = (),
    *,
    expected: Sequence[str] = (),
    verbatim: Collection[str] = (),
) -> RawTable:
    """Read delimited text (gzipped or not), Parquet or xlsx.

    `columns` names a table with no header, `expected` names help to find a header among titles,
    and `verbatim` columns stay text even if they look like numbers.
    """
    path = Path(path)
    with _explained(path):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return table_from_frame(_read_parquet(path), str(path), columns)
        if path.suffix.lower() in SHEET_SUFFIXES:
            return _assembled(Origin(str(path), "row"), *read_workbook(path, columns, expected))
        layout, frame, notes = read_delimited(path, columns, expected, verbatim)
    if layout.transposed:
        return _turned(str(path), frame, columns)
    return _assembled(Origin(str(path)), layout, frame, notes)


def table_from_frame(
    frame: pd.DataFrame, name: str = "the DataFrame", columns: Sequence[str] = ()
) -> RawTable:
    check_size(name, *frame.shape)
    names = [str(column).strip() for column in frame.columns]
    if len(columns) == len(names) and all(column.isdigit() for column in names):
        names = list(columns)
    frame = frame.set_axis(names, axis=1)
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("")
    if kept := [level for level in frame.index.names if level is not None and level not in names]:
        frame = frame.reset_index(kept)
    return RawTable(Origin(name, "row"), frame.set_axis(np.arange(1, len(frame) + 1)))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text", 'save it as "CSV UTF-8", xlsx or Parquet') from None
    except (EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(
            f"cannot read {path}: {reason}", "check that the file is whole and readable"
        ) from None


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    size = pyarrow.parquet.read_metadata(path)
    check_size(str(path), size.num_rows, size.num_columns)
    return pd.read_parquet(path)


def _assembled(origin: Origin, layout: Layout, frame: pd.DataFrame, notes: tuple[Note, ...]) -> RawTable:
    frame.columns = list(layout.names)
    units = {name: unit for name, unit in zip(layout.names, layout.units, strict=False) if unit}
    return RawTable(origin, frame, layout.has_header, units, layout.decimal, notes)


def _turned(source: str, frame: pd.DataFrame, columns: Sequence[str]) -> RawTable:
    turned = pd.DataFrame(frame.to_numpy().T, np.arange(1, frame.shape[1] + 1), list(columns))
    note = Note("transposed", f"{source} has a line for each column, so it is read transposed")
    return RawTable(Origin(source, "field"), turned, has_header=False, notes=(note,))
