import pytest

from harness.options import DataOptions
from harness.plugins import registry
from tests.lmedr.oracle import Oracle, make_bart
from tests.tiny import make_tokenizer


@pytest.fixture(scope="session")
def oracle():
    return Oracle()


@pytest.fixture(scope="session")
def published(oracle, tmp_path_factory):
    return oracle.save(tmp_path_factory.mktemp("published"))


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bart")
    make_bart(init_std=0.05).save_pretrained(folder)
    make_tokenizer(None).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def dialogues():
    return registry.TASKS.get("personachat").load(DataOptions(sample=True)).dialogues


@pytest.fixture(scope="session")
def rounds(dialogues):
    return [round_ for dialogue in dialogues[:2] for round_ in dialogue.rounds()]
