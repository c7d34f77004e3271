"""Every speed and scale figure, from one run: rebuilds those tables of docs/benchmarks.md.

Run it on a machine that is doing nothing else. It needs the BATADAL data, and uses CUDA if there is any.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.arms import built_in
from benchmarks.jobs import publish
from benchmarks.scale import scale_rows
from benchmarks.timing import command_cost, median_seconds, seconds_in_turns
from kiteprior.data.registry import spec_path
from kiteprior.learning.config import Config, load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.problem import Problem
from kiteprior.learning.training.fit import build_network, fit_forecaster
from kiteprior.learning.training.forecaster import Forecaster
from kiteprior.learning.training.loop import Workplace

Row = tuple[str, str]

_WINDOWS, _PAPER_WINDOWS = 256, 8
_CUDA_MODES = {
    "eager fp32": {"mixed_precision": False},
    "bf16": {},
    "bf16, compiled": {"compile": True},
}


def _matmul_share(work: Callable[[], object], seconds: float) -> str:
    square = torch.rand(2048, 2048)
    peak = 2 * len(square) ** 3 / median_seconds(lambda: square @ square, 7)
    # The counter cannot see inside the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    rate = counter.get_total_flops() / seconds
    return f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s, {rate / peak:.0%}"


def training_rows(problem: Problem) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        command = ("train", spec_path("batadal"), "--data", "batadal", "--device", "cpu")
        yield "`kiteprior train`, whole process", str(command_cost(*command, "-o", Path(folder, "run")))

    def default() -> Forecaster:
        return fit_forecaster(problem, load_config())

    published = partial(fit_forecaster, problem, load_config(None, "hepa"), arm=Arm(("all",)))
    ours, hepa = seconds_in_turns(default, published, rounds=3)
    yield "Both stages alone", f"{ours:.1f} s"
    yield "The same with `--preset hepa --without all`", f"{hepa:.1f} s, {hepa / ours:.1f}× as long"
    yield "Both stages, share of the matrix-multiply rate", _matmul_share(default, ours)


def _window_by_window(model: Forecaster, problem: Problem, rows: int, batch: int) -> Callable[[], object]:
    (context, horizon), tensors, routing = model.network.shape[:2], problem.tensors[0], model.routing
    ends = range(context, context + rows)
    past = np.stack([routing.past_rows(tensors, end - context, end) for end in ends])
    future = np.stack([routing.future_rows(tensors, end, end + horizon) for end in ends])
    return lambda: [model.surfaces(past[i : i + batch], future[i : i + batch]) for i in range(0, rows, batch)]


def scoring_rows(problem: Problem) -> Iterator[Row]:
    model, tensors = fit_forecaster(problem, load_config()), problem.tensors[0]
    # Speed does not depend on the weights, so the paper's shape is left untrained.
    published = build_network(model.routing, model.channels, load_config(None, "paper")).eval()
    paper = Forecaster(published, model.channels, model.routing)
    same_weights = [_window_by_window(model, problem, _WINDOWS, batch) for batch in (1, 8, 32)]
    papers = [_window_by_window(paper, problem, _PAPER_WINDOWS, batch) for batch in (1, 4)]
    whole, *rivals = seconds_in_turns(lambda: model.surface(tensors), *same_weights, *papers, rounds=9)
    shared = whole / len(tensors.values)
    yield "Scoring a row in the shared pass", f"{shared * 1e3:.3f} ms"
    yield "Its share of the matrix-multiply rate", _matmul_share(lambda: model.surface(tensors), whole)
    for title, best in (
        ("the same weights", min(rivals[: len(same_weights)]) / _WINDOWS),
        ("`--preset paper`", min(rivals[len(same_weights) :]) / _PAPER_WINDOWS),
    ):
        yield f"Window by window, {title}", f"{best * 1e3:.2f} ms, {best / shared:.1f}× as long"
    yield "The forecast of one new row of one series, as in `watch`", f"{rivals[0] / _WINDOWS * 1e3:.2f} ms"


def _fit_on_cuda(problem: Problem, config: Config) -> None:
    fit_forecaster(problem, config, workplace=Workplace(torch.device("cuda")))
    torch.cuda.synchronize()


def cuda_rows(problem: Problem) -> Iterator[Row]:
    if not torch.cuda.is_available():
        yield "CUDA against eager fp32", "unmeasured: no GPU"
        return
    seconds = {}
    for preset in ("default", "paper"):
        for mode, runtime in _CUDA_MODES.items():
            fit = partial(_fit_on_cuda, problem, load_config({"runtime": runtime}, preset))
            fit()  # Compiles, and chooses kernels.
            seconds[mode] = median_seconds(fit, 1)
            title = f"Both stages on {torch.cuda.get_device_name()}, {preset} preset, {mode}"
            yield title, f"{seconds[mode]:.1f} s, {seconds['eager fp32'] / seconds[mode]:.1f}× as fast"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "scale"])
    only = parser.parse_args().only
    if only != "scale":
        problem = built_in("batadal")
        rows = [*training_rows(problem), *scoring_rows(problem), *cuda_rows(problem)]
        publish("speed", [f"BATADAL, threads: {torch.get_num_threads()}", "Measured"], rows)
    if only != "speed":
        publish("scale", ["Series × rows × variables", "`train`", "`predict`"], scale_rows())


if __name__ == "__main__":
    main()
