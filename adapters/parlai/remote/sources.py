"""Finds the files that an agent is made of, so that a change to any of them makes a new run."""

from __future__ import annotations

import glob
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_NOT_THE_AGENTS = {*map(Path, [*_INSTALLED, "/proc", "/sys", "/etc"]), Path(__file__).parent}
_SHARED_FOLDERS = ("datapath", "parlai_home", "download_path")


class Sources:
    """Watches what is opened from now on: an agent can read files that no option names."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._watching = True
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._watching and event == "open" and not isinstance(arguments[0], int):
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (self._written if writes else self._read).add(os.fsdecode(arguments[0]))

    def files(self, agent: Any, given: Mapping[str, Any]) -> list[str]:
        self._watching = False
        loaded = list(sys.modules.values())
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in loaded)
        used = {
            path
            for path in (Path(name).absolute() for name in [*self._read, *modules] if name)
            if path.suffix != ".pyc" and _NOT_THE_AGENTS.isdisjoint(path.parents)
        }
        # An agent that is installed in the environment still counts.
        classes = (sys.modules[kind.__module__] for kind in type(agent).__mro__)
        used.update(Path(str(m.__file__)) for m in classes if getattr(m, "__file__", None))
        used.update(_named(agent.opt, given))
        written = {Path(name).resolve() for name in self._written}
        return sorted({str(p.resolve()) for p in used if p.is_file()} - set(map(str, written)))


def _named(opt: Mapping[str, Any], given: Mapping[str, Any]) -> Iterator[Path]:
    """What the options name. Native code reads files unseen, and the zoo is in the environment."""
    for key, value in opt.items():
        if not value or not isinstance(value, str) or not os.path.exists(value):  # noqa: PTH110
            continue
        path = Path(value)
        yield path
        if key in ("model_file", "init_model"):
            yield from path.parent.glob(f"{glob.escape(path.name)}.opt")
            yield from path.parent.glob(f"{glob.escape(path.name)}.dict*")
        if key in given and key not in _SHARED_FOLDERS and path.is_dir():
            yield from path.rglob("*")
