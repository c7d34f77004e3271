"""A service and its page, on a simulated plant that keeps running."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path

import pandas as pd

from kiteprior.learning.config import ConfigSource, load_config
from kiteprior.learning.progress import Progress, no_progress
from kiteprior.learning.training.devices import choose_device
from kiteprior.runs.training import train
from kiteprior.service.config import load_service_config
from kiteprior.service.page.server import require_extra, serving
from kiteprior.service.service import Service
from kiteprior.simulation.demo import write_plant
from kiteprior.simulation.stations import STEP, live_stations, station_history

_BACKLOG = 100  # Rows that are there at the start, so that the first alarms have a past to show.
_PATIENCE = 120  # Seconds for the leak in them to be found. After that, the page says what is wrong.
_SERVICE = """\
folder: state
monitors:
  boosters:
    run: run
    source: {{file: live.csv}}
    silence: 30 s
page:
  port: {port}
"""


@contextmanager
def live_demo(
    out: str | Path,
    *,
    port: int = 0,
    seed: int = 0,
    config: ConfigSource = None,
    device: str = "auto",
    progress: Progress = no_progress,
    say: Callable[[str], None] = print,
) -> Iterator[str]:
    """Train in the new folder `out`, and keep the plant and its service going. Gives the page's address."""
    require_extra()
    folder, settings, target = Path(out), load_config(config), choose_device(device).type
    spec, data = write_plant(station_history(seed, until=_now() - pd.Timedelta(hours=1)), folder)
    train(
        spec,
        data,
        folder / "run",
        seed=seed,
        config=settings,
        device=target,
        baselines=False,
        progress=progress,
    )
    (folder / "serve.yaml").write_text(_SERVICE.format(port=port), encoding="utf-8")
    with (
        _running_plant(folder / "live.csv", seed),
        Service(load_service_config(folder / "serve.yaml"), say=say) as service,
        serving(service) as address,
    ):
        service.start()
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline and all(each.kind != "law" for each in service.journal.alarms()):
            time.sleep(0.1)
        yield address


@contextmanager
def _running_plant(path: Path, seed: int) -> Iterator[None]:
    """Adds each step's rows to the file when their time has come, as a logger would."""
    start, stop = _now(), threading.Event()
    steps = live_stations(seed, now=start, backlog=_BACKLOG)
    pd.concat(islice(steps, _BACKLOG)).to_csv(path, index=False)

    def keep_adding() -> None:
        for number, rows in enumerate(steps):
            if stop.wait((start + number * STEP - pd.Timestamp.now("UTC")).total_seconds()):
                return
            rows.to_csv(path, mode="a", header=False, index=False)

    thread = threading.Thread(target=keep_adding, name="plant", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _now() -> pd.Timestamp:
    return pd.Timestamp(datetime.now().astimezone()).floor(STEP)
