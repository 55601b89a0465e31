from random import Random

import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from harness.adapters.engine import Sampler
from harness.errors import RunError

DRAWS = 6000


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(0.5, 8, 0.75), (1.3, 0, 1.0), (1.0, 0, 0.6), (1.0, 99, 1.0)],
)
def test_draws_follow_the_distribution_that_transformers_defines(temperature, top_k, top_p):
    logits = torch.randn(1, 20, generator=torch.Generator().manual_seed(1))
    warped = TemperatureLogitsWarper(temperature)(None, logits)
    warped = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k or 20)(None, warped))
    expected = warped.softmax(-1)[0]

    sources = [Random(seed) for seed in range(DRAWS)]
    drawn = Sampler(temperature, top_k, top_p).choose(logits.expand(DRAWS, -1), sources)
    shares = torch.tensor(drawn).bincount(minlength=20) / DRAWS
    assert shares.tolist() == pytest.approx(expected.tolist(), abs=0.02)
    assert not shares[expected == 0].any()


def test_a_tiny_temperature_is_greedy():
    assert Sampler(1e-300).choose(torch.tensor([[1.0, 3.0, 2.0]]), [Random(0)]) == [1]


@pytest.mark.parametrize("sampler", [Sampler(), Sampler(1.0), Sampler(1.0, 2, 0.9)])
def test_broken_logits_are_an_error_and_not_a_reply(sampler):
    with pytest.raises(RunError, match="not finite"):
        sampler.choose(torch.tensor([[1.0, torch.nan, 2.0]]), [Random(0)])
