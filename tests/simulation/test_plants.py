import numpy as np
import pytest

from kiteprior.compiler.tensors import static_tensors
from kiteprior.data.loading import load_dataset
from kiteprior.errors import ConfigError
from kiteprior.evaluation.ranking import auroc
from kiteprior.evaluation.strata import episode_starts
from kiteprior.language import lint_text
from kiteprior.learning.problem import prepare
from kiteprior.learning.targets import targets
from kiteprior.simulation.balance import mass_balance_plant
from kiteprior.simulation.network import pumped_network
from kiteprior.simulation.structure import descriptor_plant, graph_overlap, graph_plant

GENERATORS = [pumped_network, mass_balance_plant, descriptor_plant, graph_plant]


def compiled(plant):
    return prepare(plant.spec, load_dataset(plant.spec, plant.table))


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_seed_decides_the_table(generate):
    assert generate(1, 600).table.equals(generate(1, 600).table)
    assert not generate(1, 600).table.equals(generate(2, 600).table)


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_spec_is_clean_and_every_part_has_events(generate):
    plant = generate()
    # A102 is the general advice that a residual seldom anticipates a labelled event.
    assert {found.code for found in lint_text(plant.spec_text, "plant.prior")} <= {"A102"}
    problem = compiled(plant)
    for (span,) in (problem.split.train, problem.split.validation, problem.split.test):
        for events in problem.tensors[0].events[span.rows].T:
            assert episode_starts(events).sum() >= 3


@pytest.mark.parametrize(("generate", "balances"), [(pumped_network, 2), (mass_balance_plant, 3)])
def test_a_leak_shows_in_the_balances_and_in_no_single_sensor(generate, balances):
    tensors = compiled(generate()).tensors[0]
    leaking = tensors.events[1:, 0]
    assert auroc(tensors.residuals[1:, :balances].max(axis=1), leaking) > 0.95
    assert max(abs(auroc(sensor, leaking) - 0.5) for sensor in tensors.values[1:].T) < 0.2


def test_the_pump_breaks_its_control_before_every_overflow():
    tensors = compiled(pumped_network()).tensors[0]
    starts = np.flatnonzero(episode_starts(tensors.events[:, 1]))
    assert len(starts) >= 15
    assert (tensors.residuals[starts - 4, -1] == 1).all()


def raised_and_targets(plant):
    raised = plant.table.filter(like="sensor").to_numpy() > 11
    return raised, targets(plant.table["tripped"].to_numpy(dtype=float), 8)


def onset_score(forecast, truth, plant):
    quiet = plant.table["tripped"].to_numpy() == 0
    return np.nanmean([auroc(forecast[quiet].astype(float), column) for column in truth[quiet].T])


def test_only_the_kind_tells_which_high_reading_matters():
    plant = descriptor_plant()
    raised, truth = raised_and_targets(plant)
    temperatures = [variable.kind == "temperature" for variable in plant.spec.variables]
    assert onset_score(raised[:, temperatures].any(axis=1), truth, plant) > 0.8
    assert onset_score(raised.sum(axis=1), truth, plant) == pytest.approx(0.5, abs=0.02)
    assert raised.mean(axis=0) == pytest.approx(np.full(8, 1 / 8), abs=0.01)


def test_only_the_true_graph_tells_which_pair_matters():
    def score(graph):
        plant = graph_plant(graph=graph)
        raised, truth = raised_and_targets(plant)
        joined = np.einsum("ta,ab,tb->t", raised, static_tensors(plant.spec).adjacency, raised)
        return onset_score(joined, truth, plant)

    assert score("true") > 0.8
    assert score("shuffled") < 0.65
    assert score("dense") == pytest.approx(0.5, abs=0.02)


def test_the_graph_changes_the_spec_alone_and_its_overlap_is_jaccard():
    true, shuffled, dense = (graph_plant(rows=500, graph=name) for name in ("true", "shuffled", "dense"))
    assert true.table.equals(shuffled.table) and true.table.equals(dense.table)
    assert graph_overlap(true.spec, true.spec) == 1
    assert graph_overlap(true.spec, dense.spec) == 8 / 56
    assert len(shuffled.spec.edges) == 8 and graph_overlap(true.spec, shuffled.spec) < 0.25
    assert len(np.unique(static_tensors(true.spec).descriptors, axis=0)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"seed": -1}, "seed"), ({"rows": 10}, "too few"), ({"graph": "ring"}, "no graph")],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ConfigError, match=message):
        graph_plant(**options)
