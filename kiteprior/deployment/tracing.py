"""A forecaster's network as an ONNX graph."""

import logging
import warnings

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from kiteprior.learning.training.forecaster import Forecaster


class _WithChannels(nn.Module):
    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.network, self.channels = forecaster.network, forecaster.channels

    def forward(self, past: Tensor, future: Tensor | None = None) -> Tensor:
        if future is None:
            future = past.new_zeros(past.shape[0], self.network.shape.horizon, 0)
        return self.network(past, future, self.channels)


def network_model(forecaster: Forecaster) -> onnx.ModelProto:
    """The forecaster must be on the CPU."""
    program = _trace(forecaster)
    # Not the whole optimiser, which drops the floor of 1e-8 under a variance as if it were zero.
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the exporting machine.
    return model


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
