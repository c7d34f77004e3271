"""Training settings: their defaults, the presets, and what a user sets over those."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kiteprior.errors import ConfigError
from kiteprior.serialising import to_plain
from kiteprior.settings import Document, Mistakes, Schema, file_schema, setting, settings_of


@dataclass(frozen=True)
class ModelConfig:
    backbone: Literal["graph", "kite", "joint", "hepa"] = setting(
        "graph",
        "`graph` encodes each channel with its neighbours. The others attend: `kite` over time and "
        "variables in turn, `joint` over both at once, and `hepa` over fused channels.",
    )
    width: int = setting(32, "Size of a channel's latent, or of a token.", minimum=4, maximum=2048)
    layers: int = setting(1, "Encoder layers.", minimum=1, maximum=24)
    heads: int = setting(1, "Attention heads.", minimum=1, maximum=64)
    feed_forward: int = setting(64, "Hidden size inside an encoder layer.", minimum=1, maximum=8192)
    patch: int = setting(
        16, "Steps in a patch; a short context takes a shorter one.", minimum=1, maximum=1024
    )
    dropout: float = setting(0.0, "Dropout inside the encoder.", minimum=0, exclusiveMaximum=1)
    signatures: bool = setting(True, "Tell sensors apart by a fixed vector derived from each name.")
    graph_strength: float = setting(2.0, "β, the weight of the causal graph on the attention logits.")
    learn_graph_strength: bool = setting(True, "Learn β, starting from `graph_strength`.")
    clock: Literal["predictor", "encoder"] = setting(
        "predictor",
        "Where periods and calendars enter: the predictor at t+Δt, or the encoder as channels.",
    )
    direct_path: bool = setting(True, "Give the heads pooled trailing statistics beside h.")
    hidden: int = setting(32, "Hidden size of a head.", minimum=1, maximum=8192)
    hazard_bins: int = setting(
        16, "The most stretches of the horizon that get a hazard of their own.", minimum=1, maximum=100_000
    )
    readout: Literal["predictor", "probe"] = setting(
        "predictor", "Train hazard heads, or fit a linear probe."
    )
    copies: int = setting(1, "Hazard heads trained for each view of the inputs.", minimum=1, maximum=32)
    monotone: bool = setting(True, "The `priors` head's risk never falls as one of its summaries grows.")
    direct_limit: float = setting(
        3.0, "Cut the direct path's features off at this many standard deviations; 0 does not.", minimum=0
    )
    blend: Literal["probabilities", "hazards", "logits"] = setting(
        "probabilities", "What is averaged over the heads."
    )

    @property
    def attends(self) -> bool:
        return self.backbone != "graph"

    def mistakes(self, given: Mapping[str, Any]) -> Mistakes:
        if self.attends and self.width % (2 * self.heads):
            yield ("width",), "must be a multiple of twice model.heads"


@dataclass(frozen=True)
class PretrainConfig:
    steps: int = setting(120, "Optimiser steps; 0 leaves the encoder untrained.", minimum=0, maximum=10**7)
    batch: int = setting(
        8, "Stretches of data in a step; `graph` draws 128 readings for each.", minimum=2, maximum=65536
    )
    channels: int = setting(12, "The most channels drawn for one step.", minimum=1)
    rate: float = setting(1e-2, "Peak learning rate.", exclusiveMinimum=0)
    weight_decay: float = setting(0.0, "AdamW weight decay.", minimum=0)
    collapse: Literal["vicreg", "sigreg"] = setting("vicreg", "The term that prevents collapse.")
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
    model: ModelConfig = setting(ModelConfig())
    pretrain: PretrainConfig = setting(PretrainConfig())
    finetune: FinetuneConfig = setting(FinetuneConfig())
    runtime: RuntimeConfig = setting(RuntimeConfig())

    def to_json(self) -> dict[str, Any]:
        return to_plain(self)


ConfigSource = Config | Mapping[str, Any] | str | Path | None
_HINT = "docs/training.md lists the settings"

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


def config_schema() -> Schema:
    return file_schema(Config, "kiteprior training settings")


def _document(source: ConfigSource) -> Document:
    if isinstance(source, str | Path):
        return Document(Path(source), config_schema(), _HINT)
    sections = source.to_json() if isinstance(source, Config) else source or {}
    # YAML makes None of a section whose lines are all commented out.
    return Document(
        {name: {} if own is None else own for name, own in sections.items()}, config_schema(), _HINT
    )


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
    document = _document(source)
    chosen = {
        name: PRESETS[preset or "default"].get(name, {}) | document.values.get(name, {})
        for name in settings_of(Config)
    }
    if backbone:
        chosen["model"].setdefault("backbone", backbone)
    defaults = _DEFAULTS_WITH_ATTENTION if _asks_for_attention(chosen) else {}
    return document.build(Config, {name: defaults.get(name, {}) | own for name, own in chosen.items()})
