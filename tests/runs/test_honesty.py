"""What may, and may not, reach the weights and the forecasts."""

import numpy as np
import pandas as pd
import pytest
import torch

from kiteprior import predict, train
from kiteprior.language import parse_spec
from tests import plants

SENSORS = ["level", "supply", "draw", "tariff"]
SPLIT = "60/20/20"


def trained(table, text=plants.SPEC, **options):
    options = {"config": plants.QUICK, "split": SPLIT, "baselines": False, "device": "cpu", **options}
    return train(parse_spec(text), table, **options)


def surface(run, table):
    return predict(run, table).filter(regex=r"^p_").to_numpy()


def same_weights(first, second):
    ours, theirs = (
        {**each.forecaster.network.state_dict(), **each.forecaster.channels.stored()}
        for each in (first, second)
    )
    return all(torch.equal(ours[key], theirs[key]) for key in ours)


@pytest.fixture(scope="module")
def reference():
    return trained(plants.table())


def test_the_seed_decides_the_result(reference):
    torch.rand(3)
    assert same_weights(trained(plants.table()), reference)
    assert not same_weights(trained(plants.table(), seed=1), reference)


def test_test_rows_and_labels_change_nothing_that_is_learned(reference):
    table, (span,) = plants.table(), reference.provenance.split.test
    table.loc[span.start :, SENSORS] *= 1000
    table.loc[span.start :, "leak"] = 1 - table["leak"]
    other = trained(table)
    assert same_weights(other, reference)
    assert (other.state, other.monitor) == (reference.state, reference.monitor)
    assert other.metrics["test"]["h_auroc"] != reference.metrics["test"]["h_auroc"]


def test_validation_rows_reach_neither_scalers_nor_encoder(reference):
    table, (span,) = plants.table(), reference.provenance.split.validation
    table.loc[span.start : span.stop - 1, SENSORS] *= 3
    other = trained(table)
    assert other.state == reference.state
    encoders = [each.forecaster.network.encoder.parameters() for each in (other, reference)]
    assert all(map(torch.equal, *encoders))


def test_labels_do_not_reach_a_forecast(reference):
    table = plants.table()
    expected = predict(reference, table)
    pd.testing.assert_frame_equal(predict(reference, table.assign(leak=1 - table["leak"])), expected)
    pd.testing.assert_frame_equal(predict(reference, table.drop(columns="leak")), expected)


def test_a_row_reaches_no_earlier_forecast_and_none_beyond_its_context(reference):
    table = plants.table()
    before = surface(reference, table)
    table.loc[300, ["level", "supply", "draw"]] += 4
    moved = np.flatnonzero(np.abs(surface(reference, table) - before).max(axis=1) > 1e-6)
    # The balance looks back one row more than the context of 32.
    assert (moved[0], moved[-1]) == (300, 332)


def test_a_known_variable_is_read_ahead_by_one_horizon(reference):
    table = plants.table()
    before = surface(reference, table)
    table.loc[300, "tariff"] += 2
    assert np.flatnonzero(np.abs(surface(reference, table) - before).max(axis=1) > 1e-7)[0] == 300 - 6


def test_a_prefix_gets_the_forecasts_of_the_whole_file():
    run = trained(plants.table(), plants.SPEC.replace(" known", ""))
    prefix, whole = predict(run, plants.table()[:251]), predict(run, plants.table())
    pd.testing.assert_frame_equal(prefix, whole[:251], atol=1e-6)


def test_the_unit_of_a_flow_does_not_matter(reference):
    table = plants.table()
    table[["supply", "draw"]] *= 60 / 3.785411784
    in_gpm = trained(table, plants.SPEC.replace("[L/s]", "[gpm]"))
    np.testing.assert_allclose(surface(in_gpm, table), surface(reference, plants.table()), atol=1e-3)


@pytest.mark.parametrize(("backbone", "steps"), [("kite", 6), ("graph", 0)])
def test_the_order_of_declarations_matters_only_to_which_readings_stage_one_draws(backbone, steps):
    first = "var level : level [m] range 0 .. 20 warn .. 9\n"
    config = plants.quick(model={"backbone": backbone}, pretrain={"steps": steps})
    ours, reordered = (
        surface(trained(plants.table(), text, config=config), plants.table())
        for text in (plants.SPEC, plants.SPEC.replace(first, "") + first)
    )
    np.testing.assert_allclose(reordered, ours, atol=1e-3)


def test_a_signal_that_was_constant_in_training_may_move_later():
    run = trained(plants.table().assign(tariff=1.0))
    forecasts = surface(run, plants.table().assign(tariff=np.linspace(-1e30, 1e30, 600)))
    assert ((forecasts >= 0) & (forecasts <= 1)).all()


def test_the_balance_finds_a_leak_that_the_sensors_hide():
    config = plants.quick(finetune={"steps": 80})
    table = plants.table().assign(leak=np.repeat(np.random.default_rng(1).random(60) < 0.3, 10).astype(int))
    table["supply"] += table["leak"] - 3 * plants.table()["leak"]
    informed, bare = (
        trained(table, config=config, without=without).metrics["test"]["strata"]["ongoing"]["h_auroc"]
        for without in ((), ("all",))
    )
    assert informed > 0.95 > bare + 0.1
