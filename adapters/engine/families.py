"""Groups prompts that are mostly one another's prefixes, such as the rounds of one dialogue."""

from collections.abc import Sequence
from dataclasses import dataclass

from .tokens import Tokens, common_prefix, prefix_order


@dataclass
class Family:
    members: list[int]
    size: int
    """Distinct tokens among the members."""
    longest: int


def find_families(prompts: Sequence[Tokens], alone: Sequence[bool]) -> list[Family]:
    """A family's replies all attend over all its tokens, so it must stay close to one chain.

    A prompt that is marked `alone` makes a family by itself.
    """
    families: list[Family] = []
    for index in prefix_order(prompts):
        prompt = prompts[index]
        if families and not (alone[index] or alone[families[-1].members[0]]):
            family = families[-1]
            previous = prompts[family.members[-1]]
            shared = common_prefix(previous, prompt)
            size, longest = family.size + len(prompt) - shared, max(family.longest, len(prompt))
            # Less sharing than this is a preamble, which the prefill computes once anyway.
            if 4 * shared >= 3 * min(len(previous), len(prompt)) and 2 * size <= 3 * longest:
                family.members.append(index)
                family.size, family.longest = size, longest
                continue
        families.append(Family([index], len(prompt), len(prompt)))
    return families
