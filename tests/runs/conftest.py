import pytest
import yaml

from kiteprior.runs.training import train
from tests import plants


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """A folder with plant.prior, plant.csv and quick.yaml."""
    folder = tmp_path_factory.mktemp("plant")
    (folder / "plant.prior").write_text(plants.SPEC)
    (folder / "quick.yaml").write_text(yaml.safe_dump(plants.QUICK))
    plants.table().to_csv(folder / "plant.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def training(plant):
    """The arguments of a quick `train`."""
    files = [plant / "plant.prior", "--data", plant / "plant.csv", "--config", plant / "quick.yaml"]
    return ["train", *map(str, files), "--device", "cpu", "--no-baselines"]


@pytest.fixture(scope="session")
def run(plant):
    """What `training` gives."""
    files = plant / "plant.prior", plant / "plant.csv", plant / "run"
    return train(*files, config=plants.QUICK, device="cpu", baselines=False)
