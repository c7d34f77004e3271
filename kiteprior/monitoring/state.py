"""What is kept of one series, in constant memory. Its arrays are replaced, and never changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.tensors import Float32Array
from kiteprior.compiler.transform import lookback
from kiteprior.data.blocks import blank_rows, with_rows
from kiteprior.data.fleets import as_peer, reads_peers
from kiteprior.data.series import Series
from kiteprior.language.expressions import Operation
from kiteprior.language.functions import carried_calls
from kiteprior.language.spec import Spec
from kiteprior.monitoring.engine import Lookout
from kiteprior.runs.run import Run
from kiteprior.streaming.carrier import Carrier

_PEER_ROWS = 256  # A series that comes back within so many steps still finds its peers of the gap.


@dataclass(frozen=True)
class Needs:
    """What a run asks of every track."""

    run: Run
    lookout: Lookout
    lookback: int
    kept: int
    calls: tuple[Operation, ...]
    peers: bool

    @classmethod
    def of(cls, run: Run) -> "Needs":
        spec, reach, lookout = run.spec, lookback(run.spec), Lookout(run.spec, run.monitor)
        kept = reach + max(lookout.depth, cls.history_of(spec))
        return cls(run, lookout, reach, kept, carried_calls(spec), reads_peers(spec))

    @staticmethod
    def history_of(spec: Spec) -> int:
        """Rows for a peer that is late, and for a run that takes over with a longer context."""
        return max(_PEER_ROWS, 2 * spec.context)


class Track:
    def __init__(self, needs: Needs, saved: Mapping[str, NDArray] | None = None) -> None:
        self._needs, saved, spec = needs, saved or {}, needs.run.spec
        self._values = saved.get("values", np.empty((0, len(spec.variables))))
        self._observed = saved.get("observed", np.empty(0, dtype=bool))
        self._risk = saved.get("risk", np.empty((0, len(spec.events)), dtype=np.float32))
        self.window: Float32Array | None = saved.get("window")  # The last rows, as the network saw them.
        self.memory = needs.lookout.memory(saved)
        self._own = Carrier(spec, needs.calls, "own", saved)
        # Its peers set other readings aside than its own laws do, so they may see other values.
        self._shown = Carrier(spec, needs.calls if needs.peers else (), "shown", saved)
        self.end = float(saved.get("end", -np.inf))  # The time of the row that comes next.

    def arrays(self) -> dict[str, NDArray]:
        """All there is to save."""
        window = {} if self.window is None else {"window": self.window}
        recent = {"values": self._values, "observed": self._observed, "risk": self._risk}
        end = {"end": np.array(self.end)}
        return recent | window | end | self.memory.arrays() | self._own.arrays() | self._shown.arrays()

    def as_member(self, rows: Series | None) -> Series:
        """Its recent rows and then `rows`, for its peers to read."""
        recent = self._recent(rows or blank_rows(self._needs.run.spec, "", self.end))
        # On the oldest rows, windows reach back to what has been forgotten.
        forgotten = self._needs.lookback if len(self._values) >= self._needs.lookback + _PEER_ROWS else 0
        observed = recent.observed & (np.arange(len(recent)) >= forgotten)
        return self._shown.onto(replace(recent, observed=observed))

    def extend(self, rows: Series) -> tuple[Series, Float32Array]:
        """Takes the next `rows`. Returns them after the earlier ones they need, and the risk of those."""
        needs, run, old = self._needs, self._needs.run, len(self._values)
        values = np.concatenate([self._values, rows.values])
        observed = np.concatenate([self._observed, rows.observed])
        # An alarm's `detail` tells of the last row on which its law was broken.
        recalled = min(
            old, needs.lookback + 1 + (run.monitor.hold if self.memory.trail else needs.lookout.depth)
        )
        needed, kept = slice(old - recalled, None), slice(-needs.kept, None)
        stretch = with_rows(rows, rows.start - recalled * rows.step, values[needed], observed[needed])
        if needs.calls:
            recent = self._recent(rows)
            self._own.extend(run.monitor.sieve(run.spec).sound(recent))
            if needs.peers:
                self._shown.extend(as_peer(run.spec, recent))
            stretch = self._own.onto(stretch, needed)
            self._own.keep(kept)
            self._shown.keep(kept)
        self._values, self._observed = values[kept], observed[kept]
        self.end = rows.start + len(rows) * rows.step
        return stretch, self._risk[needed]

    def add_risk(self, risk: Float32Array) -> None:
        """Of the rows that it has just been extended by."""
        self._risk = np.concatenate([self._risk, risk])[-len(self._values) :]

    def _recent(self, rows: Series) -> Series:
        values = np.concatenate([self._values, rows.values])
        observed = np.concatenate([self._observed, rows.observed])
        return with_rows(rows, rows.start - len(self._values) * rows.step, values, observed)
