"""Imports bitsandbytes without letting it fetch code.

On some CPUs its import asks the `kernels` package to download a kernel from the Hub and run it.
That kernel is never used here, so the package is hidden meanwhile.
"""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def import_bitsandbytes() -> bool:
    """Whether it is installed."""
    if not find_spec("bitsandbytes"):
        return False
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    modules: dict[str, Any] = sys.modules
    kernels, modules["kernels"] = modules.get("kernels"), None
    try:
        import_module("bitsandbytes")
    finally:
        del modules["kernels"]
        if kernels:
            modules["kernels"] = kernels
    return True
