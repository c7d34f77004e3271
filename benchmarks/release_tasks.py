"""The tasks that `release.py` times, in words that every release understands. Each tree runs it once."""

import sys
import time
from collections import deque
from functools import cached_property
from itertools import islice
from pathlib import Path

import kiteprior
from kiteprior.runs.folder import as_run
from kiteprior.runs.prediction import predict_blocks, write_forecasts
from kiteprior.runs.training import train
from kiteprior.streaming.watcher import Watcher


class Tasks:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._run_folder = folder, folder / name
        self._feed = iter((folder / "predict.csv").read_bytes().splitlines())

    def train(self, rows: int) -> None:
        train(self._folder / "works.prior", self._folder / "train.csv", self._run_folder, device="cpu")

    def predict(self, rows: int) -> None:
        blocks = predict_blocks(self._run_folder, self._folder / "predict.csv", device="cpu")
        write_forecasts(blocks, self._folder / "forecasts.csv")

    def watch(self, rows: int) -> None:
        deque(self._watcher.records([line] for line in islice(self._feed, rows)), 0)

    def backlog(self, rows: int) -> None:
        deque(self._watcher.records([list(islice(self._feed, rows))]), 0)

    @cached_property
    def _watcher(self) -> Watcher:
        return Watcher(as_run(self._run_folder, "cpu"), state=None, schedule=None, warn=sys.exit)


def main() -> None:
    tasks = Tasks(Path(sys.argv[1]), sys.argv[2])
    print(kiteprior.__file__, flush=True)
    for task, rows in map(str.split, sys.stdin):
        start = time.perf_counter()
        getattr(tasks, task)(int(rows))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
