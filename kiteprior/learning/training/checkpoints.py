"""The state of an unfinished stage, on disk."""

from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from kiteprior.errors import FolderError
from kiteprior.learning.training import distributed
from kiteprior.storage import atomic_file

Weights = dict[str, Tensor]


def save_weights(weights: Weights, path: Path) -> None:
    # Written by Python, so that a full disk is an ordinary OSError.
    path.write_bytes(safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in weights.items()}))


def load_weights(path: Path) -> Weights:
    try:
        return safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise FolderError(f"{path} is damaged: {error}", "restore it from a copy, or train again") from None


@dataclass(frozen=True)
class Checkpoints:
    """Only rank 0 touches the folder, so other machines need not share it."""

    folder: Path

    def save(self, stage: str, state: Weights) -> None:
        if distributed.rank() == 0:
            with atomic_file(self.folder / f"{stage}.safetensors") as draft:
                save_weights(state, draft)

    def load(self, stage: str) -> Weights | None:
        path = self.folder / f"{stage}.safetensors"
        return distributed.from_leader(
            load_weights(path) if distributed.rank() == 0 and path.exists() else None
        )
