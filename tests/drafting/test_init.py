import pytest

from kiteprior.data.registry import dataset_names, spec_path


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", dataset_names())
def test_a_built_in_name_copies_its_spec(cli, tmp_path, name):
    outcome = cli("init", name)
    assert (tmp_path / "plant.prior").read_bytes() == spec_path(name).read_bytes()
    assert f"kiteprior train plant.prior --data {name}\n" in outcome.out


def test_nothing_is_overwritten_unasked(cli, tmp_path):
    for name in ("plant.prior", "data.csv"):
        (tmp_path / name).write_text("mine")
    assert "--force" in cli("init", "occupancy").err
    assert cli("init", "occupancy", "-o", "data.csv", "--force").status == 2
    assert cli("init", "absent.csv", "--force").status == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine", "mine"]
    assert cli("init", "occupancy", "--force").status == 0
    assert "Occupancy" in (tmp_path / "plant.prior").read_text()


def test_a_mistyped_name_is_corrected(cli):
    assert "did you mean 'batadal'" in cli("init", "batadl").err
