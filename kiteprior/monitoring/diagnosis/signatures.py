"""What an offset of each sensor does to the laws that read it, found by nudging the training rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.residuals import FittedEquation
from kiteprior.compiler.state import FittedState
from kiteprior.compiler.transform import variables_of
from kiteprior.data.blocks import cut
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Series, Span
from kiteprior.language.spec import Equation, Spec

_NUDGE = 0.1  # Spreads of the sensor.
_APART = 17  # Rows between single nudges. A prime, so that few lags meet the next one.
_MOST_SPANS, _MOST_ROWS = 4, 1500


@dataclass(frozen=True)
class Effect:
    """The change of a law's residual, in its unit, for each unit that a sensor reads too high."""

    lasting: float = 0.0
    sudden: float = 0.0  # On the offset's first row. It differs where the law reads earlier rows.
    scatter: float = 0.0  # Of `lasting` from row to row, where the law is not linear.


Signatures = Mapping[str, Mapping[str, Effect]]  # By sensor, then by law.


def learn_signatures(spec: Spec, state: FittedState, dataset: Dataset, spans: Sequence[Span]) -> Signatures:
    """A status has none: it cannot be a little wrong."""
    samples = [
        cut(dataset.series[span.series], span.start, min(span.stop, span.start + _MOST_ROWS))
        for span in spans[:: len(spans) // _MOST_SPANS + 1]
    ]
    readers = defaultdict(list)
    for law in spec.constraints:
        for name in variables_of(law) if isinstance(law, Equation) else ():
            readers[name].append(law)

    def gaps(law: Equation, series: Sequence[Series]) -> FloatArray:
        fit = state.equations[law.name]
        return np.concatenate([FittedEquation(law, fit, Evaluator(spec, each)).gap for each in series])

    before = {law.name: gaps(law, samples) for law in spec.constraints if isinstance(law, Equation)}
    single = np.concatenate([_single_rows(each) for each in samples])
    signatures: dict[str, dict[str, Effect]] = {}
    for column, sensor in enumerate(spec.variables):
        if sensor.kind == "status" or sensor.name not in readers:
            continue
        size = _NUDGE * state.scalers[sensor.name].spread
        shifted = [_nudged(each, column, size) for each in samples]
        spiked = [_nudged(each, column, np.where(_single_rows(each), size, 0.0)) for each in samples]
        for law in readers[sensor.name]:
            assert isinstance(law, Equation)
            lasting, sudden = ((gaps(law, own) - before[law.name]) / size for own in (shifted, spiked))
            (middle, scatter), (first, _) = _typical(lasting), _typical(sudden[single])
            signatures.setdefault(sensor.name, {})[law.name] = Effect(middle, first, scatter)
    return signatures


def _single_rows(series: Series) -> BoolArray:
    return np.arange(len(series)) % _APART == _APART - 1


def _nudged(series: Series, column: int, sizes: FloatArray | float) -> Series:
    values = series.values.copy()
    values[:, column] += sizes
    return replace(series, values=values)


def _typical(changes: FloatArray) -> tuple[float, float]:
    """The middle and the spread. They are rounded, so that a linear law's are exact."""
    if not len(changes := changes[np.isfinite(changes)]):
        return 0.0, 0.0
    low, middle, high = (float(f"{each:.6g}") for each in np.quantile(changes, [0.16, 0.5, 0.84]))
    return middle, (high - low) / 2
