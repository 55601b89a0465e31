import pytest

from harness.plugins import registry
from tests.comparison.runs import RATING


@pytest.fixture
def rating(register):
    register(registry.METRICS, "rating", RATING)
