"""Run folders and encoder folders."""

from pathlib import Path

from kiteprior.compiler.state import FittedState
from kiteprior.language.analysis import spec_from_stored, stored_form
from kiteprior.model.channels import Channels
from kiteprior.monitoring.monitor import Monitor
from kiteprior.runs.archive import Archive, read_json, write_json
from kiteprior.runs.migration import stored_config
from kiteprior.runs.provenance import Provenance
from kiteprior.runs.run import Run
from kiteprior.storage import atomic_folder
from kiteprior.training.checkpoints import load_weights, save_weights
from kiteprior.training.config import Config
from kiteprior.training.devices import choose_device
from kiteprior.training.fit import build_network
from kiteprior.training.forecaster import Forecaster
from kiteprior.training.loop import section
from kiteprior.training.pretraining import Pretrained
from kiteprior.training.priors import Arm
from kiteprior.training.routing import Routing

RUN = Archive("run", version=3)
ENCODER = Archive("encoder", version=2)
_WEIGHTS = "model.safetensors"


def save_run(run: Run, path: str | Path, *, replace: bool = False) -> None:
    with atomic_folder(Path(path), replace=replace) as folder:
        write_json(run.state.to_json(), folder / "state.json")
        write_json(run.monitor.to_json(), folder / "monitor.json")
        write_json(run.metrics, folder / "metrics.json")
        if run.forecaster:
            network = {f"network.{key}": v for key, v in run.forecaster.network.state_dict().items()}
            channels = {f"channels.{key}": v for key, v in run.forecaster.channels.stored().items()}
            save_weights(network | channels, folder / _WEIGHTS)
        fields = {
            "seed": run.seed,
            "without": list(run.without),
            "config": run.config.to_json(),
            "spec": stored_form(run.spec),
            "data": run.provenance.to_json(),
        }
        RUN.seal(folder, fields)
        # A copy for people to read; the index holds the text that is loaded.
        (folder / "spec.prior").write_text(run.spec.sources[run.spec.path], encoding="utf-8", newline="")


def load_run(path: str | Path, device: str = "cpu") -> Run:
    """Open a run folder. It needs nothing outside itself, and runs no code from it."""
    folder, target = Path(path), choose_device(device)
    with RUN.opened(folder) as index:
        spec = spec_from_stored(index["spec"])
        config, seed, without = stored_config(index), index["seed"], tuple(index["without"])
        forecaster = None
        if _WEIGHTS in index["files"]:
            weights = load_weights(folder / _WEIGHTS)
            routing = Routing(spec, Arm(absent=without), clock=config.model.clock, seed=seed)
            channels = Channels(**section(weights, "channels"), by_role=())
            network = build_network(routing, channels, config)
            network.load_state_dict(section(weights, "network"))
            forecaster = Forecaster(network.eval().requires_grad_(False), channels, routing)
        state = FittedState.from_json(read_json(folder / "state.json"))
        monitor = Monitor.from_json(read_json(folder / "monitor.json"))
        provenance, metrics = Provenance.from_json(index["data"]), read_json(folder / "metrics.json")
    forecaster = forecaster and forecaster.to(target)
    return Run(spec, state, monitor, forecaster, config, seed, without, provenance, metrics, folder)


def as_run(run: Run | str | Path, device: str = "auto") -> Run:
    return run if isinstance(run, Run) else load_run(run, device)


def save_encoder(
    encoder: Pretrained, config: Config, plants: list[str], path: Path, *, replace: bool
) -> None:
    with atomic_folder(path, replace=replace) as folder:
        save_weights(encoder.weights, folder / _WEIGHTS)
        ENCODER.seal(folder, {"plants": plants, "spread": encoder.spread, "config": config.to_json()})


def load_encoder(path: str | Path) -> tuple[Pretrained, Config]:
    """The weights that `pretrain` wrote, and the settings they were trained with."""
    folder = Path(path)
    with ENCODER.opened(folder) as index:
        return Pretrained(load_weights(folder / _WEIGHTS), float(index["spread"])), stored_config(index)
