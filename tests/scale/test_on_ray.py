"""Runs the `inside_*.py` tests, each file in a network namespace of its own."""

import pytest

from tests.scale.namespace import run_inside


def test_a_cluster_of_our_own():
    run_inside("tests/scale/inside_own.py", "-m", "not cuda")


def test_a_cluster_of_two_nodes():
    run_inside("tests/scale/inside_joined.py")


@pytest.mark.cuda
def test_a_replica_gets_a_gpu():
    run_inside("tests/scale/inside_own.py", "-m", "cuda")
