"""Training settings: their defaults, the presets, and the schema that checks a YAML file."""

import dataclasses
import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from kiteprior.errors import ConfigError
from kiteprior.learning.architecture import ModelConfig, setting


@dataclass(frozen=True)
class PretrainConfig:
    steps: int = setting(120, "Optimiser steps; 0 leaves the encoder untrained.", minimum=0, maximum=10**7)
    batch: int = setting(
        8, "Stretches of data in a step; `graph` draws 128 readings for each.", minimum=2, maximum=65536
    )
    channels: int = setting(12, "The most channels drawn for one step.", minimum=1)
    rate: float = setting(1e-2, "Peak learning rate.", exclusiveMinimum=0)
    weight_decay: float = setting(0.0, "AdamW weight decay.", minimum=0)
    collapse: str = setting("vicreg", "The term that prevents collapse.", enum=["vicreg", "sigreg"])
    collapse_weight: float = setting(0.1, "Its share of the loss.", minimum=0, maximum=1)


@dataclass(frozen=True)
class FinetuneConfig:
    steps: int = setting(150, "Optimiser steps.", minimum=1, maximum=10**7)
    batch: int = setting(128, "Rows in a step.", minimum=2, maximum=65536)
    rate: float = setting(6e-3, "Peak learning rate.", exclusiveMinimum=0)
    weight_decay: float = setting(0.0, "AdamW weight decay.", minimum=0)
    dropout: float = setting(0.0, "Share of the features hidden in a step.", minimum=0, exclusiveMaximum=1)
    validate_every: int = setting(25, "Steps between validations.", minimum=1)
    max_rows: int = setting(20_000, "Training rows are thinned evenly to this many.", minimum=100)
    max_validation_rows: int = setting(2000, "The same for validation rows.", minimum=100)
    label_fraction: float = setting(
        1.0, "Share of the training labels to use.", exclusiveMinimum=0, maximum=1
    )
    end_to_end: bool = setting(False, "Train the encoder too, instead of freezing it.")
    noise: float = setting(0.0, "Noise added to the features, in their standard deviations.", minimum=0)
    average: bool = setting(False, "Average the weights that validated well, instead of keeping the best.")


@dataclass(frozen=True)
class RuntimeConfig:
    mixed_precision: bool = setting(True, "Use bfloat16 on a CUDA device that has it.")
    compile: bool = setting(False, "Run each step through `torch.compile`, with CUDA graphs on CUDA.")
    checkpoint_every: int = setting(50, "Steps between checkpoints.", minimum=1)


@dataclass(frozen=True)
class Config:
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    pretrain: PretrainConfig = dataclasses.field(default_factory=PretrainConfig)
    finetune: FinetuneConfig = dataclasses.field(default_factory=FinetuneConfig)
    runtime: RuntimeConfig = dataclasses.field(default_factory=RuntimeConfig)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


ConfigSource = Config | Mapping[str, Any] | str | Path | None

