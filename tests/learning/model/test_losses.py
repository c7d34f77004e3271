import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kiteprior.learning.model.horizons import HorizonBins, bin_edges
from kiteprior.learning.model.losses import life_table_logits, sigreg, survival_nll, vicreg

HAZARDS = torch.tensor([0.1, 0.2, 0.5])


@pytest.mark.parametrize(
    ("edges", "quiet", "seen", "likelihood"),
    [
        ([0, 1, 2, 3], 0, True, 0.1),
        ([0, 1, 2, 3], 2, True, 0.9 * 0.8 * 0.5),
        ([0, 1, 2, 3], 3, False, 0.9 * 0.8 * 0.5),
        ([0, 1, 2, 3], 1, False, 0.9),
        ([0, 1, 2, 3], 0, False, 1),
        ([0, 1, 4, 6], 3, True, 0.9 * 0.8 * 0.8 * 0.2),
        ([0, 1, 4, 6], 5, False, 0.9 * 0.8**3 * 0.5),
    ],
)
def test_survival_likelihood(edges, quiet, seen, likelihood):
    loss = survival_nll(HAZARDS.logit(), torch.tensor(edges), torch.tensor(quiet), torch.tensor(seen))
    assert loss.item() == pytest.approx(-math.log(likelihood), abs=1e-5)


def test_surface_composes_the_hazards():
    assert HorizonBins(3, 3).cumulative(HAZARDS.logit()).tolist() == pytest.approx([0.1, 0.28, 0.64])


def test_life_table_recovers_a_constant_hazard():
    waits = torch.empty(20_000).geometric_(0.1, generator=torch.Generator().manual_seed(0)).long() - 1
    logits = life_table_logits(torch.tensor([0, 1, 3, 8]), waits.clamp(max=8), waits < 8)
    assert logits.sigmoid().tolist() == pytest.approx([0.1] * 3, abs=0.005)


@given(st.integers(1, 3000), st.integers(1, 60))
def test_bins_cover_the_horizon(horizon, most):
    edges = bin_edges(horizon, most)
    assert (edges[0], edges[-1], len(edges)) == (0, horizon, min(horizon, most) + 1)
    assert all(low < high for low, high in pairwise(edges))


def test_collapse_terms_prefer_an_isotropic_normal():
    torch.manual_seed(0)
    healthy, directions = torch.randn(512, 8), torch.randn(8, 32)
    for collapsed in (torch.ones(512, 8), healthy[:, :1].expand(-1, 8)):
        assert vicreg(collapsed) > 5 * vicreg(healthy)
        assert sigreg(collapsed, directions) > 5 * sigreg(healthy, directions)
