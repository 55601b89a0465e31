"""Takes an agent through an episode. Each kind of agent has its own switches, and its scores."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from parlai.agents.ir_baseline import ir_baseline
from parlai.core.message import Message
from parlai.core.torch_agent import TorchAgent
from parlai.core.torch_generator_agent import TorchGeneratorAgent
from parlai.core.torch_ranker_agent import TorchRankerAgent

_PROBE = {"context": "", "texts": ["hello , how are you ?"], "labels": []}
_ABSENT = object()


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def setting(fields: dict[str, Any], **values: Any) -> Iterator[None]:
    """Changes options, or an object's `vars`, for a while."""

    def apply(changes: Mapping[str, Any]) -> None:
        for key, value in changes.items():
            # Past `Opt`, which keeps a stack trace of every change for ever.
            if value is _ABSENT:
                dict.pop(fields, key, None)
            else:
                dict.__setitem__(fields, key, value)

    before = {key: fields.get(key, _ABSENT) for key in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


class Driver:
    """Drives any agent, and never shows it the label of the turn that it is asked for."""

    takes_decoding = False

    def __init__(self, agent: Any, given: Mapping[str, Any]) -> None:
        self.agent, self.given = agent, given

    def replies(self) -> bool:
        try:
            return self.reply(_PROBE, 0, {})["text"] is not None
        except Exception:
            return True  # if replies are needed, the run will fail with the reason

    def ranks(self) -> bool:
        try:
            return bool(self.rank(_PROBE, 0, ["i am fine .", "it is blue ."])["order"])
        except Exception:
            return True

    def reply(self, episode: Any, seed: int, decoding: Any) -> dict[str, Any]:
        act, truncated = self.play(episode, seed)
        return {"text": act.get("text"), "truncated": truncated, "cut_short": False}

    def rank(self, episode: Any, seed: int, candidates: list[str]) -> dict[str, Any]:
        """The candidates, best first, and their scores in that order if the agent shows them."""
        # ParlAI's baselines keep a file of replies here, and prefer it to what they are offered.
        with setting(vars(self.agent), label_candidates=_ABSENT):
            act, _ = self.play(episode, seed, label_candidates=list(candidates))
        order = list(act.get("text_candidates") or ())
        if not order and act.get("text") in candidates:
            order = [act["text"]]
        scores = act.get("sorted_scores", act.get("cand_scores"))
        return {"order": order, "scores": None if scores is None else list(map(float, scores))}

    def play(self, episode: Any, seed: int, **fields: Any) -> tuple[Any, bool]:
        """The agent's last act, and whether the episode was cut to fit."""
        reseed(seed)
        self.observe(episode, 0, **fields)
        return self.agent.act(), False

    def observe(self, episode: Any, start: int, **fields: Any) -> Any:
        """Shows the episode from exchange `start`, as a teacher would."""
        self.agent.reset()
        texts = episode["texts"][start:]
        texts[0] = "\n".join(filter(None, [episode["context"], texts[0]]))
        for label in episode["labels"][start:]:
            self.agent.observe(Message(text=texts.pop(0), eval_labels=[label], episode_done=False))
            self.pass_turn(label)
        return self.agent.observe(Message(text=texts[0], episode_done=True, **fields))

    def pass_turn(self, label: str) -> None:
        self.agent.act()  # it may keep its history here


class IrDriver(Driver):
    def pass_turn(self, label: str) -> None:
        pass  # it keeps its history as it observes, and acting would search its whole file

    def rank(self, episode: Any, seed: int, candidates: list[str]) -> dict[str, Any]:
        """Rank with the agent's scores noted, since it hides ties by sorting them by alphabet."""
        scores, score_match = {}, ir_baseline.score_match

        def noted(query: Any, text: str, *arguments: Any) -> Any:
            scores[text] = score_match(query, text, *arguments)
            return scores[text]

        with setting(vars(ir_baseline), score_match=noted):
            order = super().rank(episode, seed, candidates)["order"]
        return {"order": order, "scores": [scores[text] for text in order]}


class TorchDriver(Driver):
    def pass_turn(self, label: str) -> None:
        self.agent.self_observe(Message(text=label, episode_done=False))

    def play(self, episode: Any, seed: int, **fields: Any) -> tuple[Any, bool]:
        """Drop the oldest exchanges that do not fit, where ParlAI would cut the context."""

        def overflows(start: int) -> bool:
            return bool(self.observe(episode, start, **fields).get("context_truncate_rate"))

        if truncated := overflows(0):
            low, high = 0, len(episode["labels"])
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if overflows(middle) else (low, middle)
            self.observe(episode, low, **fields)
        reseed(seed)
        return self.agent.act(), truncated


class RankerDriver(TorchDriver):
    def replies(self) -> bool:
        return self.agent.eval_candidates in ("fixed", "vocab")

    def rank(self, episode: Any, seed: int, candidates: list[str]) -> dict[str, Any]:
        options = setting(self.agent.opt, eval_candidates="inline", return_cand_scores=True)
        with options, setting(vars(self.agent), eval_candidates="inline"):
            return super().rank(episode, seed, candidates)


class GeneratorDriver(TorchDriver):
    def __init__(self, agent: Any, given: Mapping[str, Any]) -> None:
        super().__init__(agent, given)
        self.takes_decoding = "inference" not in given
        for option in ("beam_size", "temperature", "topk", "topp"):
            if option in given and self.takes_decoding:
                raise ValueError(f"{option} is for ParlAI's own decoding: give inference too.")

    def replies(self) -> bool:
        return True

    def reply(self, episode: Any, seed: int, decoding: Any) -> dict[str, Any]:
        agent, options = self.agent, {}
        changes: dict[str, Any] = {"skip_generation": False, "rank_candidates": False}
        limit = agent.label_truncate or 256  # ParlAI's own
        if self.takes_decoding:
            steps = decoding["max_new_tokens"] + 1  # its last step is always the end token
            limit = min(steps, agent.label_truncate or steps)
            inference = "nucleus" if decoding["temperature"] else "greedy"
            options = {"inference": inference, "topp": decoding["top_p"], "beam_size": 1}
            changes.update(
                beam_size=1,
                label_truncate=limit,
                temperature=decoding["temperature"] or 1.0,
                _treesearch_factory=_with_top_k(agent._treesearch_factory, decoding["top_k"]),
            )
        with setting(vars(agent), **changes), setting(agent.opt, **options):
            act, truncated = self.play(episode, seed)
        tokens = act.get("metrics", {}).get("gen_n_toks")  # the start token is among them
        cut_short = tokens is not None and tokens.value() > limit
        return {"text": act.get("text"), "truncated": truncated, "cut_short": cut_short}

    def rank(self, episode: Any, seed: int, candidates: list[str]) -> dict[str, Any]:
        with setting(vars(self.agent), skip_generation=True, rank_candidates=True):
            return super().rank(episode, seed, candidates)


def _with_top_k(factory: Any, k: int) -> Any:
    """A search factory that applies top-k before top-p. ParlAI has only one or the other."""

    def make(*arguments: Any, **keywords: Any) -> Any:
        search = factory(*arguments, **keywords)
        select = search.select_paths

        def select_in_top_k(logprobs: torch.Tensor, *rest: Any) -> Any:
            least = logprobs.topk(min(k, logprobs.size(-1))).values[:, -1:]
            return select(logprobs.masked_fill(logprobs < least, -torch.inf), *rest)

        search.select_paths = select_in_top_k
        return search

    return make if k else factory


def drive(agent: Any, given: Mapping[str, Any]) -> Driver:
    if type(agent) is ir_baseline.IrBaselineAgent:
        return IrDriver(agent, given)
    kinds = (
        (TorchGeneratorAgent, GeneratorDriver),
        (TorchRankerAgent, RankerDriver),
        (TorchAgent, TorchDriver),
    )
    return next((ours for theirs, ours in kinds if isinstance(agent, theirs)), Driver)(agent, given)
