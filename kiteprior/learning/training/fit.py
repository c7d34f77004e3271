"""Both stages, from a problem to a forecaster."""

import torch

from kiteprior.errors import ConfigError
from kiteprior.learning.config import Config
from kiteprior.learning.hardware import memory_advice
from kiteprior.learning.model.channels import Channels
from kiteprior.learning.model.network import Network, Shape
from kiteprior.learning.model.predictor import HazardPredictor
from kiteprior.learning.priors import ALL_PRIORS, Arm
from kiteprior.learning.problem import Problem, thin_labels
from kiteprior.learning.routing import Routing
from kiteprior.learning.training.examples import gather_examples
from kiteprior.learning.training.finetuning import HazardFitting
from kiteprior.learning.training.forecaster import Forecaster
from kiteprior.learning.training.inputs import calibrated_channels
from kiteprior.learning.training.loop import DEFAULT_WORKPLACE, Workplace, optimise, section, seeded
from kiteprior.learning.training.pretraining import Pretrained, pretrain_encoder


def build_network(routing: Routing, channels: Channels, config: Config) -> Network:
    spec, (count, descriptor_size) = routing.spec, channels.descriptors.shape
    with seeded(routing.seed, "stage 2 weights"):
        return Network(
            config.model, Shape(spec.context, spec.horizon, len(spec.events), descriptor_size, count)
        )


def _start_from(network: Network, pretrained: Pretrained) -> None:
    try:
        network.encoder.load_state_dict(section(pretrained.weights, "encoder"))
        weights, count = section(pretrained.weights, "predictor"), network.heads.members_per_view
        for view in network.heads.views:
            if isinstance(view, HazardPredictor):
                view.predictor.load_state_dict({key: v.expand(count, -1, -1) for key, v in weights.items()})
    except RuntimeError:
        raise ConfigError(
            "the pretrained encoder does not have the shape that these settings and this spec need",
            "keep the model settings it was pretrained with; a hepa encoder also needs the same channels",
        ) from None


def finetuning_stage(
    problem: Problem, routing: Routing, config: Config, encoder: Pretrained, workplace: Workplace
) -> tuple[HazardFitting, Channels]:
    device, settings, split = workplace.device, config.finetune, problem.split
    train = gather_examples(problem, routing, split.train, settings.max_rows, device, training=True)
    validation = None
    if split.validation:
        most = settings.max_validation_rows
        validation = gather_examples(problem, routing, split.validation, most, device, training=False)
    channels = calibrated_channels(problem, routing, config.model).to(device)
    network = build_network(routing, channels, config)
    _start_from(network, encoder)
    known = torch.tensor([route.role == "known" for route in routing.future], dtype=torch.bool, device=device)
    return HazardFitting(
        network.to(device), channels, known, (train, validation), settings, workplace
    ), channels


@memory_advice()
def fit_forecaster(
    problem: Problem,
    config: Config,
    *,
    seed: int = 0,
    arm: Arm = ALL_PRIORS,
    encoder: Pretrained | None = None,
    workplace: Workplace = DEFAULT_WORKPLACE,
) -> Forecaster:
    """Stage 1 is skipped if `encoder` is given."""
    routing = Routing(problem.spec, arm, clock=config.model.clock, seed=seed)
    encoder = encoder or pretrain_encoder([problem], config, seed=seed, arm=arm, workplace=workplace)
    problem = thin_labels(problem, config.finetune.label_fraction, seed)
    stage, channels = finetuning_stage(problem, routing, config, encoder, workplace)
    optimise(stage, config.runtime, seed, workplace)
    return Forecaster(stage.finish(), channels, routing, encoder.warnings)
