from pathlib import Path

import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.language import load_spec, parse_spec

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def tank():
    return load_spec(EXAMPLES / "tank.prior")


@pytest.fixture(scope="session")
def tank_text():
    return (EXAMPLES / "tank.csv").read_text()


@pytest.fixture(scope="session")
def plant():
    """A spec of one variable x, with any line of it replaced or added."""

    def build(*lines, time="time t", step="step 1 h", var="var x : level [m]"):
        windows = (
            "context 8 h\nhorizon 2 h"
            if step.split(" hold")[0].removesuffix(" average")[-1].isalpha()
            else "context 8\nhorizon 2"
        )
        return parse_spec("\n".join(["plant p", time, step, windows, var, *lines]) + "\n")

    return build


@pytest.fixture
def write(tmp_path):
    def save(text, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture
def load(write):
    return lambda spec, text, **options: load_dataset(spec, write(text), **options)
