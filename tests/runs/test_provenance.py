from kiteprior import load_dataset, parse_spec, train
from tests import plants


def test_a_run_knows_its_own_rows_even_without_dates():
    spec = parse_spec(plants.SPEC.replace("time time\n", ""))
    run = train(spec, plants.table(), config=plants.QUICK, baselines=False)
    assert run.provenance.overlaps(load_dataset(spec, plants.table()))
    assert not run.provenance.overlaps(load_dataset(spec, plants.table(seed=1)))
