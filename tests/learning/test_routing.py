import numpy as np
import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.errors import ConfigError
from kiteprior.language import parse_spec
from kiteprior.learning.config import Config
from kiteprior.learning.priors import Arm, list_priors
from kiteprior.learning.problem import prepare
from kiteprior.learning.routing import Routing
from kiteprior.learning.training.pretraining import encoder_key
from tests import plants

SENSORS = ["level", "supply", "draw", "tariff"]


@pytest.fixture(scope="module")
def problem():
    spec = parse_spec(plants.SPEC)
    return prepare(spec, load_dataset(spec, plants.table()))


def roles(routes):
    return [route.role for route in routes]


def test_priors_have_names_and_kinds(problem):
    assert {prior.name: prior.kind for prior in list_priors(problem.spec)} == {
        "identity": "identity",
        "bounds": "bounds",
        "daily": "period",
        "tariff": "known",
        "water": "conserve",
        "cause": "cause",
    }


def test_each_prior_takes_its_own_path(problem):
    routing = Routing(problem.spec)
    assert roles(routing.past) == ["sensor"] * 4 + ["equation", "warn_margin"]
    assert [route.name for route in routing.future] == ["sin(daily, 1)", "cos(daily, 1)", "tariff"]
    assert np.argwhere(routing.adjacency()).tolist() == [[0, 1], [0, 2]]


def test_without_all_leaves_the_bare_sensors(problem):
    routing = Routing(problem.spec, Arm(absent=("all",)))
    assert [route.name for route in routing.past] == SENSORS
    assert routing.future == []
    assert not routing.adjacency().any()
    assert not routing.descriptors().any()


@pytest.mark.parametrize("word", ["water", "conserve", "residuals"])
def test_a_prior_is_dropped_by_name_kind_or_group(problem, word):
    assert roles(Routing(problem.spec, Arm(absent=(word,))).past) == ["sensor"] * 4 + ["warn_margin"]


def test_without_bounds_equals_a_spec_that_declares_none(problem):
    unbounded = Routing(parse_spec(plants.SPEC.replace(" range 0 .. 20 warn .. 9", "")))
    routing = Routing(problem.spec, Arm(absent=("bounds",)))
    assert routing.past == unbounded.past
    np.testing.assert_array_equal(routing.descriptors(), unbounded.descriptors())


def test_a_control_takes_its_edge_with_it():
    spec = parse_spec(plants.SPEC + "var pump : status\ncontrol pump by level on below 1 m off above 5 m\n")
    assert Routing(spec).adjacency()[4, 0] == 1
    assert np.argwhere(Routing(spec, Arm(absent=("control_pump",))).adjacency()).tolist() == [[0, 1], [0, 2]]


def test_an_unknown_prior_is_refused_with_the_nearest_name(problem):
    with pytest.raises(ConfigError, match="try water"):
        Routing(problem.spec, Arm(absent=("watr",)))


def test_zeroed_shuffled_and_alone(problem):
    def past(**arm):
        return Routing(problem.spec, Arm(**arm)).past_rows(problem.tensors[0], 0, 600)

    true, shuffled, alone = past(), past(shuffled=("water",)), past(alone=("water",))
    assert not past(zeroed=("water",))[:, 4].any()
    np.testing.assert_array_equal(np.sort(shuffled[:, 4]), np.sort(true[:, 4]))
    assert (shuffled[:, 4] != true[:, 4]).mean() > 0.9
    np.testing.assert_array_equal(alone, np.column_stack([0 * true[:, :4], true[:, 4]]))


def test_the_clock_can_enter_the_encoder_instead(problem):
    routing = Routing(problem.spec, clock="encoder")
    assert [route.name for route in routing.past[-2:]] == ["sin(daily, 1)", "cos(daily, 1)"]
    assert [route.name for route in routing.future] == ["tariff"]


def test_only_priors_that_reach_the_encoder_change_its_key(problem):
    def key(*absent):
        return encoder_key(problem, Config(), arm=Arm(absent=absent))

    assert key() == key("daily", "tariff")
    assert len({key(), key("water"), key("cause"), key("identity")}) == 4
