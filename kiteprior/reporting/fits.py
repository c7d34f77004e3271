"""Each fitted curve drawn over the data, and each fleet ranked against its pooled fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.compiler.fit_summaries import AssetGap, CurveSummary, FitSummaries, Pairs
from kiteprior.compiler.sample import Sample
from kiteprior.data.series import Dataset
from kiteprior.language.spec import Equation
from kiteprior.runs.run import Run
from kiteprior.runs.spans import JudgedSpan

_SIZE = np.array([300, 200])


@dataclass(frozen=True)
class CurvePlot:
    summary: CurveSummary
    points: str  # SVG paths, as are the `lines`.
    lines: dict[str, str]


def curves_and_fleets(
    run: Run, spans: Sequence[JudgedSpan]
) -> tuple[list[CurvePlot], dict[str, tuple[AssetGap, ...]]]:
    """From the rows that are not known to lie in an event."""
    laws = [
        law
        for law in run.spec.constraints
        if isinstance(law, Equation) and run.state.equations[law.name].groups
    ]
    if not laws:
        return [], {}
    masks = {index: np.zeros(len(judged.series), dtype=bool) for index, judged in enumerate(spans)}
    for index, judged in enumerate(spans):
        masks[index][judged.span.rows] = ~judged.truth.during
    sample = Sample(run.spec, Dataset(tuple(judged.result.observation.sound for judged in spans)), masks)
    plots: list[CurvePlot] = []
    fleets = {}
    for law in laws:
        summaries = FitSummaries(law, run.state.equations[law.name], sample)
        plots += map(_plot, summaries.curves())
        if fleet := summaries.fleet():
            fleets[law.name] = fleet
    return plots, fleets


def _plot(summary: CurveSummary) -> CurvePlot:
    low, high = summary.bounds()

    def placed(pairs: Pairs) -> list[str]:
        return [f"{x:.1f},{_SIZE[1] - y:.1f}" for x, y in (np.array(pairs) - low) / (high - low) * _SIZE]

    return CurvePlot(
        summary,
        "".join(f"M{point}h0" for point in placed(summary.points)),
        {name: "M" + " ".join(placed(line)) for name, line in summary.lines.items()},
    )
