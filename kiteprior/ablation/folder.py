"""An ablation's folder: what it was started with, the scores of each finished training, and the result."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np

from kiteprior.errors import FolderError
from kiteprior.language.spec import ADDED
from kiteprior.learning.config import Config
from kiteprior.learning.problem import Problem
from kiteprior.storage import atomic_file
from kiteprior.version import __version__

FORMAT_VERSION = 1
RESULT = "ablation.json"
_STUDY = "study.json"
_ELSEWHERE = "choose another folder with -o"


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(properties), "properties": properties}


def _mapping(values: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "minProperties": 1, "additionalProperties": values}


_TEXT, _COUNT, _NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
_NUMBER_OR_NULL = {"type": ["number", "null"]}
_PRIOR = _object(
    name=_TEXT,
    kind=_TEXT,
    verdict={"enum": ["helps", "inert", "hurts"]},
    event=_TEXT,
    stratum=_TEXT,
    events=_COUNT,
    difference=_NUMBER,
    interval={"type": ["array", "null"], "items": _NUMBER, "minItems": 2, "maxItems": 2},
    q=_NUMBER_OR_NULL,
    comparisons={"type": "array"},
)
_STRATUM = _object(h_auroc=_NUMBER, events=_COUNT, resampled={"type": "array"})
_SCHEMAS = {
    "kiteprior-ablation-study": _object(inputs=_mapping(_TEXT)),
    "kiteprior-ablation-training": _object(scores=_mapping(_mapping(_STRATUM))),
    "kiteprior-ablation": _object(plant=_TEXT, seeds=_COUNT, priors={"type": "array", "items": _PRIOR}),
}


def _write(path: Path, format_name: str, content: dict[str, Any], indent: int | None = 2) -> dict[str, Any]:
    document = {"format": format_name, "format_version": FORMAT_VERSION, **content}
    with atomic_file(path) as draft:
        draft.write_text(json.dumps(document, indent=indent, allow_nan=False) + "\n", encoding="utf-8")
    return document


def _read(path: Path, format_name: str, hint: str) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
        jsonschema.validate(document, _object(format={"const": format_name}, format_version=_COUNT))
        if document["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{path} comes from a newer kiteprior", "upgrade kiteprior")
        jsonschema.validate(document, _SCHEMAS[format_name])
    except (ValueError, jsonschema.ValidationError) as error:
        reason = getattr(error, "message", str(error))
        raise FolderError(f"{path} is damaged, or is not an ablation's file: {reason:.200}", hint) from None
    return document


def load_ablation(path: str | Path) -> dict[str, Any]:
    """The result of a finished ablation, from its folder or from its `ablation.json`."""
    path = Path(path) / RESULT if Path(path).is_dir() else Path(path)
    hint = "`kiteprior ablate` writes it when it finishes"
    if not path.is_file():
        raise FolderError(f"there is no ablation result at {path}", hint)
    return _read(path, "kiteprior-ablation", hint)


def digest(value: Any, seen: dict[int, tuple[Any, str]] | None = None) -> str:
    """Of plain values, arrays and dataclasses. Fields left out of equality, such as places, are left out."""
    seen = {} if seen is None else seen
    # A `let` is shared between its uses; hashing it at each could take exponential time.
    if id(value) in seen:
        return seen[id(value)][1]
    if isinstance(value, np.ndarray):
        content = repr(value.shape).encode() + value.tobytes()
    elif dataclasses.is_dataclass(value):
        stated = [(field, getattr(value, field.name)) for field in dataclasses.fields(value) if field.compare]
        parts = [part for field, part in stated if not (field.metadata == ADDED and part is field.default)]
        content = f"{type(value).__name__} {digest(parts, seen)}".encode()
    elif isinstance(value, tuple | list):
        content = " ".join(digest(part, seen) for part in value).encode()
    else:
        content = repr(value.item() if isinstance(value, np.generic) else value).encode()
    # The value is kept so that its id cannot pass to another.
    seen[id(value)] = (value, hashlib.sha256(content).hexdigest()[:16])
    return seen[id(value)][1]


def fingerprint(problem: Problem, config: Config, part: str) -> dict[str, str]:
    """Digests of all that the scores depend on, but the label fraction: a folder holds any number."""
    finetune = dataclasses.replace(config.finetune, label_fraction=1.0)
    return {
        "spec": digest(problem.spec),
        "data": digest([dataclasses.replace(series, name="") for series in problem.dataset.series]),
        "split": digest([problem.split, part]),
        "configuration": digest([config.model, config.pretrain, finetune, config.runtime.mixed_precision]),
        "release": __version__,
    }


class AblationFolder:
    """Every file is written whole or not at all, so an interruption loses only the training under way."""

    def __init__(self, path: Path, inputs: dict[str, str]) -> None:
        self.path, self._inputs = path, inputs
        if path.exists() and not path.is_dir():
            raise FolderError(f"{path} is a file", _ELSEWHERE)
        if (path / _STUDY).is_file():
            self._require_same(_read(path / _STUDY, "kiteprior-ablation-study", _ELSEWHERE)["inputs"])
        elif path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise FolderError(f"{path} holds something other than an ablation", _ELSEWHERE)

    def _require_same(self, earlier: dict[str, str]) -> None:
        changed = [name for name in self._inputs if earlier.get(name) != self._inputs[name]]
        # Another release may score an arm otherwise, and its digests say nothing.
        if "release" in changed and (self.path / RESULT).is_file():
            raise FolderError(
                f"{self.path} holds a finished ablation of another release, which this one cannot add to",
                f"`kiteprior report --ablation` still shows it; to start again, {_ELSEWHERE}",
            )
        if "release" in changed:
            raise FolderError(
                f"{self.path} holds an unfinished ablation of another release, which this one cannot finish",
                f"to start again, remove that folder or {_ELSEWHERE}",
            )
        if changed:
            raise FolderError(
                f"{self.path} holds an ablation with a different {' and '.join(changed)}", _ELSEWHERE
            )

    def begin(self) -> None:
        _write(self.path / _STUDY, "kiteprior-ablation-study", {"inputs": self._inputs})

    def _training_path(self, key: str) -> Path:
        return self.path / "trainings" / f"{key}.json"

    def scores(self, key: str) -> dict[str, Any] | None:
        """None until that training has finished."""
        path = self._training_path(key)
        if not path.exists():
            return None
        return _read(path, "kiteprior-ablation-training", "delete that file to train its arm again")["scores"]

    def save_scores(self, key: str, about: dict[str, Any], scores: dict[str, Any]) -> None:
        _write(self._training_path(key), "kiteprior-ablation-training", about | {"scores": scores}, None)

    def save_result(self, result: dict[str, Any]) -> dict[str, Any]:
        return _write(self.path / RESULT, "kiteprior-ablation", result)
