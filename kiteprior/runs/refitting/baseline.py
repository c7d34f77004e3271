"""`refit`: from a run and healthy rows after an overhaul, to a new run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from kiteprior.compiler.events import normal_rows, span_masks
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.set_aside import screen, set_aside_notes, times_text
from kiteprior.compiler.transform import sound_transform
from kiteprior.data.loading import DataSource, EventLog, load_dataset
from kiteprior.data.notes import quoted
from kiteprior.data.series import Dataset, Note, Span, Split
from kiteprior.errors import DataError, FolderError
from kiteprior.learning.hardware import memory_advice
from kiteprior.learning.priors import select_priors
from kiteprior.monitoring.diagnosis.signatures import learn_signatures
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.sensitivity import sensitivities
from kiteprior.monitoring.thresholds.fitting import fit_monitor, require_valid_budget
from kiteprior.runs.folder import RUN, as_run, save_run
from kiteprior.runs.refitting.changes import Change, change_of
from kiteprior.runs.refitting.choice import choose
from kiteprior.runs.refitting.doubts import broken_elsewhere, doubts_about
from kiteprior.runs.refitting.fits import Scope, refit_laws
from kiteprior.runs.refitting.forecasts import forecast_warnings, with_doubted_verdicts
from kiteprior.runs.refitting.limits import with_limits
from kiteprior.runs.refitting.replay import Replay
from kiteprior.runs.run import Run


@dataclass(frozen=True, eq=False)
class Refit:
    run: Run  # The new one.
    summary: str
    changes: tuple[Change, ...]
    shares: dict[str, tuple[float, float]]  # By column: the share of the rows that set it, before and after.
    warnings: list[str]
    notes: tuple[Note, ...] = ()  # What was repaired or set aside in the new rows.

    def table(self) -> pd.DataFrame:
        """One row for each figure of each law, asset and mode."""
        return pd.DataFrame(
            {"law": change.law, "asset": change.asset, "mode": change.mode, **asdict(figure)}
            for change in self.changes
            for figure in change.figures
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "changes": [{**vars(each), "figures": list(map(asdict, each.figures))} for each in self.changes],
            "shares": {name: {"before": old, "after": new} for name, (old, new) in self.shares.items()},
            "warnings": self.warnings,
        }


@memory_advice()
def refit(
    run: Run | str | Path,
    data: DataSource,
    out: str | Path | None = None,
    *,
    laws: Sequence[str] = (),
    assets: Sequence[str] = (),
    events: EventLog | None = None,
    false_alarms_per_day: float | None = None,
    device: str = "auto",
    force: bool = False,
) -> Refit:
    """Take `data` as the new normal of these laws and assets, and write the new run to `out` if given.

    `run` itself is never changed. docs/maintaining.md describes each option.
    """
    laws, assets = ([names] if isinstance(names, str) else list(map(str, names)) for names in (laws, assets))
    require_valid_budget(false_alarms_per_day)
    old = as_run(run, device)
    if not old.monitor.sensors:
        raise FolderError(
            "this run is from an earlier release, whose limits cannot be mixed with new ones",
            "train it again; the new run can be refitted",
        )
    if out is not None:
        _require_apart(old, Path(out))
        RUN.require_free(Path(out), force=force)
    dataset = load_dataset(old.spec, data, events=events)
    choice = choose(old, dataset, laws, assets)
    spans = choice.spans
    screened, normal, notes = _normal_rows(old, dataset, spans)
    state, scopes = refit_laws(old.state, choice.laws, choice.assets, normal, notes)
    warnings = [note.message for note in notes if note.warning]
    if not scopes:
        raise DataError(
            f"nothing could be refitted: {'; '.join(warnings)}",
            "give more rows of normal running; `kiteprior predict` shows why a law is unchecked",
        )
    new = replace(old, state=state, path=None)
    new = replace(new, monitor=_monitor(new, screened, spans, scopes, false_alarms_per_day))

    before, after = Replay(old, dataset, normal), Replay(new, dataset, normal)
    changes = []
    for scope in scopes:
        for key, rows in scope.rows.items():
            changes.append(change_of(scope.law, key, rows, before, after))
            warnings += doubts_about(scope.law, changes[-1], rows, before, after)
    if false_alarms_per_day is not None and (kept := [each.law.name for each in scopes if not each.whole]):
        warnings.append(
            f"the budget does not apply to {quoted(kept)}: only a law refitted for all gets new limits"
        )
    warnings += broken_elsewhere(after, {scope.law.name for scope in scopes})
    warnings += _about_the_rows(old, dataset, spans, scopes)
    warnings += forecast_warnings(after)
    result = Refit(
        new,
        _summary(dataset, spans, scopes),
        tuple(changes),
        {name: (share, after.shares[name]) for name, share in before.shares.items()},
        warnings,
        (*dataset.notes, *(note for note in notes if not note.warning)),
    )
    new = _recorded(result, dataset, spans)
    if out is not None:
        save_run(new, out, replace=force)
    return replace(result, run=replace(new, path=None if out is None else Path(out)))


def _require_apart(run: Run, out: Path) -> None:
    if run.path is None:
        return
    old, new = run.path.resolve(), out.resolve()
    if old.is_relative_to(new) or new.is_relative_to(old):
        raise FolderError(f"writing {out} would change the run {run.path}", "choose another folder with -o")


def _normal_rows(run: Run, dataset: Dataset, spans: Sequence[Span]) -> tuple[Dataset, Sample, list[Note]]:
    """The data less its gross readings, and the rows of it that may teach."""
    masks = span_masks(dataset, spans)
    if not any(mask.any() for mask in masks.values()):
        raise DataError("there are no rows to refit on", "check --from and --to")
    normal, notes = normal_rows(run.spec, dataset, masks)
    if any(note.code == "no-normal-rows" for note in notes):
        raise DataError("an event holds on every one of these rows", "give rows of normal running")
    screened = screen(run.spec, dataset, masks)
    notes += set_aside_notes(dataset, screened.by_sensor(run.spec))
    # What the monitor will never read, such as readings outside `range`, must not teach either.
    sound = screened.sound(run.spec)
    sound = replace(sound, series=tuple(map(run.engine.sieve.sound, sound.series)))
    return screened.dataset, Sample(run.spec, sound, normal), notes


def _monitor(
    run: Run, dataset: Dataset, spans: tuple[Span, ...], scopes: Sequence[Scope], per_day: float | None
) -> Monitor:
    """Limits are multiples of a group's own spread, so refitting only some groups needs no new ones."""
    if not (whole := [scope.law.name for scope in scopes if scope.whole]):
        return run.monitor
    spec, extents = run.spec, run.monitor.extents(run.spec)
    fresh = fit_monitor(
        spec,
        run.state,
        dataset,
        Split(spans, (), (), ()),
        [sound_transform(spec, run.state, extents, series) for series in dataset.series],
        None,
        false_alarms_per_day=run.metrics.get("false_alarms_per_day") if per_day is None else per_day,
        muted=[prior.name for prior in select_priors(spec, run.without)],
    )
    fresh = replace(fresh, signatures=learn_signatures(spec, run.state, dataset, spans))
    return with_limits(run.monitor, fresh, whole)


