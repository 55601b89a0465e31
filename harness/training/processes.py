"""The processes that `torchrun` or `accelerate launch` started. Usually there is only this one."""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main() -> bool:
    """Whether this is the process that writes files and messages."""
    return os.environ.get("RANK", "0") == "0"


def join(device_name: str | None) -> torch.device:
    """Meet the other processes, if any, and give this one's device. Call it before `claim`."""
    from accelerate import PartialState

    from harness.local.device import choose_device

    if not is_main():
        logging.getLogger("harness").setLevel(logging.ERROR)
    device = choose_device(device_name)
    return PartialState(cpu=device.type == "cpu").device if count() > 1 else device


def wait_for_all() -> None:
    if count() > 1:
        from accelerate import PartialState

        PartialState().wait_for_everyone()
