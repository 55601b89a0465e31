"""Scores and continues token sequences, computing each shared prefix once.

The engine knows nothing of dialogues. It finds what its sequences have in common by itself, so it
stays right when a chat template rewrites earlier turns or when history is cut.
"""

from .engine import Engine
from .requests import Continuation, GenerationRequest, PrefixCache, SamplingParams
from .sampling import Sampler
from .tokens import Role, Tokens, tokens

__all__ = [
    "Continuation",
    "Engine",
    "GenerationRequest",
    "PrefixCache",
    "Role",
    "Sampler",
    "SamplingParams",
    "Tokens",
    "tokens",
]
