"""PatchTST (from `transformers`) and iTransformer (from `neuralforecast`) under a hazard head.

Both see the standardised sensors and no prior, train on the labels alone and stop early on validation.
Their per-window normalisation is off, because it would erase slow wear. The budget is counted in tokens and
not in seconds, so that a result does not depend on the machine; `effort` multiplies it.
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.external_rows import evenly, places, score_test_rows, windows
from kiteprior.data.series import IntArray
from kiteprior.evaluation.cells import span_outcomes
from kiteprior.evaluation.ranking import Values, auroc, by_horizon, defined_mean
from kiteprior.learning.model.horizons import HorizonBins
from kiteprior.learning.model.losses import survival_nll
from kiteprior.learning.problem import Problem
from kiteprior.learning.targets import time_to_event

WIDTH = 32
PATCHES = 8
BATCH = 32
VALIDATIONS = 8
MOST_STEPS = 3000
MOST_TEST_ROWS = 10_000
TRAINING_TOKENS, VALIDATION_TOKENS, TEST_TOKENS = 4_000_000, 200_000, 2_000_000


class _PatchTST(nn.Module):
    tokens_a_sensor = PATCHES

    def __init__(self, context: int, sensors: int, seed: int) -> None:
        from transformers import PatchTSTConfig, PatchTSTModel

        super().__init__()
        patch = context // PATCHES
        config = PatchTSTConfig(
            num_input_channels=sensors, context_length=context, patch_length=patch, patch_stride=patch,
            d_model=WIDTH, ffn_dim=2 * WIDTH, num_hidden_layers=2, num_attention_heads=2, scaling=None,
        )  # fmt: skip
        self.body = PatchTSTModel(config)
        self.flatten = nn.Sequential(nn.Flatten(2), nn.Linear(PATCHES * WIDTH, WIDTH))

    def forward(self, past: Tensor) -> Tensor:
        return self.flatten(self.body(past_values=past).last_hidden_state)


class _ITransformer(nn.Module):
    # Embedding a whole window costs about as much as a second token.
    tokens_a_sensor = 2

    def __init__(self, context: int, sensors: int, seed: int) -> None:
        from neuralforecast.models import iTransformer

        super().__init__()
        # Its "forecast" of WIDTH steps for each sensor serves as that sensor's features.
        self.body = iTransformer(
            h=WIDTH, input_size=context, n_series=sensors, hidden_size=WIDTH, d_ff=2 * WIDTH, n_heads=2,
            e_layers=2, use_norm=False, random_seed=seed,
        )  # fmt: skip

    def forward(self, past: Tensor) -> Tensor:
        return self.body.forecast(past)


class _HazardModel(nn.Module):
    def __init__(self, problem: Problem, body: nn.Module) -> None:
        super().__init__()
        self.sensors = [tensors.scaled_values for tensors in problem.tensors]
        self.context = problem.spec.context
        self.bins = HorizonBins(problem.spec.horizon, 24)
        self.output = nn.Linear(WIDTH * len(problem.spec.variables), len(self.bins))
        self.layers = nn.Sequential(body, nn.Flatten(), nn.GELU(), nn.Dropout(0.1), self.output)

    def forward(self, chosen: IntArray) -> Tensor:
        past = torch.from_numpy(windows(self.sensors, chosen, self.context))
        return self.layers(past.nan_to_num(0).clamp(-10, 10))

    @torch.no_grad()
    def surface(self, chosen: IntArray) -> Values:
        self.eval()
        batches = np.array_split(chosen, max(len(chosen) // 64, 1))
        return torch.cat([self.bins.cumulative(self(batch)) for batch in batches]).numpy()


def _fit(model: _HazardModel, problem: Problem, steps: int, validation_rows: int, seed: int) -> None:
    train, validation = problem.split.train, problem.split.validation
    waits = [time_to_event(problem.tensors[s.series].events[s.rows, 0], problem.spec.horizon) for s in train]
    quiet, seen = (torch.from_numpy(np.concatenate(part)) for part in zip(*waits, strict=True))
    training_places, validation_places = places(train), places(validation)
    checked = evenly(len(validation_places), validation_rows)
    answers = span_outcomes(problem, validation).targets[checked]

    # Starting at the mean hazard spends none of the short budget on finding it.
    nn.init.constant_(model.output.bias, float(torch.logit(seen.sum() / (quiet.sum() + seen.sum()), 1e-6)))
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    rng, best, best_score = np.random.default_rng(seed), None, -1.0
    for batches in np.array_split(rng.integers(len(quiet), size=(steps, BATCH)), VALIDATIONS):
        model.train()
        for batch in batches:
            optimiser.zero_grad()
            survival_nll(
                model(training_places[batch]), model.bins.edges, quiet[batch], seen[batch]
            ).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        columns = by_horizon(model.surface(validation_places[checked]), answers)
        score = defined_mean(np.array([auroc(*column) for column in columns])) or 0.0
        if score >= best_score:
            best, best_score = copy.deepcopy(model.state_dict()), score
    model.load_state_dict(best)


def _train_and_score(
    body: type[_PatchTST | _ITransformer], problem: Problem, seed: int, effort: float
) -> dict[str, Any]:
    torch.manual_seed(seed)
    sensors = len(problem.spec.variables)
    model = _HazardModel(problem, body(problem.spec.context, sensors, seed))
    tokens = sensors * body.tokens_a_sensor
    steps = max(int(effort * min(TRAINING_TOKENS / tokens / BATCH, MOST_STEPS)), VALIDATIONS)
    _fit(model, problem, steps, int(effort * VALIDATION_TOKENS / tokens), seed)
    test = places(problem.split.test)
    rows = evenly(len(test), int(effort * min(TEST_TOKENS / tokens, MOST_TEST_ROWS)))
    return score_test_rows(problem, rows, model.surface(test[rows])) | {
        "budget": {"steps": steps, "batch": BATCH}
    }


def patchtst(problem: Problem, seed: int, effort: float = 1.0) -> dict[str, Any]:
    return _train_and_score(_PatchTST, problem, seed, effort)


def itransformer(problem: Problem, seed: int, effort: float = 1.0) -> dict[str, Any]:
    return _train_and_score(_ITransformer, problem, seed, effort)
