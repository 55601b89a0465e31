"""A study loads its model once."""

import subprocess
import sys

import harness
from harness.adapters.hf.loading import Pretrained
from harness.local import keep_loaded
from tests.tiny import save_model


def test_runs_share_a_model_only_inside_and_only_with_equal_weights(
    tiny_model, tmp_path, monkeypatch
):
    loads, load = [], Pretrained.load_model
    monkeypatch.setattr(Pretrained, "load_model", lambda self: loads.append(1) or load(self))
    other = save_model(tmp_path / "other", seed=1)

    def loads_for(model, seed, **options):
        loads.clear()
        brief = {"sample": True, "limit": 1, "max_new_tokens": 1, "metrics": ["f1"]}
        harness.run("personachat", str(model), seed=seed, **brief, **options)
        return len(loads)

    with keep_loaded():
        assert [loads_for(tiny_model, seed) for seed in (1, 2)] == [1, 0]
        assert loads_for(tiny_model, 3, dtype="bfloat16") == 1
        assert loads_for(other, 4, dtype="bfloat16") == 1
    assert loads_for(other, 5, dtype="bfloat16") == 1


def test_it_imports_without_torch():
    code = "import sys; from harness.local import keep_loaded; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
