"""Do the two ends of a causal edge move together? That cannot prove a cause, but its lack casts doubt."""

import math

import numpy as np

from kiteprior.checking.results import Support
from kiteprior.checking.survey import Survey, edge_name
from kiteprior.compiler.regression import deviation
from kiteprior.compiler.windows import lag
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Edge

_ROWS_TO_JUDGE = 100
_CHANGES_TO_JUDGE = 30
_STANDARD_ERRORS = 3.5  # About one false "agrees" in 250, over the nine comparisons made.


def check_edge(survey: Survey, edge: Edge) -> Support:
    names = [variable.name for variable in survey.spec.variables]
    source, target = (survey.everything.column(names.index(name)) for name in (edge.source, edge.target))
    for name, values in ((edge.source, source), (edge.target, target)):
        if not deviation(values[~np.isnan(values)]):
            reason = "has no readings" if np.isnan(values).all() else "never moves"
            return Support(edge_name(edge), "cause", "untested", f"{name} {reason}")

    def earlier(values: FloatArray, steps: int) -> FloatArray:
        return np.where(survey.follows(steps), lag(values, steps), np.nan)

    # A cause may set its effect's level, as a valve does a flow, or its rate, as a flow does a level.
    source_change, target_change = source - earlier(source, 1), target - earlier(target, 1)
    pairs = ((source, target), (source, target_change), (source_change, target_change))
    lags = range(max(edge.lag - 1, 0), max(edge.lag - 1, 0) + 3)
    results = [_association(earlier(cause, steps), effect) for cause, effect in pairs for steps in lags]
    significant = [correlation for correlation, errors in results if errors >= _STANDARD_ERRORS]
    if significant:
        correlation = max(significant, key=abs)
        return Support(edge_name(edge), "cause", "agrees", f"correlation {correlation:+.2f}", correlation)
    if (~np.isnan(source) & ~np.isnan(target)).sum() < _ROWS_TO_JUDGE:
        return Support(edge_name(edge), "cause", "untested", f"it takes {_ROWS_TO_JUDGE} rows to judge")
    if (np.abs(source_change) > 0).sum() < _CHANGES_TO_JUDGE:
        return Support(edge_name(edge), "cause", "untested", f"{edge.source} moves too seldom")
    evidence = f"{edge.target} follows {edge.source} no more than by chance"
    message = f"edge {edge_name(edge)} is not supported: {evidence}"
    hint = "check the names and `after`; a weak or a rare effect may not show"
    survey.report("unsupported-edge", "warning", edge, message, hint)
    return Support(edge_name(edge), "cause", "doubtful", evidence)


def _association(cause: FloatArray, effect: FloatArray) -> tuple[float, float]:
    """The correlation, and how many standard errors it lies from zero."""
    both = ~np.isnan(cause) & ~np.isnan(effect)
    cause, effect = cause[both], effect[both]
    if len(cause) < 4 or not (deviation(cause) and deviation(effect)):
        return 0.0, 0.0
    cause, effect = ((values - values.mean()) / deviation(values) for values in (cause, effect))
    correlation = float(np.mean(cause * effect))
    # Two slow signals hold far fewer independent rows than they seem to (Bartlett).
    memory = max(float(np.mean(cause[1:] * cause[:-1]) * np.mean(effect[1:] * effect[:-1])), 0.0)
    independent = len(cause) * (1 - memory) / (1 + memory)
    return correlation, math.atanh(min(abs(correlation), 1 - 1e-12)) * math.sqrt(max(independent - 3, 0))
