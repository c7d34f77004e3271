"""A forecaster as a file of weights."""

from pathlib import Path

from kiteprior.learning.config import Config
from kiteprior.learning.model.channels import NO_ROLES, Channels
from kiteprior.learning.routing import Routing
from kiteprior.learning.training.checkpoints import load_weights, save_weights
from kiteprior.learning.training.devices import CPU
from kiteprior.learning.training.fit import build_network
from kiteprior.learning.training.forecaster import Forecaster
from kiteprior.learning.training.loop import section


def save_forecaster(forecaster: Forecaster, path: Path) -> None:
    network = {f"network.{key}": value for key, value in forecaster.network.state_dict().items()}
    channels = {f"channels.{key}": value for key, value in forecaster.channels.stored().items()}
    save_weights(network | channels, path)


def load_forecaster(path: Path, routing: Routing, config: Config) -> Forecaster:
    weights = load_weights(path)
    channels = Channels(**section(weights, "channels"), by_role=NO_ROLES).to(CPU)
    network = build_network(routing, channels, config)
    network.load_state_dict(section(weights, "network"))
    return Forecaster(network.eval().requires_grad_(False), channels, routing)
