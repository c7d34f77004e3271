import dataclasses

import numpy as np
import pytest
import torch

from kiteprior.data.loading import load_dataset
from kiteprior.errors import ConfigError, KitepriorError
from kiteprior.language import parse_spec
from kiteprior.learning.config import load_config
from kiteprior.learning.hardware import memory_advice
from kiteprior.learning.priors import Arm
from kiteprior.learning.problem import prepare
from kiteprior.learning.routing import Routing
from kiteprior.learning.thinning import thin_labels
from kiteprior.training.devices import CPU, choose_device
from kiteprior.training.fit import finetuning_stage, fit_forecaster
from kiteprior.training.loop import Workplace, section
from kiteprior.training.pretraining import LatentPrediction, pretrain_encoder
from tests import plants

QUICK = load_config(plants.QUICK)


def problem_of(table, text=plants.SPEC):
    spec = parse_spec(text)
    return prepare(spec, load_dataset(spec, table))


@pytest.fixture(scope="module")
def problem():
    return problem_of(plants.table())


def equal_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_stage_one_reads_neither_labels_nor_the_clock(problem):
    tensors = problem.tensors[0]
    altered = dataclasses.replace(tensors, events=1 - tensors.events, clock=-tensors.clock)
    other = pretrain_encoder([dataclasses.replace(problem, tensors=(altered,))], QUICK)
    assert equal_weights(pretrain_encoder([problem], QUICK).weights, other.weights)


@pytest.mark.parametrize("collapse", ["vicreg", "sigreg"])
def test_stage_one_lowers_its_loss(problem, collapse):
    config = load_config(plants.quick(pretrain={"steps": 40, "collapse": collapse}))
    stage = LatentPrediction([problem], [Routing(problem.spec)], config, CPU)
    batch, losses = stage.draw(0), []
    for steps in (0, 40):
        trained = dataclasses.replace(config, pretrain=dataclasses.replace(config.pretrain, steps=steps))
        stage.load_state_dict(pretrain_encoder([problem], trained).weights)
        losses.append(stage(*batch).item())
    assert losses[1] < 0.8 * losses[0]


def test_collapse_gives_a_warning(problem):
    assert pretrain_encoder([problem], QUICK).warnings == []
    unguarded = load_config(plants.quick(pretrain={"steps": 60, "collapse_weight": 0, "rate": 0.03}))
    assert "collapsed" in pretrain_encoder([problem], unguarded).warnings[0]


@pytest.mark.parametrize("end_to_end", [False, True])
def test_stage_two_freezes_the_encoder_unless_asked(problem, end_to_end):
    encoder = pretrain_encoder([problem], QUICK)
    config = load_config(plants.quick(finetune={"end_to_end": end_to_end}))
    after = fit_forecaster(problem, config, encoder=encoder).network.encoder.state_dict()
    assert equal_weights(section(encoder.weights, "encoder"), after) != end_to_end


@pytest.mark.parametrize("preset", ["paper", "hepa"])
@pytest.mark.parametrize("mode", [{}, {"model": {"readout": "probe"}}, {"finetune": {"end_to_end": True}}])
def test_published_backbones_train_in_each_mode(problem, preset, mode):
    settings = plants.quick(**mode)
    settings["finetune"]["steps"] = 10
    surface = fit_forecaster(problem, load_config(settings, preset)).surface(
        problem.tensors[0], slice(40, 80)
    )
    assert surface.shape == (40, 1, 6)
    assert (np.diff(surface) >= 0).all()
    assert surface[:, 0, -1].std() > 0


def test_several_events_share_one_encoder():
    problem = problem_of(plants.table(), plants.SPEC + "event high = level > 5.9 m\n")
    tensors = problem.tensors[0]
    surface = fit_forecaster(problem, load_config(plants.quick(finetune={"steps": 100}))).surface(tensors)
    for event in range(2):
        coming = tensors.events[1:, event] == 1
        assert surface[:-1][coming, event, 0].mean() > 3 * surface[:-1][~coming, event, 0].mean()


