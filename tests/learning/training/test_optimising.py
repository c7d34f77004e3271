import pytest
import torch
from sklearn.metrics import roc_auc_score

from kiteprior.learning.training.finetuning import blend_weights, validation_error


def test_validation_error_joins_brier_and_auroc_over_the_uncensored_cells():
    torch.manual_seed(0)
    logits, quiet, seen = torch.randn(200, 3), torch.randint(4, (200,)), torch.rand(200) < 0.5
    seen &= quiet < 3
    within = 1 - (1 - logits.sigmoid()).cumprod(-1)
    errors, aurocs = [], []
    for k in (1, 2, 3):
        answered = seen | (quiet >= k)
        truth, forecast = (seen & (quiet < k))[answered].float(), within[answered, k - 1]
        errors.append((forecast - truth).square())
        aurocs.append(roc_auc_score(truth, forecast))
    expected = (torch.cat(errors).mean() * (0.005 + 1 - sum(aurocs) / 3)).sqrt()
    assert validation_error(logits, torch.arange(4), quiet, seen).item() == pytest.approx(
        float(expected), rel=1e-4
    )


def test_the_blend_shares_a_tie_and_drops_a_poor_head():
    weights = blend_weights(torch.tensor([[0.1, 0.1, 0.5]]))
    assert weights[0].tolist() == pytest.approx([0.5, 0.5, 0], abs=1e-6)
