import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from kiteprior.data import registry
from kiteprior.data.clock import positions, time_text
from kiteprior.data.loading import load_dataset
from kiteprior.data.tables import read_table
from kiteprior.language import load_spec, parse_spec


@pytest.mark.parametrize("name", registry.dataset_names())
def test_every_file_is_pinned_to_a_commit_and_a_checksum(name):
    entry = registry.entry(name)
    assert registry.spec_path(name).is_file() and set(entry.split) == set(registry.PARTS)
    for file in entry.files:
        assert re.match(r"https://[^ ]+/[0-9a-f]{40}/[^ ]+$", file.url)
        assert re.fullmatch(r"[0-9a-f]{64}", file.sha256)


def files(name):
    """Skips rather than downloads."""
    found = registry.locate(name)
    if not all(found.values()):
        pytest.skip(f"{name} is not under KITEPRIOR_DATA")
    return found


@cache
def builtin(name):
    files(name)
    return load_dataset(load_spec(registry.spec_path(name)), name)


def labelled(dataset, part):
    return sum(
        int(dataset.series[span.series].labels[span.rows, 0].sum()) for span in getattr(dataset.split, part)
    )


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("batadal", [8761, 3648, 529, 2089]),
        ("occupancy", [8143, 8143, 2665, 9752]),
        ("cmapss", [12310, 12310, 2097, 6224]),
        ("ettm1", [41808, 41808, 13736, 13736]),
        ("gecco", [69783, 69783, 34691, 34692]),
        ("weather", [36892, 36892, 7706, 7706]),
        ("beijing", [49088, 49088, 10472, 10472]),
        ("skab", [9961, 21370, 6894, 11804]),
        ("tep", [1460, 11540, 6720, 13440]),
    ],
)
def test_protocols(name, rows):
    dataset = builtin(name)
    assert [sum(map(len, getattr(dataset.split, part))) for part in registry.PARTS] == rows
    assert not {note.code for note in dataset.notes} & {
        "checksum",
        "not-a-number",
        "absent-label",
        "skipped-row",
    }


@pytest.mark.real_data
def test_batadal_has_all_fourteen_attacks_under_an_edited_spec_too():
    dataset = builtin("batadal")
    assert [labelled(dataset, part) for part in registry.PARTS] == [0, 288, 204, 407]
    assert time_text(dataset.series[1], dataset.split.validation[0].start) == "2016-12-03 00:00:00"
    text = "plant p\ntime datetime\nstep 1 h\ncontext 8 h\nhorizon 2 h\n"
    text += 'label y from "att_flag"\nvar l_t1 : level [m]\n'
    assert labelled(load_dataset(parse_spec(text), "batadal"), "test") == 407


@pytest.mark.real_data
def test_batadal_as_published_has_unknown_labels():
    spec = load_spec(registry.spec_path("batadal"))
    labels = load_dataset(spec, files("batadal")["BATADAL_dataset04.csv"]).series[0].labels
    assert ((labels == 1).sum(), np.isnan(labels).sum()) == (219, 4177 - 219)


@pytest.mark.real_data
def test_the_batadal_folder_reads_as_a_users_own():
    folder = files("batadal")["CTOWN.INP"].parent
    dataset = load_dataset(load_spec(registry.spec_path("batadal")), folder)
    assert [len(series) for series in dataset.series] == [8761, 4177, 2089]


@pytest.mark.real_data
def test_gecco_needs_its_zone():
    assert builtin("gecco").series[0].observed.all()
    spec = load_spec(registry.spec_path("gecco"))
    notes = load_dataset(replace(spec, time=replace(spec.time, zone=None)), "gecco").notes
    assert [note.count for note in notes if note.code == "duplicate"] == [60]


@pytest.mark.real_data
def test_no_skab_stamp_is_in_two_parts():
    dataset = builtin("skab")
    split = dataset.split
    train, validation, test = (
        {stamp for span in part for stamp in positions(dataset.series[span.series])}
        for part in (split.fit + split.train, split.validation, split.test)
    )
    assert not (train & validation or train & test or validation & test)
    assert labelled(dataset, "fit") == 0


@pytest.mark.real_data
def test_tep_labels_and_its_transposed_file():
    runs = {series.name: series for series in builtin("tep").series}
    assert [int(runs[name].labels.sum()) for name in ("d00", "d00_te", "d05", "d05_te")] == [0, 0, 480, 800]
    assert runs["d05_te"].labels[159:161, 0].tolist() == [0, 1]
    np.testing.assert_allclose(runs["d00"].values.mean(axis=0), runs["d00_te"].values.mean(axis=0), rtol=0.1)


@pytest.mark.real_data
def test_the_cmapss_files_outside_the_protocol():
    found = files("cmapss")
    dataset = load_dataset(load_spec(registry.spec_path("cmapss")), [], unfailed=found["test_FD001.txt"])
    assert (len(dataset.series), sum(map(len, dataset.series))) == (100, 13096)
    assert read_table(found["RUL_FD001.txt"]).frame.shape == (100, 1)
