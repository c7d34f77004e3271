"""The smallest fault of each kind that shows in each sensor."""

import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from kiteprior.runs.coverage.faults import OF_A_SIGNAL, OF_A_STATUS, FaultKind
from kiteprior.runs.coverage.results import Injection
from kiteprior.runs.coverage.trials import Excerpt, shown


def inject_into(excerpts: Sequence[Excerpt], column: int) -> list[Injection]:
    is_status = excerpts[0].run.spec.variables[column].kind == "status"
    return [_smallest(excerpts, column, kind) for kind in (OF_A_STATUS if is_status else OF_A_SIGNAL)]


def _smallest(excerpts: Sequence[Excerpt], column: int, kind: FaultKind) -> Injection:
    sensor = excerpts[0].run.spec.variables[column]
    if not (trials := sum(len(excerpt.usable(column)) for excerpt in excerpts)):
        return Injection(sensor.name, kind.name, 0, 0.0)
    spread = excerpts[0].run.state.scalers[sensor.name].spread
    sizes = [float(f"{size:.2g}") for size in kind.sizes * (spread if kind.in_spreads else 1)]

    def shows_in_half(size: float) -> bool:
        flags = [shown(excerpt.spoiled(column, kind, size), column) for excerpt in excerpts]
        hits = sum(
            own[rows].any()
            for excerpt, own in zip(excerpts, flags, strict=True)
            for rows in excerpt.usable(column)
        )
        return bool(2 * hits >= trials)

    size = sizes[bisect_left(sizes[:-1], True, key=shows_in_half)]
    found = [
        each
        for excerpt in excerpts
        for each in excerpt.outcomes(excerpt.spoiled(column, kind, size), column)
        if each
    ]
    if 2 * len(found) < trials:
        return Injection(sensor.name, kind.name, trials, len(found) / trials)
    others = Counter(each.suspects[0] for each in found if each.suspects[0] != sensor.name)
    return Injection(
        sensor.name,
        kind.name,
        trials,
        len(found) / trials,
        size if kind.in_spreads else 100 * size,
        sensor.unit.text if kind.in_spreads else "%",
        size / spread if kind.in_spreads else None,
        statistics.median(each.delay for each in found),
        1 - others.total() / len(found),
        others.most_common(1)[0][0] if others else "",
    )
