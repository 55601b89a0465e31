import json
import shutil

import pytest

from harness.plugins.options import with_plugins
from harness.training import api
from harness.training.api import TrainOptions

QUICK = {"sample": True, "max_steps": 3, "batch_size": 4, "learning_rate": 0.02, "warmup": 0}
QUICK_FLAGS = "--sample --max-steps 3 --batch-size 4 --learning-rate 0.02 --warmup 0"
RUN = "run --task custom --sample --limit 2 --metrics ppl,f1 --max-new-tokens 4 --json"


@pytest.fixture
def tiny(tiny_model, tmp_path):
    """A copy of the tiny model, under the alias `tiny`."""
    folder = shutil.copytree(tiny_model, tmp_path / "base")
    (tmp_path / "harness.toml").write_text(f"[models]\ntiny = {json.dumps(str(folder))}\n")
    return folder


@pytest.fixture(scope="session")
def _checkpoints(tiny_model, tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    for method in ("ft", "midi"):
        api.train(
            "custom",
            f"{method}-{tiny_model}",
            with_plugins(TrainOptions)(out=root / method, **QUICK),
        )
    return root


@pytest.fixture
def checkpoints(_checkpoints, tmp_path):
    """A folder with `ft` and `midi`, each trained briefly on the tiny model."""
    return shutil.copytree(_checkpoints, tmp_path / "trained")


def train(model, task="custom", **options):
    return api.train(task, model, with_plugins(TrainOptions)(**QUICK | options))


def weights_of(folder):
    from safetensors.torch import load_file

    return {
        f"{file.parent.relative_to(folder)}/{name}": weight
        for file in sorted(folder.rglob("adapter_model.safetensors"))
        for name, weight in load_file(file).items()
    }


def contents_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