def _about_the_rows(run: Run, dataset: Dataset, spans: Sequence[Span], scopes: Sequence[Scope]) -> list[str]:
    used, warnings = Dataset(tuple(dataset.series[span.series] for span in spans)), []
    if run.provenance.overlaps(used):
        warnings.append(
            "these rows cover times that the run learned from; if some are from before the overhaul, "
            "leave them out with --from"
        )
    split = run.provenance.split
    trained = len({span.series for span in (*split.fit, *split.train)})
    shared = [scope.law.name for scope in scopes if any(asset is None for asset, _ in scope.rows)]
    if shared and run.spec.series_column and len(spans) < trained:
        warnings.append(
            f"{quoted(shared)} changed for every asset, but the new rows hold {len(spans)} series "
            f"and training had {trained}; to change only those, name them with --asset"
        )
    return warnings


def _summary(dataset: Dataset, spans: Sequence[Span], scopes: Sequence[Scope]) -> str:
    assets = dict.fromkeys(asset for scope in scopes for asset, _ in scope.rows if asset is not None)
    whose = f" for {quoted(assets)}" if assets else ""
    return f"Refitted {quoted(scope.law.name for scope in scopes)}{whose}, on {times_text(dataset, spans)}."


def _recorded(result: Refit, dataset: Dataset, spans: Sequence[Span]) -> Run:
    """The new run, with what was done to it."""
    run = with_doubted_verdicts(result.run)
    monitor = replace(run.monitor, description=(*run.monitor.description, result.summary))
    metrics = run.metrics | {
        "smallest_faults": [asdict(each) for each in sensitivities(run.spec, run.state, monitor)],
        "refits": [*run.metrics.get("refits", ()), result.to_json()],
    }
    return replace(
        run, monitor=monitor, metrics=metrics, provenance=run.provenance.having_learned(dataset, spans)
    )
