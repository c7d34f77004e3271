from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kiteprior.data.loading import load_dataset
from kiteprior.language import parse_spec
from tests.live import LiveGrid

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    """The readings and the notes of a file. A stream must give the same readings."""

    def both(options, cells, step="step 1", **calibration):
        spec = parse_spec(f"plant p\ntime t\n{step}\ncontext 4\nhorizon 1\nvar x : signal {options}\n")
        spec = replace(spec, variables=(replace(spec.variables[0], **calibration),))
        lines = ["t,x", *(f"{row},{cell}" for row, cell in enumerate(cells))]
        (tmp_path / "rows.csv").write_text("\n".join(lines))
        dataset = load_dataset(spec, tmp_path / "rows.csv")
        streamed = np.concatenate([rows.values for rows in LiveGrid(spec).send(*lines)])
        assert_allclose(streamed, dataset.series[0].values, rtol=0)
        return streamed[:, 0], {note.code: note.count for note in dataset.notes}

    return both


def test_markers_are_cells_and_the_range_is_of_readings(read):
    values, notes = read("missing 32767 range 0 .. 70", [655, 32767, 30, 740, 741], scale=0.1, offset=-4)
    assert_allclose(values, [61.5, NAN, -1, 70, 70.1])
    assert notes["out-of-range"] == 2


def test_a_held_reading_is_corrected_once(read):
    assert_allclose(read("", [1, "", "", 2], "step 1 hold 1", scale=3, offset=1)[0], [4, 4, NAN, 7])


def test_a_counter_wraps_as_its_cell_does_and_has_no_offset(read):
    values, _ = read("counter wraps 65536", [65300, 65400, 65500, 64, 164], scale=0.01, offset=7)
    assert_allclose(values, [NAN, 1, 1, 1, 1])


def test_words_are_corrected_too_and_an_overflow_is_missing(read):
    assert_allclose(read("", ["on", "off"], scale=-1, offset=1)[0], [0, 1])
    assert_allclose(read("", [1, 1e308], scale=10)[0], [10, NAN])