# What an encoder that attends is trained with, unless it is told otherwise.
_DEFAULTS_WITH_ATTENTION: dict[str, dict[str, Any]] = {
    "model": {"backbone": "kite"},
    "pretrain": {"steps": 60, "batch": 6, "rate": 3e-3, "weight_decay": 0.01},
    "finetune": {
        "steps": 300,
        "batch": 192,
        "rate": 3e-3,
        "weight_decay": 0.05,
        "dropout": 0.15,
        "validate_every": 20,
        "noise": 0.7,
        "average": True,
    },
}
# `graph` has no use for these, so settings that name one and no backbone ask for attention.
_ONLY_WITH_ATTENTION = {
    "layers", "heads", "feed_forward", "patch", "graph_strength", "learn_graph_strength",
    "channels", "collapse", "collapse_weight",
}  # fmt: skip
_PUBLISHED_SHAPE = {
    "width": 256, "layers": 2, "heads": 4, "feed_forward": 256, "dropout": 0.1, "hidden": 256,
    "signatures": False, "direct_path": False, "hazard_bins": 100_000,
}  # fmt: skip
_PUBLISHED_TRAINING = {
    "pretrain": {"batch": 64, "rate": 3e-4, "channels": 10_000},
    "finetune": {
        "batch": 64,
        "rate": 1e-3,
        "weight_decay": 0.01,
        "dropout": 0.0,
        "noise": 0.0,
        "average": False,
    },
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {},
    "paper": {
        "model": {**_PUBLISHED_SHAPE, "backbone": "joint", "learn_graph_strength": False},
        **_PUBLISHED_TRAINING,
    },
    "hepa": {
        "model": {**_PUBLISHED_SHAPE, "backbone": "hepa"},
        "pretrain": {**_PUBLISHED_TRAINING["pretrain"], "collapse": "sigreg"},
        "finetune": _PUBLISHED_TRAINING["finetune"],
    },
}

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def config_schema() -> dict[str, Any]:
    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": False, "properties": properties}

    def section(settings: Any) -> dict[str, Any]:
        return closed(
            {
                field.name: {
                    "type": _JSON_TYPES[type(field.default)],
                    "default": field.default,
                    **field.metadata,
                }
                for field in dataclasses.fields(settings)
            }
        )

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "kiteprior training settings",
        **closed({name: section(settings) for name, settings in vars(Config()).items()}),
    }


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `1e-3` as text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]*\d[eE][-+]?\d+$"), None)


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, _Loader) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None


def _explain(error: jsonschema.ValidationError) -> str:
    where = "".join(f"{part}." for part in error.path)
    if error.validator != "additionalProperties":
        return f"{where[:-1] or 'the file'}: {error.message}"
    known = [f"{name}.{key}" for name, section in Config().to_json().items() for key in section]
    schema: Any = error.schema
    given: Any = error.instance
    problems = []
    for unknown in (f"{where}{key}" for key in given if key not in schema["properties"]):
        nearest = difflib.get_close_matches(unknown, [*known, *Config().to_json()], n=2, cutoff=0.5)
        problems.append(
            f"{unknown} is not a setting" + (f" (nearest: {', '.join(nearest)})" if nearest else "")
        )
    return "; ".join(problems)


def _asks_for_attention(chosen: dict[str, dict[str, Any]]) -> bool:
    if "backbone" in chosen["model"]:
        return bool(chosen["model"]["backbone"] != "graph")
    return any(_ONLY_WITH_ATTENTION & section.keys() for section in chosen.values())


def load_config(
    source: ConfigSource = None, preset: str | None = None, backbone: str | None = None
) -> Config:
    """The preset's settings, overridden by those of a YAML file or a mapping.

    `backbone` is taken if neither names one.
    """
    if preset is not None and preset not in PRESETS:
        raise ConfigError(f"there is no preset {preset!r}", f"choose from {', '.join(PRESETS)}")
    if isinstance(source, Config):
        source = source.to_json()
    document = _read(Path(source)) if isinstance(source, str | Path) else dict(source or {})
    if isinstance(document, dict):  # A section whose lines are all commented out reads as null.
        document = {name: {} if section is None else section for name, section in document.items()}
    problems = sorted(map(_explain, jsonschema.Draft202012Validator(config_schema()).iter_errors(document)))
    if problems:
        raise ConfigError(
            "the settings are not valid:\n  " + "\n  ".join(problems), "docs/training.md lists them"
        )
    chosen = {
        name: PRESETS[preset or "default"].get(name, {}) | document.get(name, {}) for name in vars(Config())
    }
    if backbone:
        chosen["model"].setdefault("backbone", backbone)
    attends = _asks_for_attention(chosen)
    sections = {}
    for name, defaults in vars(Config()).items():
        given = (_DEFAULTS_WITH_ATTENTION.get(name, {}) if attends else {}) | chosen[name]
        typed = {key: type(getattr(defaults, key))(value) for key, value in given.items()}
        for key, value in typed.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ConfigError(f"{name}.{key} must be a finite number")
        sections[name] = dataclasses.replace(defaults, **typed)
    config = Config(**sections)
    if attends and config.model.width % (2 * config.model.heads):
        raise ConfigError("model.width must be a multiple of twice model.heads")
    return config
