"""This tree's speed beside the first release's, at 100 sensors and 50 laws. The docs get this tree's alone.

Run it on a machine that is doing nothing else.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.jobs import publish, say
from benchmarks.works import LAWS_A_STATION, SENSORS_A_STATION, Works

FIRST_RELEASE = "226ec38"
_ROOT = Path(__file__).resolve().parents[1]
_WARM_ROWS = 200  # More than the context.


class Tree:
    """A process that has imported one tree's kiteprior, and does each task when it is asked."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    @classmethod
    @contextmanager
    def at(cls, root: Path, folder: Path, name: str) -> Iterator["Tree"]:
        command = [sys.executable, "-P", str(Path(__file__).with_name("release_tasks.py")), str(folder), name]
        settings = os.environ | {"PYTHONPATH": str(root)}
        with subprocess.Popen(
            command, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            tree = cls(process)
            if not Path(tree._answer()).is_relative_to(root):
                raise RuntimeError(f"{root} holds no kiteprior")
            yield tree

    def seconds(self, task: str, rows: int) -> float:
        print(task, rows, file=self._process.stdin, flush=True)
        return float(self._answer())

    def _answer(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("a timed process has stopped")
        return line.strip()


def _checked_out(folder: Path) -> Path:
    subprocess.run(["git", "archive", "-o", folder / "release.tar", FIRST_RELEASE], cwd=_ROOT, check=True)
    with tarfile.open(folder / "release.tar") as archive:
        archive.extractall(folder / "release", filter="data")
    return folder / "release"


def _in_turns(trees: list[Tree], task: str, rows: int, rounds: int) -> list[float]:
    times = [[tree.seconds(task, rows) for tree in trees] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, default=10, help="each has 10 sensors and 5 laws")
    parser.add_argument("--rows", type=int, default=8000, help="to train on, and to predict")
    parser.add_argument("--rounds", type=int, default=3, help="of all but training")
    options = parser.parse_args()
    works, rounds = Works(options.stations), options.rounds
    tasks = [
        (f"`predict`, a CSV file of {options.rows:,} rows", "predict", options.rows),
        ("`watch`, a row at a time", "watch", 50),
        ("`watch`, a backlog", "backlog", 200),
    ]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        (folder / "works.prior").write_text(works.spec_text, encoding="utf-8")
        for site, name in enumerate(("train", "predict")):
            works.table(options.rows, site).to_csv(folder / f"{name}.csv", index=False)
        roots = {"before": _checked_out(folder), "now": _ROOT}
        trees = [stack.enter_context(Tree.at(root, folder, name)) for name, root in roots.items()]
        before, now = _in_turns(trees, "train", options.rows, 1)
        table = [
            [
                f"Default `train`, {options.rows:,} rows",
                f"{before:.1f} s",
                f"{now:.1f} s",
                f"{now / before:.2f}× as long",
            ]
        ]
        _in_turns(trees, "backlog", _WARM_ROWS, 1)
        for title, task, rows in tasks:
            before, now = (1e3 * seconds / rows for seconds in _in_turns(trees, task, rows, rounds))
            table.append(
                [title, f"{before:.2f} ms a row", f"{now:.2f} ms a row", f"{before / now:.1f}× as fast"]
            )
    size = f"{works.stations * SENSORS_A_STATION} sensors, {works.stations * LAWS_A_STATION} laws"
    say("\n".join(f"{title}: {before} at {FIRST_RELEASE}, {ratio}" for title, before, _, ratio in table))
    publish("release", [size, "Measured"], [[title, now] for title, _, now, _ in table])


if __name__ == "__main__":
    main()
