import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from kiteprior.data.builtin.protocols import block_means, days, matrices
from kiteprior.data.tables.opening import table_from_frame
from kiteprior.errors import DataError


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "rig.mat"
    savemat(
        path, {"Run10": np.ones((3, 2)), "Run2": np.arange(10.0).reshape(5, 2), "Answer": np.ones((5, 1))}
    )
    return path


@pytest.mark.parametrize("packed", [False, True])
def test_the_matching_matrices_are_read_in_natural_order(recording, packed):
    if packed:
        content, recording = recording.read_bytes(), recording.with_suffix(".mat.gz")
        recording.write_bytes(gzip.compress(content))
    found = dict(matrices(recording, "Run*", ["a", "b"]))
    assert list(found) == ["Run2", "Run10"]
    assert found["Run2"].frame["b"].tolist() == [1, 3, 5, 7, 9]


@pytest.mark.parametrize("kept", [0, 60, 200])
def test_a_file_that_was_cut_short_is_named(recording, kept):
    recording.write_bytes(recording.read_bytes()[:kept])
    with pytest.raises(DataError, match=r"cannot read .*rig\.mat"):
        list(matrices(recording, "Run*", ["a", "b"]))


def test_means_leave_out_a_block_that_is_not_full():
    table = table_from_frame(pd.DataFrame({"a": [0.0, 2, 4, 6, 8]}))
    assert block_means(table, 2).frame["a"].to_dict() == {1: 1, 2: 5}


def test_days_part_at_midnight_and_keep_their_line_numbers():
    table = table_from_frame(pd.DataFrame({"at": ["3/1/2017 23:59", "3/2/2017 0:00", "3/2/2017 0:01"]}))
    found = {day: own.frame.index.tolist() for day, own in days(table, "at", "%m/%d/%Y %H:%M")}
    assert found == {"2017-03-01": [1], "2017-03-02": [2, 3]}
