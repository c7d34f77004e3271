import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wntr

from kiteprior.compiler.transform import variables_of
from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import locate
from kiteprior.errors import DataError, MissingExtraError
from kiteprior.training.problem import prepare

NETWORKS = Path(wntr.__file__).parent / "library" / "networks"
TWO_TANKS = """\
[JUNCTIONS]
1 0 0
2 0 2
3 0 1
[RESERVOIRS]
R 10
[TANKS]
8 20 2 0 5 10 0
9 40 2 0 4 0 0 shape
[PIPES]
a 1 2 500 200 100 0 Open
b 2 8 500 200 100 0 Open
c 3 9 500 200 100 0 Open
[PUMPS]
lift R 1 HEAD head
boost 2 3 HEAD head
[CURVES]
head 10 30
shape 0 0
shape 4 100
[CONTROLS]
LINK lift CLOSED IF NODE 8 ABOVE 4
[RULES]
RULE 1
IF TANK 9 LEVEL BELOW 1
THEN PUMP boost STATUS IS OPEN
RULE 2
IF TANK 9 LEVEL > 3
THEN PUMP boost STATUS IS CLOSED
[OPTIONS]
Units CMH
[END]
"""


@pytest.fixture
def two_tanks(tmp_path):
    (tmp_path / "two.inp").write_text(TWO_TANKS, encoding="utf-8-sig")
    return tmp_path / "two.inp"


def readers(spec):
    return {constraint.name: set(variables_of(constraint)) for constraint in spec.constraints}


def table_of(*columns):
    readings = np.random.default_rng(0).uniform(1, 2, (200, len(columns)))
    return pd.DataFrame(readings, pd.date_range("2024-01-01", periods=200, freq="30min"), columns)


def test_zones_controls_and_shaped_tanks(drafted, two_tanks):
    draft = drafted(two_tanks)
    laws = readers(draft.spec)
    assert laws["zone_T8"] == {"F_lift", "F_boost", "L_T8"}
    assert laws["curve_boost"] == {"P_J3", "P_J2", "F_boost"}
    for line in (
        "var L_T8 : level [m] range 0 .. 5",
        "var F_lift  : flow [m3/h] range 0 ..",
        "let A_T8 = pi / 4 * (10 m)^2",
        "  storage fit(L_T9, L_T9^2)",
        "control S_boost by L_T9 on below 1 m off above 3 m within 0.02 m",
        "rule closes_lift: not S_lift when L_T8 > 4 m + 0.02 m",
        "cause S_boost -> F_boost -> L_T9, L_T8, P_J3, P_J2",
    ):
        assert line in draft.text.splitlines()


def test_with_data_only_what_is_measured(drafted, two_tanks):
    draft = drafted(two_tanks, table_of("Tank 8 level (ft)", "level_9", "LIFT flow [L/s]", "chlorine"))
    assert draft.spec.step == 1800
    assert readers(draft.spec)["zone_T8_T9"] == {"LIFT_flow", "Tank_8_level", "level_9"}
    assert [one.name for one in draft.spec.variables] == ["Tank_8_level", "level_9", "LIFT_flow", "chlorine"]
    assert draft.spec.variables[0].range == pytest.approx((0, 5 / 0.3048), rel=1e-5)


def test_a_zone_with_an_unmeasured_tank_has_no_balance(drafted, two_tanks):
    draft = drafted(two_tanks, table_of("L_T8", "F_lift"))
    assert 'the level of tank "9" is not measured' in draft.text
    assert "conserve" not in draft.text


@pytest.mark.parametrize("name", ["Net1", "Net3"])
def test_the_laws_hold_on_the_models_own_simulation(drafted, name, tmp_path):
    model = wntr.network.WaterNetworkModel(str(NETWORKS / f"{name}.inp"))
    model.options.time.duration = 5 * 86400
    model.options.time.report_timestep = model.options.time.hydraulic_timestep = 900
    results = wntr.sim.EpanetSimulator(model).run_sim(str(tmp_path / "run"))
    pressure, flow = results.node["pressure"], results.link["flowrate"]
    sources = {
        "L": pressure / 0.3048,
        "P": pressure / 0.70307,
        "F": flow * 15850.32,
        "S": results.link["status"],
    }
    names = [variable.name for variable in drafted(NETWORKS / f"{name}.inp").spec.variables]
    table = pd.DataFrame({one: sources[one[0]][one[2:].lstrip("TJPU")].astype(float) for one in names})
    table.index = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index, "s")
    spec = drafted(NETWORKS / f"{name}.inp", table).spec
    residuals = prepare(spec, load_dataset(spec, table)).tensors[0].residuals
    assert {constraint.kind for constraint in spec.constraints} == {"conserve", "law", "control", "rule"}
    for constraint, residual in zip(spec.constraints, np.abs(residuals.T), strict=True):
        if constraint.kind == "conserve":
            assert np.nanmedian(residual) < 0.1 * table.filter(like="F_").max().max()
        elif constraint.kind == "law":
            assert np.nanmedian(residual) * constraint.unit.scale < 0.3, constraint.name  # Metres.
        else:
            assert np.nanmax(residual) == 0, constraint.name


def test_what_cannot_be_drafted(drafted, two_tanks, monkeypatch):
    with pytest.raises(DataError, match="no column of the data matches"):
        drafted(two_tanks, table_of("x", "y"))
    two_tanks.write_text(TWO_TANKS.replace("a 1 2", "a 1 77"))
    with pytest.raises(DataError, match=r"two.inp cannot be read as an EPANET model.*77"):
        drafted(two_tanks)
    monkeypatch.setitem(sys.modules, "wntr", None)
    with pytest.raises(MissingExtraError, match="epanet"):
        drafted(two_tanks)


@pytest.mark.real_data
def test_ctown(drafted):
    spec = drafted(locate("batadal")["CTOWN.INP"], "batadal").spec
    laws = readers(spec)
    assert (len(spec.variables), spec.labels[0].missing, spec.step) == (43, (-999,), 3600)
    assert sum(constraint.kind == "control" for constraint in spec.constraints) == 10
    assert laws["zone_T6_T7"] == {"F_PU10", "F_PU11", "L_T6", "L_T7"}
    assert laws["curve_PU7"] == {"P_J415", "P_J289", "F_PU7"}
    assert {"P_J14", "L_T1"} < laws["loss_J14"]  # The check valve beside V2 keeps T2 out of it.
    assert "L_T2" not in laws["loss_J14"]
