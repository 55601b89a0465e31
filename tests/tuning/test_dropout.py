import pytest
import torch

from harness.adapters.tuning.lora import Dropout


@pytest.mark.parametrize("p", [0.05, 0.5, 0.9])
def test_it_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    ones = torch.ones(3, 33_333, 4, requires_grad=True)
    out = Dropout(p)(ones)
    assert (out == 0).float().mean((0, 1)).tolist() == pytest.approx([p] * 4, abs=0.006)
    assert out.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    out.sum().backward()
    assert torch.equal(ones.grad, out)


def test_it_follows_the_seed_and_is_off_in_evaluation():
    ones, dropout, outputs = torch.ones(7, 9), Dropout(0.5), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        outputs.append(dropout(ones).tolist())
    assert outputs[0] == outputs[1] != outputs[2]
    assert torch.equal(dropout.eval()(ones), ones)
