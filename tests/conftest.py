import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from kiteprior.cli.app import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("KITEPRIOR_DATA"):
        pytest.skip("KITEPRIOR_DATA is not set")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
