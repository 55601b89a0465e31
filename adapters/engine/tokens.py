"""Token sequences in which each token has a role.

The role lives in the high bits of the token's id, so two sequences share a prefix only where both
ids and roles agree. Ordinary models use `AGENT` throughout, which leaves the ids as they are.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]

_ID_BITS = 28


class Role(IntEnum):
    AGENT = 0
    USER = 1
    """Sees no `INSTRUCTION` token, and counts its position as if there were none."""
    INSTRUCTION = 2


def tokens(ids: Sequence[int], role: Role = Role.AGENT) -> Tokens:
    return np.array(ids, np.int32) | np.int32(role << _ID_BITS)


def ids_of(sequence: Tokens) -> Tokens:
    return sequence & np.int32((1 << _ID_BITS) - 1)


def roles_of(sequence: Tokens) -> Tokens:
    return sequence >> np.int32(_ID_BITS)


def positions_of(sequence: Tokens) -> Tokens:
    roles = roles_of(sequence)
    positions = np.arange(len(sequence), dtype=np.int32)
    if roles.any():
        positions -= (roles == Role.USER) * np.cumsum(roles == Role.INSTRUCTION, dtype=np.int32)
    return positions


def may_see(query_roles: Tokens, key_roles: Tokens) -> NDArray[np.bool_]:
    """Whether each query's role lets it attend to each key."""
    return np.asarray((query_roles != Role.USER) | (key_roles != Role.INSTRUCTION))


def common_prefix(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    differences = (first[:length] != second[:length]).nonzero()[0]
    return int(differences[0]) if len(differences) else length


def prefix_order(sequences: Sequence[Tokens]) -> list[int]:
    """An order in which sequences with a common prefix are neighbours."""
    return sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
