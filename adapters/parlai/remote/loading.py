"""Makes an agent as ParlAI's own scripts do, and refuses what they would let pass in silence."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NoReturn

from parlai.core.agents import create_agent
from parlai.core.params import ParlaiParser
from parlai.core.torch_agent import TorchAgent

from .drivers import Driver, drive, reseed
from .sources import Sources

_ZOOS = ("zoo:", "models:")
_SPECIAL_TOKENS = 4


class _Parser(ParlaiParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}.")


def load(name: str, options: dict[str, Any]) -> tuple[Driver, dict[str, Any]]:
    sources, device = Sources(), options.pop("device", None)
    is_file = name.startswith((*_ZOOS, "/", ".", "~")) or Path(f"{name}.opt").exists()
    given = {
        key: str(Path(value).expanduser()) if str(value).startswith("~/") else value
        for key, value in {"model_file" if is_file else "model": name, **options}.items()
    }
    reseed(0)
    agent = create_agent(_parse(given, device))
    if isinstance(agent, TorchAgent) and len(agent.dict) <= _SPECIAL_TOKENS:
        raise ValueError("it is untrained. Name its model file, as in parlai:path/to/model.")
    driver = drive(agent, given)
    return driver, {
        "agent": f"{type(agent).__module__}:{type(agent).__name__}",
        "options": options,
        "replies": driver.replies(),
        "ranks": driver.ranks(),
        "takes_decoding": driver.takes_decoding,
        "files": sources.files(agent, given),
    }


def _parse(given: dict[str, Any], device: str | None) -> Any:
    for key, value in given.items():
        # ParlAI would go on with random weights or an empty dictionary.
        names_file = key.endswith("_file") or key == "init_model"
        if names_file and not str(value).startswith(_ZOOS) and not Path(str(value)).exists():
            raise ValueError(f"{value} does not exist.")
    try:
        opt = _Parser(add_parlai_args=True, add_model_args=True).parse_kwargs(**given)
    except KeyError as error:
        raise ValueError(f"it lacks an option. {error.args[0]}.") from None
    # Set as overrides, or a model file's own options would win.
    overrides: dict[str, Any] = {"datatype": "valid", "batchsize": 1, "interactive_mode": False}
    if device == "cpu":
        overrides["no_cuda"] = True
    elif device:
        overrides.update(no_cuda=False, gpu=int(device.partition(":")[2] or 0))
    if "fixed_candidates_path" in given:
        overrides["eval_candidates"] = given.get("eval_candidates", "fixed")
    # ParlAI caches a ranker's encodings by file name, so they would outlive new weights.
    overrides["fixed_candidate_vecs"] = given.get("fixed_candidate_vecs", "replace")
    opt.update(overrides)
    opt["override"].update(overrides)
    return opt
