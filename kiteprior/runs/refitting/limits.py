"""Putting the limits of refitted laws into a monitor, and leaving those of the others as they are."""

from collections.abc import Collection
from dataclasses import replace

import networkx as nx
import numpy as np
from scipy.linalg import block_diag

from kiteprior.data.series import FloatArray
from kiteprior.monitoring.joint import CorrelatedLaws, Joint
from kiteprior.monitoring.monitor import Monitor


def with_limits(old: Monitor, new: Monitor, laws: Collection[str]) -> Monitor:
    """`new` was fitted on the new rows. Only what it knows of `laws` is taken."""
    return replace(
        old,
        limits={**old.limits, **{name: new.limits[name] for name in laws}},
        usual={**old.usual, **{name: new.usual[name] for name in laws}},
        joint=_joined(old.joint, new.joint, laws),
        signatures={
            sensor: {law: new.signatures[sensor][law] if law in laws else own for law, own in effects.items()}
            for sensor, effects in old.signatures.items()
        },
    )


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
