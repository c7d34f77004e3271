"""Putting the limits of refitted laws into a monitor, and leaving those of the others as they are."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np
from scipy.linalg import block_diag

from kiteprior.compiler.transform import sound_transform
from kiteprior.data.series import Dataset, FloatArray, Span, Split
from kiteprior.learning.priors import select_priors
from kiteprior.monitoring.diagnosis.signatures import learn_signatures
from kiteprior.monitoring.joint import CorrelatedLaws, Joint
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.thresholds.fitting import fit_monitor
from kiteprior.runs.run import Run


def learned_limits(run: Run, dataset: Dataset, spans: Sequence[Span], per_day: float | None) -> Monitor:
    """Of every law, as these rows have them under the run's fits."""
    spec, extents = run.spec, run.monitor.extents(run.spec)
    fresh = fit_monitor(
        spec,
        run.state,
        dataset,
        Split(tuple(spans), (), (), ()),
        [sound_transform(spec, run.state, extents, series) for series in dataset.series],
        None,
        false_alarms_per_day=run.metrics.get("false_alarms_per_day") if per_day is None else per_day,
        muted=[prior.name for prior in select_priors(spec, run.without)],
    )
    return replace(fresh, signatures=learn_signatures(spec, run.state, dataset, spans))


def with_limits(old: Monitor, new: Monitor, laws: Collection[str]) -> Monitor:
    """`new` was fitted on the new rows. Only what it knows of `laws` is taken."""

    def source(law: str) -> Monitor:
        return new if law in laws else old

    promises = [new.promised_per_day, None if set(laws) >= set(old.joint.laws) else old.promised_per_day]
    return replace(
        old,
        limits={law: source(law).limits[law] for law in old.limits},
        usual={law: source(law).usual[law] for law in old.usual},
        settling={law: source(law).settling[law] for law in old.limits if law in source(law).settling},
        deaf=tuple(law for law in old.limits if law in source(law).deaf),
        # A run of an earlier release lists no assets, and made no promise for the laws that it keeps.
        own_levels={
            **old.own_levels,
            **{law: own for law, own in new.own_levels.items() if law in laws and old.assets},
        },
        promised_per_day=old.promised_per_day and max(filter(None, promises)),
        joint=_joined(old.joint, new.joint, laws),
        signatures={
            sensor: {law: source(law).signatures[sensor][law] for law in effects}
            for sensor, effects in old.signatures.items()
        },
    )


def with_assets(monitor: Monitor, assets: Iterable[str], laws: Collection[str]) -> Monitor:
    """With `laws` refitted on them, they are new no longer.

    They stay so if another law needs their own level, or if a forecast would then alarm on them untried.
    """
    if monitor.local_forecasts or not monitor.assets or not set(monitor.own_levels) <= set(laws):
        return monitor
    return replace(monitor, assets=tuple(dict.fromkeys([*monitor.assets, *assets])))


def _joined(old: Joint, new: Joint, laws: Collection[str]) -> Joint:
    """The kept laws vary together as they did. The others follow them as they do in the new rows."""
    renewed = np.array([law in laws for law in old.laws], dtype=bool)
    if not renewed.any():
        return old
    if renewed.all():
        return new
    order, kept = [new.places[law] for law in old.laws], ~renewed
    covariance, fresh = _covariance(old), _covariance(new)[np.ix_(order, order)]
    slopes = np.linalg.solve(fresh[np.ix_(kept, kept)], fresh[np.ix_(kept, renewed)])
    unexplained = fresh[np.ix_(renewed, renewed)] - fresh[np.ix_(renewed, kept)] @ slopes
    shared = covariance[np.ix_(kept, kept)] @ slopes
    covariance[np.ix_(kept, renewed)], covariance[np.ix_(renewed, kept)] = shared, shared.T
    covariance[np.ix_(renewed, renewed)] = slopes.T @ shared + unexplained
    covariance, centres = covariance.round(4), np.where(renewed, new.centres[order], old.centres)
    groups = [
        CorrelatedLaws(
            tuple(old.laws[member] for member in members),
            tuple(centres[members].tolist()),
            tuple(map(tuple, covariance[np.ix_(members, members)].tolist())),
        )
        for members in map(sorted, nx.connected_components(nx.from_numpy_array(covariance != 0)))
    ]
    return replace(old, groups=tuple(groups))


def _covariance(joint: Joint) -> FloatArray:
    return np.asarray(block_diag(*(group.covariance for group in joint.groups)))
