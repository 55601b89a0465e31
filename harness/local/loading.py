"""Loads a model's parts with transformers. Nothing that a model brings is run unless asked for."""

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoTokenizer

from harness.errors import HarnessError, InputError
from harness.local.allocator import configure_allocator
from harness.local.files import ModelFiles
from harness.local.pipeline import is_rebuilt, restored
from harness.util.imports import collection_paused, hidden


class Loader:
    def __init__(self, files: ModelFiles, trust_remote_code: bool) -> None:
        configure_allocator()
        self.files = files
        self.arguments: dict[str, Any] = {
            "revision": files.revision,
            "trust_remote_code": trust_remote_code,
        }

    def config(self) -> Any:
        with self.loading("configuration"):
            return AutoConfig.from_pretrained(self.files.name, **self.arguments)

    def tokenizer(self) -> Any:
        """Load the tokenizer that gives the tokens on which the model was trained."""
        tokenizer = self.stock_tokenizer()
        with self.loading("tokenizer"):
            return restored(tokenizer, self.files) if is_rebuilt(tokenizer) else tokenizer

    def stock_tokenizer(self) -> Any:
        """Load the tokenizer as transformers builds it."""
        with self.loading("tokenizer"):
            # Where mistral_common is installed, transformers would wrap that in place of the
            # model's tokenizer files, and it takes neither a chat template nor special tokens.
            tokenizer = AutoTokenizer.from_pretrained(
                self.files.name, mistral_format=False, **self.arguments
            )
        # Without its files, transformers may build a tokenizer that has only special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{self.files.name} has no tokenizer files.")
        return tokenizer

    def model(self, auto: Any, dtype: torch.dtype, device: torch.device, **extra: Any) -> Any:
        """Load the weights with `auto`, a transformers class. A missing weight is an error."""
        with self.loading("weights"):
            model, report = auto.from_pretrained(
                self.files.name,
                dtype=dtype,
                device_map=device,
                weights_only=True,
                output_loading_info=True,
                **self.arguments,
                **extra,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.files.name} lacks {len(missing)} of its weights, such as {missing[0]}. "
                "They would be random."
            )
        return model

    @contextmanager
    def loading(self, part: str) -> Iterator[None]:
        # Else transformers asks the Hub, in the background, to convert a .bin checkpoint.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        transformers.logging.disable_progress_bar()
        try:
            with collection_paused():  # most of the time goes into importing the model's code
                yield
        except HarnessError:
            raise
        except Exception as error:  # each file format fails with errors of its own
            reason = str(error).strip().partition("\n")[0]
            if "trust_remote_code" in str(error):
                reason = "it brings its own Python code. If you trust it, pass --trust-remote-code."
            elif isinstance(error, pickle.UnpicklingError):
                reason = "the file is damaged, or holds pickled objects, which are never run."
            raise InputError(f"Cannot load the {part} of {self.files.name}: {reason}") from error


def import_bitsandbytes() -> bool:
    """Import bitsandbytes without letting it fetch code, and return whether it is installed.

    On some CPUs its import has the `kernels` package download a kernel from the Hub and run it.
    That kernel is never used here, so the package is hidden meanwhile.
    """
    if not find_spec("bitsandbytes"):
        return False
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    with hidden("kernels"):
        import_module("bitsandbytes")
    return True
