"""The rows of the report's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiteprior.compiler.stretches import runs
from kiteprior.compiler.wording import duration_text
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Spec, Variable
from kiteprior.runs.spans import JudgedSpan

_BASELINE_TITLES = {
    "base_rate": "Base rate",
    "priors_alone": "Boosted trees on the priors alone",
    "trees": "Boosted trees on the sensors",
    "trees_with_priors": "Boosted trees on sensors and priors",
}


@dataclass(frozen=True)
class SensorRow:
    name: str
    unit: str
    missing_share: float
    out_of_range: int
    lowest: float | None
    median: float | None
    highest: float | None
    longest_flat: str


def sensor_rows(spec: Spec, spans: Sequence[JudgedSpan]) -> list[SensorRow]:
    return [
        _sensor_row(spec, variable, [judged.series.values[judged.span.rows, column] for judged in spans])
        for column, variable in enumerate(spec.variables)
    ]


def _sensor_row(spec: Spec, variable: Variable, columns: list[FloatArray]) -> SensorRow:
    values = np.concatenate(columns)
    present = values[~np.isnan(values)]
    lowest, median, highest = np.quantile(present, [0, 0.5, 1]).tolist() if len(present) else [None] * 3
    repeats = max(int(np.diff(runs(column[1:] == column[:-1])).max(initial=0)) for column in columns)
    return SensorRow(
        name=variable.name,
        unit=variable.unit.text,
        missing_share=1 - len(present) / len(values),
        out_of_range=int(((present < variable.range[0]) | (present > variable.range[1])).sum()),
        lowest=lowest,
        median=median,
        highest=highest,
        longest_flat=duration_text(spec, repeats) if repeats else "",
    )


def scores_beside_baselines(metrics: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Event → forecaster → its scores on the test part."""
    return {
        event: {"This run": own}
        | {
            _BASELINE_TITLES.get(name, name): scores["by_event"][event]
            for name, scores in metrics["baselines"].items()
        }
        for event, own in metrics["test"]["by_event"].items()
    }


def headline(spec: Spec, scores: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The few figures at the top of the page, each with its caption. Undefined ones are left out."""
    alarms = scores["alarms"]
    figures = [(f"{alarms['alarms']:,}", "alarms")]
    if alarms["events"]:
        figures.append((f"{alarms['events_caught']} of {alarms['events']}", "events caught"))
    if 2 * alarms["events_warned"] > alarms["events_caught"]:
        caption = f"mean warning, for {alarms['events_warned']} of them"
        figures.append((duration_text(spec, alarms["mean_lead_steps"]), caption))
    elif alarms["mean_delay_steps"] is not None:
        figures.append((duration_text(spec, alarms["mean_delay_steps"]), "mean delay"))
    for value, style, caption in [
        (None if spec.counted else alarms.get("false_alarms_per_30_days"), ".2g", "false alarms in 30 days"),
        (alarms.get("healthy_rows_in_alarm"), ".1%", "of healthy time in alarm"),
        (alarms.get("false_alarms_per_1000_cycles"), ".2g", "false alarms in 1,000 cycles"),
        (alarms["s"], ".3f", "alarm score S"),
        (scores["h_auroc"], ".3f", "forecast h-AUROC"),
    ]:
        if value is not None:
            figures.append((format(value, style), caption))
    return figures
