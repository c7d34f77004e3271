"""Encoder folders."""

from pathlib import Path

from kiteprior.learning.config import Config
from kiteprior.learning.training.checkpoints import load_weights, save_weights
from kiteprior.learning.training.pretraining import Pretrained
from kiteprior.runs.archive import Archive
from kiteprior.runs.folder import WEIGHTS
from kiteprior.runs.migration import stored_config
from kiteprior.storage import atomic_folder

ENCODER = Archive("encoder", version=3)


def save_encoder(
    encoder: Pretrained, config: Config, plants: list[str], path: Path, *, replace: bool
) -> None:
    with atomic_folder(path, replace=replace) as folder:
        save_weights(encoder.weights, folder / WEIGHTS)
        ENCODER.seal(folder, {"plants": plants, "spread": encoder.spread, "config": config.to_json()})


def load_encoder(path: str | Path) -> tuple[Pretrained, Config]:
    """The weights that `pretrain` wrote, and the settings they were trained with."""
    folder = Path(path)
    with ENCODER.opened(folder) as index:
        return Pretrained(load_weights(folder / WEIGHTS), float(index["spread"])), stored_config(index)
