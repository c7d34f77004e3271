"""The speed and the memory of `kiteprior serve` on a fleet: rebuilds the table of docs/benchmarks.md.

It needs Linux and mosquitto, and a machine that is doing nothing else.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.jobs import publish, say
from benchmarks.works import Works
from kiteprior.language import parse_spec
from kiteprior.runs.training import train
from kiteprior.service.journal import Journal
from kiteprior.streaming.sources.broker import Broker
from kiteprior.streaming.sources.settings import source_settings
from tests.servers import HOST, free_port, need_program, wait_until

_WORKS = Works(stations=2)
_HEADER = [
    "Run", "Assets", "Rows", "Rows a second", "Times one row a minute", "Slowest minute",
    "CPU a row", "Memory after a quarter, a half and all", "Alarms", "Journal",
]  # fmt: skip


@contextmanager
def _running(log: Path, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("a") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _own_broker(folder: Path, port: int) -> Iterator[Broker]:
    settings = folder / "mosquitto.conf"
    settings.write_text(
        f"listener {port} {HOST}\nallow_anonymous true\nmax_queued_messages 0\nlog_type error\n"
    )
    with (
        _running(folder / "broker.log", need_program("mosquitto"), "-c", settings),
        Broker(source_settings(f"mqtt://{HOST}:{port}")) as broker,
    ):
        wait_until(lambda: broker.is_connected)
        yield broker


def _megabytes(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1e3


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _minutes(assets: int, minutes: int) -> Iterator[list[str]]:
    """A message for each asset."""
    for _, rows in _WORKS.fleet(minutes, assets).drop(columns="leak").groupby("stamp"):
        yield rows.astype({"stamp": str}).to_json(orient="records", lines=True).splitlines()


def _served(folder: Path, assets: int, minutes: int) -> list[object]:
    """Each minute is sent when the one before is in the journal, so no backlog lends it speed."""
    config, port = folder / "serve.yaml", free_port()
    seconds, cpu, memory = [], [], []
    with _own_broker(folder, port) as broker, Journal(folder / "journal.sqlite") as journal:
        monitors = {"works": {"run": "run", "source": f"mqtt://{HOST}:{port}/rows/#"}}
        config.write_text(yaml.safe_dump({"folder": ".", "monitors": monitors, "page": {"port": 0}}))
        with _running(folder / "log", sys.executable, "-m", "kiteprior", "serve", config) as service:

            def has_judged(rows: int) -> bool:
                if service.poll() is not None:
                    raise RuntimeError((folder / "log").read_text()[-2000:])
                return journal.database.value("SELECT total(rows) FROM assets") >= rows

            for minute, messages in enumerate(_minutes(assets, minutes), 1):
                start = time.perf_counter()
                for number, message in enumerate(messages):
                    # The first minute is retained, since the service has yet to subscribe.
                    broker.publish(f"rows/{number}", message, retain=minute == 1)
                wait_until(partial(has_judged, minute * assets), 600)
                seconds.append(time.perf_counter() - start)
                cpu.append(_cpu_seconds(service.pid))
                memory.append(_megabytes(service.pid))
                if minute % 50 == 0:
                    say(f"minute {minute}: {np.mean(seconds[-50:]):.2f} s, {memory[-1]:.0f} MB")
        alarms = len(journal.all_alarms())
    rate = assets / np.mean(seconds[1:])  # The first includes the start of the program.
    return [
        f"{assets:,}",
        f"{assets * minutes:,}",
        f"{rate:,.0f}",
        f"{rate * 60 / assets:.0f}×",
        f"{max(seconds[1:]):.1f} s",
        f"{np.diff(cpu).mean() / assets * 1e3:.2f} ms",
        ", ".join(f"{memory[minutes // part - 1]:.0f}" for part in (4, 2, 1)) + " MB",
        f"{alarms:,}",
        f"{sum(file.stat().st_size for file in folder.glob('journal.*')) / 1e6:.0f} MB",
    ]


def _train(folder: Path, forecasts: bool) -> None:
    lines = [
        each for each in _WORKS.spec_text.splitlines() if forecasts or not each.startswith(("label", "event"))
    ]
    history = pd.concat(_WORKS.table(3000, site) for site in range(5000, 5004))
    # A forecast costs the same however well it was trained.
    brief = {"pretrain": {"steps": 20}, "finetune": {"steps": 100}}
    train(parse_spec("\n".join(lines)), history, folder / "run", config=brief, device="cpu", baselines=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="in all, for each of the two runs")
    parser.add_argument("--forecast-rows", type=int, help="for the run with a forecaster, if fewer")
    options, rows = parser.parse_args(), []
    for title, forecasts in (("Laws only", False), ("With a forecaster", True)):
        with tempfile.TemporaryDirectory() as folder:
            _train(Path(folder), forecasts)
            minutes = max(4, ((forecasts and options.forecast_rows) or options.rows) // options.assets)
            rows.append([title, *_served(Path(folder), options.assets, minutes)])
            publish("serving", _HEADER, rows)


if __name__ == "__main__":
    main()
