"""A compiled folder on disk: `manifest.json` and `tensors.safetensors`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from kiteprior.compiler.manifest import FORMAT, FORMAT_VERSION
from kiteprior.errors import FolderError
from kiteprior.storage import atomic_folder

SCHEMA_PATH = Path(__file__).with_name("manifest.schema.json")
_MANIFEST, _TENSORS = "manifest.json", "tensors.safetensors"
_RECOMPILE = "compile the spec again"


@dataclass(frozen=True, eq=False)
class Compiled:
    """The tensors by name, and the manifest that names their rows and columns."""

    manifest: dict[str, Any]
    tensors: dict[str, NDArray[Any]]


def checksum(tensors: dict[str, NDArray[Any]]) -> str:
    """The SHA-256 of the file that holds these tensors."""
    return hashlib.sha256(safetensors.numpy.save(tensors)).hexdigest()


def require_replaceable(folder: Path) -> None:
    """Only an earlier compiled folder may be replaced, and only if nothing was added to it."""
    if folder.resolve() == Path.cwd().resolve():
        raise FolderError("the output cannot be the current folder", "name a folder inside it with -o")
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FolderError(f"{folder} is a file", "choose another folder with -o")
    names = {path.name for path in folder.iterdir()}
    if names and not (names <= {_MANIFEST, _TENSORS} and _is_ours(folder)):
        raise FolderError(
            f"{folder} holds something other than an earlier compilation, so it was left alone",
            "choose another folder with -o, or remove this one yourself",
        )


def save_compiled(compiled: Compiled, folder: Path) -> None:
    require_replaceable(folder)
    text = json.dumps(compiled.manifest, indent=2, ensure_ascii=False, allow_nan=False)
    with atomic_folder(folder, replace=True) as draft:
        (draft / _TENSORS).write_bytes(safetensors.numpy.save(compiled.tensors))
        (draft / _MANIFEST).write_bytes(f"{text}\n".encode())


def load_compiled(path: str | Path) -> Compiled:
    """Open a folder that `compile` wrote, or raise FolderError."""
    import jsonschema

    folder = Path(path)
    manifest = _read_manifest(folder)
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise FolderError(
            f"{folder} has format {version}, and this kiteprior reads up to {FORMAT_VERSION}",
            f"upgrade kiteprior, or {_RECOMPILE}",
        )
    try:
        jsonschema.validate(manifest, json.loads(SCHEMA_PATH.read_bytes()))
    except jsonschema.ValidationError as error:
        message = f"{folder / _MANIFEST} is damaged at {error.json_path}: {error.message}"
        raise FolderError(message, _RECOMPILE) from error
    if not (folder / _TENSORS).is_file():
        raise FolderError(f"{folder / _TENSORS} is missing", _RECOMPILE)
    content = (folder / _TENSORS).read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["tensors_sha256"]:
        raise FolderError(f"{folder / _TENSORS} is damaged: it does not match the manifest", _RECOMPILE)
    return Compiled(manifest, safetensors.numpy.load(content))


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / _MANIFEST
    hint = "make one with: kiteprior compile SPEC -o FOLDER"
    if not path.is_file():
        raise FolderError(f"{folder} is not a compiled folder: there is no {path}", hint)
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise FolderError(f"{path} is damaged: {error}", _RECOMPILE) from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise FolderError(f"{folder} is not a compiled folder: {path} describes something else", hint)
    return manifest


def _is_ours(folder: Path) -> bool:
    try:
        _read_manifest(folder)
    except FolderError:
        return False
    return True
