"""The shape of the network. Each setting carries its own JSON Schema."""

from dataclasses import dataclass, field
from typing import Any


def setting(default: Any, description: str, **schema: Any) -> Any:
    return field(default=default, metadata={"description": description, **schema})


@dataclass(frozen=True)
class ModelConfig:
    backbone: str = setting(
        "graph",
        "`graph` encodes each channel with its neighbours. The others attend: `kite` over time and "
        "variables in turn, `joint` over both at once, and `hepa` over fused channels.",
        enum=["graph", "kite", "joint", "hepa"],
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
    clock: str = setting(
        "predictor",
        "Where periods and calendars enter: the predictor at t+Δt, or the encoder as channels.",
        enum=["predictor", "encoder"],
    )
    direct_path: bool = setting(True, "Give the heads pooled trailing statistics beside h.")
    hidden: int = setting(32, "Hidden size of a head.", minimum=1, maximum=8192)
    hazard_bins: int = setting(
        16, "The most stretches of the horizon that get a hazard of their own.", minimum=1, maximum=100_000
    )
    readout: str = setting(
        "predictor", "Train hazard heads, or fit a linear probe.", enum=["predictor", "probe"]
    )
    copies: int = setting(1, "Hazard heads trained for each view of the inputs.", minimum=1, maximum=32)
    monotone: bool = setting(True, "The `priors` head's risk never falls as one of its summaries grows.")
    direct_limit: float = setting(
        3.0, "Cut the direct path's features off at this many standard deviations; 0 does not.", minimum=0
    )
    blend: str = setting(
        "probabilities", "What is averaged over the heads.", enum=["probabilities", "hazards", "logits"]
    )

    @property
    def attends(self) -> bool:
        return self.backbone != "graph"