def test_an_encoder_pretrained_on_several_plants_serves_another(problem):
    bare = "plant other\ntime time\nstep 1 h\ncontext 64 h\nhorizon 9 h\nvar level : level [m]\n"
    encoder = pretrain_encoder([problem_of(plants.table(), bare), problem], QUICK)
    forecaster = fit_forecaster(problem, QUICK, arm=Arm(absent=("water",)), encoder=encoder)
    assert equal_weights(section(encoder.weights, "encoder"), forecaster.network.encoder.state_dict())
    with pytest.raises(ConfigError, match="does not have the shape"):
        fit_forecaster(problem, load_config(plants.quick(model={"width": 16})), encoder=encoder)


@pytest.mark.parametrize("backbone", ["kite", "hepa"])
def test_a_stream_gives_the_surface_and_carries_on_from_its_window(problem, backbone):
    forecaster = fit_forecaster(problem, load_config(plants.quick(model={"backbone": backbone})))
    tensors, stream = problem.tensors[0], forecaster.stream()
    first = [stream.push(tensors, row) for row in range(50)]
    stream = forecaster.stream(stream.window)
    rest = [stream.push(tensors, row) for row in range(50, 70)]
    np.testing.assert_allclose(first + rest, forecaster.surface(tensors, slice(0, 70)), atol=1e-5)


def test_a_label_fraction_keeps_an_event_and_touches_only_training_rows(problem):
    (span,) = problem.split.train
    before, after = problem.tensors[0].events, thin_labels(problem, 0.2, seed=1).tensors[0].events
    assert np.isfinite(after[span.rows]).mean() == pytest.approx(0.2, abs=0.06)
    assert (after[span.rows] == 1).any()
    np.testing.assert_array_equal(after[span.stop :], before[span.stop :])


@pytest.mark.parametrize(("average", "kept"), [(True, 2.0), (False, 1.0)])
def test_a_head_keeps_the_mean_of_its_good_weights_or_the_best_alone(problem, monkeypatch, average, kept):
    config = load_config(plants.quick(finetune={"average": average}))
    encoder = pretrain_encoder([problem], config)
    stage, _ = finetuning_stage(problem, Routing(problem.spec), config, encoder, Workplace(CPU))
    for weight, error in [(50.0, 0.9), (1.0, 0.1), (3.0, 0.1), (70.0, 0.8)]:
        for parameter in stage.network.heads.parameters():
            parameter.data.fill_(weight)
        errors = torch.full_like(stage.best_error, error)
        monkeypatch.setattr(stage, "_validation_error", lambda _, errors=errors: errors)
        stage.review(10)
    weights = torch.cat([parameter.flatten() for parameter in stage.finish().heads.parameters()])
    assert weights.tolist() == pytest.approx([kept] * len(weights), abs=1e-4)


def test_a_diverging_loss_gives_advice(problem):
    with pytest.raises(KitepriorError, match=r"lower pretrain\.rate"):
        fit_forecaster(problem, load_config(plants.quick(pretrain={"rate": 1e30})))


def test_running_out_of_memory_gives_advice():
    with pytest.raises(KitepriorError, match=r"finetune\.batch"), memory_advice():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(KitepriorError, match=r"finetune\.batch"), memory_advice():
        raise torch.OutOfMemoryError


def test_cuda_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == CPU
    with pytest.raises(ConfigError, match="no CUDA device"):
        choose_device("cuda")


def test_a_step_never_reads_a_value_back_from_the_device(problem):
    """Tensors on the meta device have no values, so a step that waited for one would raise."""
    meta, routing = torch.device("meta"), Routing(problem.spec)
    first = LatentPrediction([problem], [routing], QUICK, meta).to(meta)
    second, _ = finetuning_stage(problem, routing, QUICK, pretrain_encoder([problem], QUICK), Workplace(meta))
    for stage in (first, second):
        loss = stage(*stage.draw(0))
        loss.backward()
        stage.review(10)
        assert loss.device == meta
