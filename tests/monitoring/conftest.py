"""A pump on its curve, a pipe, and a set-point, for tests that train a monitor of laws."""

import numpy as np
import pandas as pd
import pytest

from kiteprior import parse_spec, train

SPEC = """plant rig
time time
step 15 min
context 3 h
horizon 1 h
label fault
event trouble = fault == 1
var flow : flow [L/s]
var outlet : flow [L/s]
var head : head [m] range 0 .. 80
var target : pressure [bar]
var spare : flow [L/s]
law curve: head = fit(flow^2) when flow > 5 L/s "the pump stays on its curve"
conserve pipe {
  inflow flow
  outflow outlet
}
"""


class Rig:
    spec = parse_spec(SPEC, "rig.prior")

    @staticmethod
    def table(rows=3000, seed=0, flow=None):
        """Each law has white noise of 0.1. The set-point moves every two days; the spare mostly idles."""
        rng, row = np.random.default_rng(seed), np.arange(rows)
        flow = 30 + 8 * np.sin(row / 15) + rng.normal(0, 0.5, rows) if flow is None else flow
        return pd.DataFrame(
            {
                "time": pd.date_range("2025-03-03", periods=rows, freq="15min"),
                "flow": flow,
                "outlet": flow + rng.normal(0, 0.1, rows),
                "head": 60 - 0.02 * flow**2 + rng.normal(0, 0.1, rows),
                "target": rng.integers(30, 40, rows // 192 + 1)[row // 192] / 10,
                "spare": np.where(row % 500 < 20, rng.normal(12, 0.3, rows), 0),
            }
        )

    def train(self, table, **options):
        config = {"pretrain": {"steps": 1}, "finetune": {"steps": 2}}
        return train(self.spec, table, config=config, baselines=False, **options)


@pytest.fixture(scope="session")
def rig():
    return Rig()


@pytest.fixture(scope="session")
def run(rig):
    return rig.train(rig.table())
