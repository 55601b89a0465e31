import random

import numpy as np
import pytest

from harness.adapters.engine import Role, tokens
from harness.adapters.engine.sequences import group_by_prefix
from harness.adapters.engine.tokens import positions_of
from harness.adapters.engine.tree import Tree


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_has_one_node_for_each_distinct_prefix(seed):
    rng = random.Random(seed)
    lists = [rng.choices([1, 2, 256], k=rng.randint(0, 7)) for _ in range(rng.randint(1, 30))]
    tree = Tree.of([tokens(ids) for ids in lists])

    assert len(tree) == len({tuple(ids[: n + 1]) for ids in lists for n in range(len(ids))})
    for ids, path in zip(lists, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == ids
        assert tree.positions[path].tolist() == list(range(len(ids)))
        for depth, node in enumerate(path):
            ancestors = [j for j in range(node + 1) if node < tree.ends[j]]
            assert ancestors == path[: depth + 1].tolist()


def test_equal_ids_in_different_roles_are_not_shared():
    assert len(Tree.of([tokens([7, 8]), tokens([7, 8], Role.USER)])) == 4


def test_user_positions_leave_out_the_instruction():
    spans = [tokens([5, 5, 5], Role.INSTRUCTION), tokens([6, 6], Role.USER), tokens([7])]
    sequence = np.concatenate([*spans, tokens([8], Role.USER)])
    assert positions_of(sequence).tolist() == [0, 1, 2, 0, 1, 5, 3]


def test_rounds_form_a_prefix_group_and_a_shared_preamble_does_not():
    first, second = [1] * 5 + [2] * 20, [1] * 5 + [3] * 20
    prompts = [first, second + [4] * 9, first + [4] * 9, second]
    groups = group_by_prefix([tokens(ids) for ids in prompts], alone=[False] * 4, most=4)
    assert [(group.members, group.size) for group in groups] == [([0, 2], 34), ([3, 1], 34)]
