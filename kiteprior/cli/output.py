"""Printing results and progress. Users' text is never read as markup or as terminal codes."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kiteprior.data.series import Note

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text))


def tell(text: str) -> None:
    """Progress or a warning, on standard error."""
    print(printable(text), file=sys.stderr)


def tell_notes(notes: Iterable["Note"], most: int = 12) -> None:
    """What was counted or repaired in the data, warnings first."""
    ordered = sorted(notes, key=lambda note: not note.warning)
    for note in ordered[:most]:
        tell(f"{'warning' if note.warning else 'note'}: {note.message}")
    if len(ordered) > most:
        tell(f"note: and {len(ordered) - most} more; `kiteprior check` lists them all")


def say_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned plain text, which neither wraps nor cuts a name on a narrow terminal."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )
