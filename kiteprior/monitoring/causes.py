"""The words of the `cause` column."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kiteprior.data.series import BoolArray
from kiteprior.language.expressions import readings
from kiteprior.language.spec import Event, Spec
from kiteprior.monitoring.priors import Watched, citation, urgency

MOST_NAMED = 3
SEPARATOR = "; "


def describe_causes(spec: Spec, priors: Sequence[Watched], weights: NDArray, likely: BoolArray) -> NDArray:
    """One text a row: the priors with most weight against them first, then the events that are likely.

    Each starts with a declared name, so none can be taken for a spreadsheet formula.
    """
    order = np.argsort(-weights, axis=1, kind="stable")[:, :MOST_NAMED]
    named = np.where(np.take_along_axis(weights, order, axis=1) > 0, order, -1)
    keys = np.column_stack([(weights > 0).sum(axis=1), named, likely])
    distinct, inverse = np.unique(keys, axis=0, return_inverse=True)
    forecasts = [_forecast_cause(spec, event) for event in spec.events]
    texts = []
    for broken, *fields in distinct.tolist():
        parts = [priors[index].cause for index in fields[: named.shape[1]] if index >= 0]
        if broken > MOST_NAMED:
            parts.append(f"{broken - MOST_NAMED} more broken")
        parts += [text for text, on in zip(forecasts, fields[named.shape[1] :], strict=True) if on]
        texts.append(SEPARATOR.join(parts if broken else [*parts, "no law is broken"]))
    return np.array(texts, dtype=object)[inverse.ravel()]


def leading_cause(cause: str) -> str:
    return cause.partition(f"){SEPARATOR}")[0].removesuffix(")") + ")" if cause else ""


def _forecast_cause(spec: Spec, event: Event) -> str:
    labels = {label.name for label in spec.labels}
    place = citation(event, [name for name in readings(event.condition) if name not in labels])
    return f"{event.name} likely within {duration_text(spec, spec.horizon)}{urgency(event)} {place}"


def duration_text(spec: Spec, steps: float) -> str:
    length = steps * spec.step
    if spec.counted:
        return f"{round(length, 1):g} cycle{'' if length == 1 else 's'}"
    for unit, seconds, fewest in (("d", 86400, 7), ("h", 3600, 1), ("min", 60, 1)):
        # 100 min is not rounded to 1.7 h.
        apt = length % seconds == 0 or length >= 5 * seconds or spec.step >= seconds
        if apt and length >= fewest * seconds:
            return f"{round(length / seconds, 1):g} {unit}"
    return f"{length:.3g} s"
