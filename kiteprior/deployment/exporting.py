"""Writing a run as ONNX."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from kiteprior.deployment.serving import FORMAT_VERSION, METADATA_KEY
from kiteprior.errors import KitepriorError, MissingExtraError
from kiteprior.language.analysis import stored_form
from kiteprior.runs.folder import as_run
from kiteprior.runs.run import Run
from kiteprior.storage import atomic_file
from kiteprior.training.devices import CPU
from kiteprior.training.forecaster import Forecaster


class _WithChannels(nn.Module):
    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.network, self.channels = forecaster.network, forecaster.channels

    def forward(self, past: Tensor, future: Tensor | None = None) -> Tensor:
        if future is None:
            future = past.new_zeros(past.shape[0], self.network.shape.horizon, 0)
        return self.network(past, future, self.channels)


def export(run: Run | str | Path, out: str | Path) -> None:
    """Write one file that holds the network and, as metadata, the spec, the fitted state and the alarms."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise MissingExtraError("export", "onnx")
    run = as_run(run, "cpu")
    if run.forecaster is None:
        raise KitepriorError(
            "this run only monitors laws, so it has no network to export", "use `predict` or `watch`"
        )
    import onnx
    from onnxscript import optimizer

    program = _trace(run.forecaster.to(CPU))
    # Not the whole optimiser, which drops the floor of 1e-8 under a variance as if it were zero.
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    document = {
        "format_version": FORMAT_VERSION,
        "spec": stored_form(run.spec),
        "without": run.without,
        "clock": run.config.model.clock,
        "state": run.state.to_json(),
        "monitor": run.monitor.to_json(),
        "verdicts": run.metrics.get("verdicts", {}),
    }
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the exporting machine.
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(document))
    onnx.checker.check_model(model)
    with atomic_file(Path(out)) as draft:
        draft.write_bytes(model.SerializeToString())


def _trace(forecaster: Forecaster) -> torch.onnx.ONNXProgram:
    shape, routing, batch = forecaster.network.shape, forecaster.routing, torch.export.Dim.DYNAMIC
    inputs = {"past": torch.zeros(3, shape.context, len(routing.past))}
    if routing.future:
        inputs["future"] = torch.zeros(3, shape.horizon, len(routing.future))
    # The exporter's remarks on its own internals are nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _WithChannels(forecaster).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["probabilities"],
            dynamic_shapes=tuple({0: batch} for _ in inputs),
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program
