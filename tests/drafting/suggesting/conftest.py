import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from kiteprior import check, lint_text, parse_spec, suggest
from kiteprior.compiler.transform import variables_of

HEAD = "plant p\ntime time\nstep 10 min\ncontext 8 h\nhorizon 1 h\n"
ROWS = 2000


class Bench:
    """Makes seeded signals, and holds every suggestion to `lint` and `check`."""

    head = HEAD

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def noise(self, size=1.0, rows=ROWS):
        return self.rng.normal(0, size, rows)

    def signal(self, centre=0.0, spread=1.0, memory=0.9, rows=ROWS):
        return centre + spread * lfilter([np.sqrt(1 - memory**2)], [1, -memory], self.noise(rows=rows))

    def status(self):
        return (self.signal(memory=0.97) > 0).astype(float)

    @staticmethod
    def table(**columns):
        rows = len(next(iter(columns.values())))
        return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq="10min"), **columns})

    def suggest(self, statements, table=None, **columns):
        self.data = self.table(**columns) if table is None else table
        self.found = suggest(parse_spec(HEAD + statements), self.data)
        assert self.found.text.startswith(HEAD + statements)
        assert [each.message for each in lint_text(self.found.text) if not each.is_advice] == []
        assert [
            each.message for each in check(self.found.spec, self.data).findings if each.severity == "error"
        ] == []
        return [re.sub(r"\s+", " ", each.statement) for each in self.found.proposals]

    def read_together(self):
        """The sensors of each law that reads several."""
        sets = (set(variables_of(each)) for each in self.found.spec.constraints)
        return [each for each in sets if len(each) > 1]


@pytest.fixture
def bench():
    return Bench()
