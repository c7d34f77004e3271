"""Detection with no labels and no written physics, on four public data sets, each by its usual protocol."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.cranfield import before_first_fault
from benchmarks.monitors import alarms, unlabelled, without
from benchmarks.multivariate import cva, detector, pca, whitened
from benchmarks.suggesting import bare_spec, suggested_spec
from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import entry
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Series, Span, Split
from kiteprior.language import parse_spec
from kiteprior.language.spec import Rule, Spec
from kiteprior.monitoring.scores import score_alarms
from kiteprior.runs.training import train

Monitors = dict[str, Callable[[Series], BoolArray]]
Scores = dict[str, dict[str, Any]]  # By monitor.

_FITTED_SHARE = 0.75
_BATADAL_ROWS, _BATADAL_DECIMALS = 7500, 2
_TEP_UNSEEN = (3, 9, 15)  # These faults leave no trace, and are left out of detection by custom.
_SKAB_ROWS = 400


def monitors(bare: Spec, normal: Sequence[Series], cuts: Sequence[int]) -> Monitors:
    """Each is fitted on the rows before each series' cut. The rest only set limits."""
    fit = tuple(Span(index, 0, cut) for index, cut in enumerate(cuts) if cut)
    rest = tuple(
        Span(index, cut, len(normal[index])) for index, cut in enumerate(cuts) if cut < len(normal[index])
    )
    spec = suggested_spec(bare, [unlabelled(normal[span.series], span.stop) for span in fit])
    run = train(spec, Dataset(tuple(normal), split=Split(fit, fit, rest, ())))

    def residuals(series: Series) -> FloatArray:
        """A rule that does not apply is not broken."""
        table = run.engine.observe(series).tensors.scaled_residuals
        return np.where([isinstance(each, Rule) for each in spec.constraints], np.nan_to_num(table), table)

    def fitted(method: Callable, table_of: Callable[[Series], FloatArray]) -> Callable[[Series], BoolArray]:
        tables = [table_of(series) for series in normal]
        statistics = method([tables[span.series][span.rows] for span in fit])
        flags = detector(statistics, [(tables[span.series], span.rows) for span in rest])
        return lambda series: flags(table_of(unlabelled(series)))

    return {
        "alarm": lambda series: alarms(run, series),
        "whitened": fitted(whitened, residuals),
        "pca": fitted(pca, lambda series: series.values),
        "cva": fitted(cva, lambda series: series.values),
    }


def _quartered(bare: Spec, normal: Sequence[Series]) -> Monitors:
    return monitors(bare, normal, [int(_FITTED_SHARE * len(series)) for series in normal])


def _named(bare: Spec, data: str) -> dict[str, Series]:
    return {series.name: series for series in load_dataset(bare, data).series}


def batadal(rounded: bool = True, scored: str = "BATADAL_test_dataset") -> Scores:
    bare = bare_spec("batadal")
    files = _named(bare, "batadal")
    normal = unlabelled(files["BATADAL_dataset03"], _BATADAL_ROWS)
    normal = replace(normal, values=normal.values.round(_BATADAL_DECIMALS)) if rounded else normal
    attacked = files[scored].labels[:, 0]
    return {
        name: score_alarms(bare, [(attacked, flags(files[scored]))])
        for name, flags in _quartered(bare, [normal]).items()
    }


def tep(ending: str = "_te") -> Scores:
    bare = bare_spec("tep")
    runs = _named(bare, "tep")
    normal = [unlabelled(runs["d00_te"]), unlabelled(runs["d00"])]
    scores = {}
    for name, flags in monitors(bare, normal, [len(normal[0]), 0]).items():
        shares = {fault: _shares(flags, runs[f"d{fault:02}{ending}"]) for fault in range(1, 22)}
        seen = [each["detected"] for fault, each in shares.items() if fault not in _TEP_UNSEEN]
        scores[name] = {"detected": seen, "false": [each["false"] for each in shares.values()]}
    return scores


def cranfield_bare() -> Spec:
    """Every column but PT417, which the shipped spec narrows to those that its physics needs."""
    columns = ", ".join(name for name in entry("cranfield").runs["columns"] if name != "PT417")
    settings = "plant flow_rig\nstep 10 s\ncontext 10 min\nhorizon 90 s\n"
    return parse_spec(f"{settings}label fault\nevent faulty = fault == 1\nvar {columns} : signal\n")


def cranfield() -> Scores:
    bare = cranfield_bare()
    runs, scores = load_dataset(bare, "cranfield").series, Scores()
    for series in runs:
        for name, flags in _quartered(bare, list(map(before_first_fault, without(runs, series)))).items():
            for key, share in _shares(flags, series).items():
                scores.setdefault(name, {}).setdefault(key, []).append(share)
    return scores


def _shares(flags: Callable[[Series], BoolArray], series: Series) -> dict[str, float]:
    """Of its fault rows, and of the rows before its first fault."""
    alarmed, faulty = flags(series), series.labels[:, 0] == 1
    return {
        "detected": float(alarmed[faulty].mean()),
        "false": float(alarmed[: max(faulty.argmax(), 1)].mean()),
    }


def skab() -> Scores:
    """The rows of all 34 files are counted together, as the leaderboard counts them."""
    bare, counts = bare_spec("skab"), dict[str, np.ndarray]()
    # A row that `hold` fills in is no row of the file, and is neither fitted on as one nor scored.
    unheld = _named(replace(bare, hold=0), "skab")
    for name, series in _named(bare, "skab").items():
        if "anomaly-free" in name:
            continue
        rows = np.flatnonzero(unheld[name].observed)[_SKAB_ROWS:]
        faulty = series.labels[rows, 0] == 1
        for monitor, flags in _quartered(bare, [unlabelled(series, int(rows[0]))]).items():
            outcomes = np.bincount(2 * faulty + flags(series)[rows], minlength=4)
            counts[monitor] = counts.get(monitor, 0) + outcomes
    return {
        monitor: {
            "f1": float(caught / (caught + (missed + false) / 2)),
            "false": float(false / (false + quiet)),
            "rows": int(quiet + false + missed + caught),
        }
        for monitor, (quiet, false, missed, caught) in counts.items()
    }
