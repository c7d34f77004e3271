"""What KITE is compared with on the folds. The trees get its rows and its statistics."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import IntArray, Span
from kiteprior.evaluation.cells import base_rate
from kiteprior.evaluation.timetable import fit_timetable
from kiteprior.evaluation.trees import Inputs, TreeSettings, fit_trees
from kiteprior.learning.config import Config, FinetuneConfig
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.statistics import Standardised, Statistics
from kiteprior.learning.model.summaries import GROUPS, pooled
from kiteprior.learning.problem import Problem
from kiteprior.learning.routing import Routing
from kiteprior.learning.training.devices import CPU
from kiteprior.learning.training.examples import example_stride

Surface = Callable[[Span, int], Float32Array]  # Rows × horizons, for every so-manyth row of a span.

# docs/benchmarks.md says how these were chosen.
FAIR = TreeSettings(
    matrix_budget=40_000_000,
    cell_budget=(4_000, 20_000),
    most_trees=200,
    rate=0.05,
    leaves=4,
    leaf_cells=50,
    shrinkage=300.0,
)


@dataclass(frozen=True, eq=False)
class KiteInputs(Inputs):
    """The direct path's features or, `by_channel`, its summaries and each channel's own statistics."""

    routing: Routing
    channels: Channels
    settings: FinetuneConfig
    by_channel: bool

    def past(self, series: int, rows: IntArray) -> Float32Array:
        context, first = self.problem.spec.context, int(rows.min())
        stride = int(np.gcd.reduce(rows - first)) or 1
        readings = self.routing.past_rows(self.problem.tensors[series], first - context + 1, rows.max() + 1)
        found = Standardised(Statistics(torch.from_numpy(readings), context, stride), self.channels)
        features = pooled(found, [name for name in GROUPS if name != "signed" or not self.by_channel])
        if self.by_channel:
            features = torch.cat([features, found.shape.transpose(0, 1).flatten(1)], dim=1)
        return features.numpy()[(rows - first) // stride]

    def future(self, series: int, rows: IntArray, steps: IntArray) -> Float32Array:
        first, horizon = int(rows.min()), self.problem.spec.horizon
        known = self.routing.future_rows(self.problem.tensors[series], first, rows.max() + horizon + 1)
        return np.hstack([steps[:, None], known[rows - first], known[rows - first + steps]], dtype=np.float32)

    def stride(self, spans: Sequence[Span], *, training: bool) -> int:
        most = self.settings.max_rows if training else self.settings.max_validation_rows
        return example_stride(spans, most, self.problem.spec.horizon)


def rivals(
    problem: Problem,
    routing: Routing,
    channels: Channels,
    config: Config,
    event: int,
    trees: TreeSettings = FAIR,
) -> Iterator[tuple[str, Surface]]:
    """Each rival by name, fitted on the training rows. They come one at a time, to bound the memory."""
    usual, timetable = base_rate(problem, event), fit_timetable(problem, event)

    def constant(span: Span, stride: int) -> Float32Array:
        return np.broadcast_to(usual, (len(span), len(usual)))[::stride]

    def by_clock(span: Span, stride: int) -> Float32Array:
        return timetable.surface(problem.dataset.series[span.series], slice(span.start, span.stop, stride))

    for name, by_channel in {"fair_trees": True, "direct_trees": False}.items():
        inputs = KiteInputs(problem, True, True, routing, channels.to(CPU), config.finetune, by_channel)
        fitted = fit_trees(inputs, event, routing.seed, trees)
        yield name, fitted.surface if fitted else constant
    yield "clock", by_clock
    yield "base_rate", constant
