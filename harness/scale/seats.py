"""How many workers a cluster gets, and what each of them reserves."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Seats(NamedTuple):
    workers: int
    cpus: int
    gpus: int


def share_out(nodes: Sequence[Mapping[str, float]], workers: int | None, on_gpus: bool) -> Seats:
    """`nodes` has each node's free resources. By default, a worker for each GPU, else each node."""
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    if on_gpus:
        return Seats(workers or max(1, sum(int(node.get("GPU", 0)) for node in nodes)), 1, 1)
    workers = workers or max(1, sum(map(bool, cpus)))
    # A worker cannot span nodes, so an even share of the total may fit nowhere.
    shares = range(1, max(cpus, default=0) + 1)
    fitting = (share for share in shares if sum(n // share for n in cpus) >= workers)
    return Seats(workers, max(fitting, default=1), 0)
