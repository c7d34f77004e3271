"""An asset to which no law applies, and one that training never saw."""

import pytest

from kiteprior import parse_spec, train
from kiteprior.runs.folder import save_run
from tests.service.rig import SPEC, table


@pytest.mark.parametrize(("guard", "state"), [("", "ok"), (" when inlet > 15 L/s", "idle")])
def test_an_alarm_stands_while_its_law_does_not_apply(serve, tmp_path, guard, state):
    text = SPEC.replace("= outlet", "= outlet when inlet > 15 L/s").replace("10 min))", f"10 min)){guard}")
    save_run(train(parse_spec(text), table(3000, seed=99)), tmp_path / "run")
    rig, rows = serve(run=tmp_path / "run"), table(220, leaks=range(30, 50))
    stopped = rows.index.isin([*range(50, 120), *range(180, 220)])
    rows.loc[stopped, ["inlet", "outlet"]] /= 4
    rig.send(rows[:120])
    assert [alarm.state for alarm in rig.alarms()] == ["raised"]
    rig.send(rows[120:])
    assert [alarm.state for alarm in rig.alarms()] == ["cleared"]
    assert rig.states() == {"north": state}


def test_a_new_asset_raises_no_alarm_while_it_settles_in(serve, tmp_path):
    save_run(train(parse_spec(SPEC), table(3000, seed=99)), tmp_path / "run")
    rig, rows = serve(run=tmp_path / "run"), table(260, site="new")
    rows["bearing"] += 8
    rig.send(rows[:100])
    assert rig.states() == {"new": "partial"}
    rig.send(rows[100:])
    assert rig.states() == {"new": "ok"}
    assert not rig.alarms()
