"""The whole product on a simulated plant."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kiteprior.compiler.compiling import compile_spec
from kiteprior.errors import FolderError
from kiteprior.learning.config import ConfigSource, load_config
from kiteprior.learning.progress import Progress, no_progress
from kiteprior.learning.training.devices import choose_device
from kiteprior.runs.run import Run
from kiteprior.runs.training import train
from kiteprior.simulation.network import pumped_network
from kiteprior.simulation.plant import SimulatedPlant


@dataclass(frozen=True)
class Demo:
    run: Run
    gains: pd.DataFrame  # Test h-AUROC by event, with and without the priors.


def demo(
    out: str | Path,
    *,
    seed: int = 0,
    config: ConfigSource = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Demo:
    """Write a spec, its data, the compiled tensors and a run into the new folder `out`."""
    folder, settings, target = Path(out), load_config(config), choose_device(device).type
    spec, data = write_plant(pumped_network(seed), folder)
    compile_spec(spec, data, folder / "compiled")

    def titled(title: str) -> Progress:
        return lambda task, done, total: progress(f"{title}: {task}", done, total)

    run = train(
        spec, data, folder / "run", seed=seed, config=settings, device=target, progress=titled("with priors")
    )
    bare = train(
        spec,
        data,
        seed=seed,
        config=settings,
        device=target,
        without=["all"],
        baselines=False,
        progress=titled("without"),
    )
    scores = {
        "with priors": run.metrics["test"],
        "without": bare.metrics["test"],
        "boosted trees with priors": run.metrics["baselines"]["trees_with_priors"],
    }
    gains = pd.DataFrame(
        {
            title: {event: entry["h_auroc"] for event, entry in each["by_event"].items()}
            for title, each in scores.items()
        }
    )
    gains.insert(2, "gain", gains["with priors"] - gains["without"])
    return Demo(run, gains.reset_index(names="event"))


def write_plant(plant: SimulatedPlant, folder: Path) -> tuple[Path, Path]:
    """The paths of its spec and its data, in a folder that must be new."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FolderError(f"{folder} already exists", "choose another folder with -o")
    spec, data = folder / "plant.prior", folder / "plant.csv"
    folder.mkdir(parents=True, exist_ok=True)
    spec.write_text(plant.spec_text, encoding="utf-8")
    plant.table.to_csv(data, index=False)
    return spec, data
