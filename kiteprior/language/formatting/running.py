"""Formats many files at once."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kiteprior.errors import KitepriorError
from kiteprior.language import files, limits
from kiteprior.language.formatting.style import format_text
from kiteprior.language.linting.finding import find_specs
from kiteprior.language.linting.settings import settings_for
from kiteprior.storage import atomic_file


@dataclass
class FormatResult:
    changed: list[Path] = field(default_factory=list)  # With `check`, those that would change.
    unchanged: list[Path] = field(default_factory=list)
    refused: dict[Path, KitepriorError] = field(default_factory=dict)  # Left exactly as they were.


def format_paths(paths: Iterable[str | os.PathLike[str]], *, check: bool = False) -> FormatResult:
    """Format files, folders and globs in place. With `check`, write nothing."""
    settings = cache(settings_for)
    result = FormatResult()
    for file in find_specs(paths, lambda file: settings(file.parent).excludes(file)):
        try:
            (result.changed if _format_file(file, check) else result.unchanged).append(file)
        except KitepriorError as error:
            result.refused[file] = error
    return result


def _format_file(file: Path, check: bool) -> bool:
    text = files.read_file(file.as_posix())
    formatted = format_text(text, file.as_posix())
    if len(formatted) > limits.FILE_CHARACTERS:
        message = f"formatted, {file} would pass the limit of {limits.FILE_CHARACTERS:,} characters"
        raise KitepriorError(message, "move part of it to a file that it imports")
    if formatted != text and not check:
        try:
            with atomic_file(file) as draft:
                draft.write_text(formatted, encoding="utf-8", newline="")
        except OSError as error:
            raise KitepriorError(f"cannot write {file}: {error.strerror}", "it is unchanged") from None
    return formatted != text
