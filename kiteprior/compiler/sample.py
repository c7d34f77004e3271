"""The rows that something is fitted on."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.data.series import BoolArray, Dataset, FloatArray, IntArray
from kiteprior.language.expressions import Expression
from kiteprior.language.spec import Spec


class Sample:
    """Chosen rows of several series, end to end. Windows still see the rows that were not chosen."""

    def __init__(self, spec: Spec, dataset: Dataset, masks: Mapping[int, BoolArray]) -> None:
        self.dataset, self.masks = dataset, masks
        self._parts = [(Evaluator(spec, dataset.series[index]), mask) for index, mask in masks.items()]

    def __len__(self) -> int:
        return sum(int(mask.sum()) for _, mask in self._parts)

    def gather(self, compute: Callable[[Evaluator], FloatArray]) -> FloatArray:
        return np.concatenate([compute(evaluator)[mask] for evaluator, mask in self._parts])

    def column(self, index: int) -> FloatArray:
        """A variable, in its declared unit."""
        return self.gather(lambda evaluator: evaluator.series.values[:, index])

    def value(self, expression: Expression) -> FloatArray:
        return self.gather(lambda evaluator: evaluator.value(expression))

    def holds(self, guard: Expression | None) -> BoolArray:
        return self.gather(lambda evaluator: evaluator.condition(guard)) == 1

    def table(self, expressions: Sequence[Expression]) -> FloatArray:
        table = np.empty((len(self), len(expressions)), order="F")
        for index, expression in enumerate(expressions):
            table[:, index] = self.value(expression)
        return table

    def assets(self) -> tuple[IntArray, list[str]]:
        """For each row, the place of its asset among the names."""
        places: dict[str, int] = {}
        own = [places.setdefault(evaluator.series.asset, len(places)) for evaluator, _ in self._parts]
        return np.repeat(own, [mask.sum() for _, mask in self._parts]), list(places)
