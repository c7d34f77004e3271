"""Forecasts and alarms from raw rows with an exported model. Nothing here imports torch."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import Float32Array, SeriesTensors
from kiteprior.data.loading import DataSource, load_dataset
from kiteprior.errors import FolderError, MissingExtraError
from kiteprior.language.analysis import spec_from_stored
from kiteprior.learning.priors import Arm
from kiteprior.learning.routing import Routing
from kiteprior.monitoring.monitor import Monitor
from kiteprior.runs.table import ForecastTable

FORMAT_VERSION = 2
METADATA_KEY = "kiteprior"
_BATCH_CELLS = 2**20


class ExportedModel:
    def __init__(self, path: str | Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise MissingExtraError("serving an exported model", "onnx") from None
        content = Path(path).read_bytes()
        try:
            self._runtime = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
            document = json.loads(self._runtime.get_modelmeta().custom_metadata_map[METADATA_KEY])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise FolderError(f"{path} is damaged, or was not written by `kiteprior export`") from error
        if document["format_version"] > FORMAT_VERSION:
            raise FolderError(f"{path} was exported by a newer kiteprior", "upgrade kiteprior")
        self.spec = spec_from_stored(document["spec"])
        self._routing = Routing(self.spec, Arm(absent=tuple(document["without"])), clock=document["clock"])
        state, monitor = FittedState.from_json(document["state"]), Monitor.from_json(document["monitor"])
        self.verdicts: dict[str, str] = document.get("verdicts", {})
        self.notes = monitor.notes
        forecasts = bool(self._runtime.get_inputs())
        self._table = ForecastTable(self.spec, state, monitor, self._surface if forecasts else None)

    def predict(self, data: DataSource, *, details: bool = False) -> pd.DataFrame:
        """The table that `kiteprior.predict` gives."""
        return pd.concat(
            self._table.blocks(load_dataset(self.spec, data), details=details), ignore_index=True
        )

    def _surface(self, tensors: SeriesTensors, rows: slice) -> Float32Array:
        start, stop, _ = rows.indices(len(tensors.values))
        size = max(1, _BATCH_CELLS // (self.spec.context * len(self._routing.past)))
        return np.concatenate(
            [self._batch(tensors, first, min(first + size, stop)) for first in range(start, stop, size)]
        )

    def _batch(self, tensors: SeriesTensors, start: int, stop: int) -> Float32Array:
        context, horizon = self.spec.context, self.spec.horizon
        inputs = {"past": _windows(self._routing.past_rows(tensors, start - context + 1, stop), context)}
        if self._routing.future:
            inputs["future"] = _windows(
                self._routing.future_rows(tensors, start + 1, stop + horizon), horizon
            )
        return self._runtime.run(None, inputs)[0]


def _windows(rows: Float32Array, length: int) -> Float32Array:
    return np.ascontiguousarray(sliding_window_view(rows, length, axis=0).transpose(0, 2, 1))
