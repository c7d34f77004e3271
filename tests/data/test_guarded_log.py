import pandas as pd
import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.language import parse_spec

SPEC = """plant p
time stamp
series site
step 1 h
context 2 h
horizon 1 h
var level : level [m]
label logged
event fault = logged == 1
"""


@pytest.mark.parametrize(("name", "written"), [("-B2", "'-B2"), ("x;=2", "x;'=2"), ("'=A1", "'=A1")])
def test_a_name_that_is_guarded_against_spreadsheets_still_names_its_series(name, written):
    hours = pd.date_range("2025-01-01", periods=4, freq="h")
    data = pd.concat(pd.DataFrame({"stamp": hours, "site": site, "level": 1.0}) for site in (name, "other"))
    log = pd.DataFrame({"start": hours[1:2], "end": hours[2:3], "series": written})
    dataset = load_dataset(parse_spec(SPEC), data, events=log)
    assert {one.name: one.logged_events.sum() for one in dataset.series} == {name: 2, "other": 0}
