import pytest

from kiteprior.errors import ConfigError
from kiteprior.language import lint_text
from kiteprior.runs.prediction import predict
from kiteprior.runs.training import train
from kiteprior.simulation.turbines import AILING, loss_starts, turbine_fleet

ROWS = 2000


@pytest.fixture(scope="module")
def fleet():
    return turbine_fleet(rows=ROWS)


def alarmed(spec, table):
    """The turbines with an alarm on rows that training did not see."""
    alarm = predict(train(spec, table), table).pivot(index="time", columns="series", values="alarm")
    return alarm.columns[alarm.iloc[loss_starts(ROWS) :].any()].tolist()


def test_the_seed_decides_the_table(fleet):
    assert turbine_fleet(rows=ROWS).table.equals(fleet.table)
    assert not turbine_fleet(1, ROWS).table.equals(fleet.table)


def test_the_spec_is_clean(fleet):
    assert not lint_text(fleet.spec_text, "plant.prior")


def test_the_turbines_differ_by_more_than_the_loss(fleet):
    rated = fleet.table[fleet.table["wind"] > 15].groupby("turbine")["power"].median()
    assert len(rated) == 20
    assert (rated / rated.mean()).agg(["min", "max"]).tolist() == pytest.approx([0.9, 1.1], abs=0.01)


def test_a_small_loss_raises_an_alarm_on_that_turbine_only(fleet):
    assert alarmed(fleet.spec, fleet.table) == [AILING]


def test_a_healthy_fleet_raises_none(fleet):
    assert alarmed(fleet.spec, turbine_fleet(rows=ROWS, loss=0).table) == []


@pytest.mark.parametrize("options", [{"turbines": 0}, {"loss": 5}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(ConfigError):
        turbine_fleet(**options)
