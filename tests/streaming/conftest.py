import numpy as np
import pandas as pd
import pytest

from kiteprior.language import parse_spec
from kiteprior.runs.training import train
from kiteprior.streaming.watcher import Watcher

SPEC = """plant line
time stamp zone "Europe/Berlin"
step 15 min
context 4 h
horizon 1 h
var inlet : flow [m3/h] averaged
var meter : volume [m3] counter
conserve pipe {
  inflow inlet
  outflow meter
}
"""


class Plant:
    """A pipe that leaks from row 20 to row 25, and a monitor of its balance."""

    header = "stamp,inlet,meter"

    def __init__(self, text=SPEC, **columns):
        self.run = train(parse_spec(text), self.frame(300, leak=0).assign(**columns))

    def frame(self, count, start="2025-09-22", leak=3):
        inlet = np.random.default_rng(0).uniform(20, 40, count).round(2)
        passed = inlet / 4 + np.random.default_rng(1).normal(0, 0.02, count)
        passed[20:26] -= leak
        stamps = pd.date_range(start, periods=count, freq="15min", tz="Europe/Berlin").tz_localize(None)
        return pd.DataFrame({"stamp": stamps, "inlet": inlet, "meter": (5000 + passed.cumsum()).round(2)})

    def rows(self, count, start="2025-09-22", wrong=(), by="0 h"):
        """Lines of text, with those at `wrong` misdated `by` this much."""
        frame = self.frame(count, start)
        frame.loc[list(wrong), "stamp"] += pd.Timedelta(by)
        return frame.to_csv(index=False, date_format="%F %H:%M").splitlines()[1:]

    def long_rows(self, count, **options):
        cells = [row.split(",") for row in self.rows(count, **options)]
        return [f"{row[0]},{tag},{row[at]}" for row in cells for at, tag in ((1, "inlet"), (2, "meter"))]

    def watcher(self, said, state=None, **options):
        return Watcher(self.run, state=state, schedule=None, warn=said.append, **options)

    def watch(self, rows, state=None, header=header, **options):
        """The records and the warnings."""
        said = []
        return list(self.watcher(said, state, **options).records([[header, *rows]])), said


@pytest.fixture(scope="session")
def pipe():
    return Plant()


@pytest.fixture(scope="session")
def pipes():
    return Plant(SPEC + "series site\n", site="a")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"
