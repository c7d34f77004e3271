"""The built-in data sets: one YAML file each in `builtin/`, and where their files are on this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs
import yaml

from kiteprior.errors import DataError
from kiteprior.resources import SPECS_DIR

PARTS = ("fit", "train", "validation", "test")
DATA_VARIABLE = "KITEPRIOR_DATA"
_FOLDER = Path(__file__).parent / "builtin"


@dataclass(frozen=True)
class File:
    path: str
    sha256: str  # Of the uncompressed content.
    url: str
    member: str | None = None  # Its name inside the zip archive at `url`.
    table: bool = True  # False for what only goes with the data, such as a licence.


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    credit: str
    licence: str
    homepage: str
    protocol: str  # `split`, in words.
    files: tuple[File, ...]
    split: Mapping[str, list[dict[str, Any]]]
    label: Mapping[str, Any] = field(default_factory=dict)  # A column that the registry supplies.
    runs: Mapping[str, Any] = field(default_factory=dict)  # How to find them, where a file holds several.
    # Files that are not to be pooled, each under a name of its own. The first is read unless one is named.
    variants: Mapping[str, str] = field(default_factory=dict)


def dataset_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


def entries() -> list[Entry]:
    return [entry(name) for name in dataset_names()]


@cache
def entry(name: str) -> Entry:
    if name not in dataset_names():
        raise DataError(
            f"there is no built-in data set {name!r}", f"choose from {', '.join(dataset_names())}"
        )
    return read_entry(_FOLDER / f"{name}.yaml")


def read_entry(path: Path) -> Entry:
    document = yaml.safe_load(path.read_text(encoding="utf-8"))
    del document["format_version"]
    base = document.pop("base_url")
    files = tuple(
        File(name, url=base + quote(details.pop("source", name)), **details)
        for name, details in document.pop("files").items()
    )
    return Entry(path.stem, files=files, **document)


def parse_name(text: str) -> tuple[Entry, str | None] | None:
    """`NAME[:VARIANT][:PART]`; None for anything that does not start with a built-in name."""
    name, *words = text.lower().split(":")
    if name not in dataset_names() or (name != text.partition(":")[0] and Path(text).exists()):
        return None
    found = entry(name)
    variant = words.pop(0) if words and words[0] in found.variants else None
    part = ":".join(words)
    if words and part not in PARTS:
        choices = PARTS if variant else (*found.variants, *PARTS)
        raise DataError(f"{name} has no part {part!r}", f"choose from {', '.join(choices)}")
    return _narrowed(found, variant), part or None


def _narrowed(dataset: Entry, variant: str | None) -> Entry:
    if not dataset.variants:
        return dataset
    path = dataset.variants[variant or next(iter(dataset.variants))]
    return replace(dataset, files=tuple(file for file in dataset.files if file.path == path))


def spec_path(name: str) -> Path:
    return SPECS_DIR / f"{entry(name).name}.prior"


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("kiteprior") / "data" / name


def find_file(dataset: Entry, file: File) -> Path | None:
    """Under $KITEPRIOR_DATA first, then in the cache; gzipped or not."""
    own = os.environ.get(DATA_VARIABLE)
    folders = [*([Path(own).expanduser() / dataset.name] if own else []), cache_folder(dataset.name)]
    candidates = (folder / (file.path + ending) for folder in folders for ending in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


def locate(name: str) -> dict[str, Path | None]:
    """Where each file of a data set is, or None for one that is not on this machine. Nothing is fetched."""
    return {file.path: find_file(entry(name), file) for file in entry(name).files}
