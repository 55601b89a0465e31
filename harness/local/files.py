"""A model's files, in a folder or on the Hub."""

import json
import re
from functools import cached_property
from pathlib import Path

from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

from harness.data.files import read_text
from harness.errors import InputError
from harness.hashing import fingerprint_files

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")

# Some mirrors are set up with a timeout of decades, which overflows when httpx2 connects.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 60 * 60)


class ModelFiles:
    """On the Hub, the first file pins the commit, so that all the others belong to it."""

    def __init__(self, name: str, revision: str | None = None, marker: str = "config.json") -> None:
        """`marker` is the file without which this is not a model."""
        folder = Path(name).expanduser()
        self.is_local = folder.exists() or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)
        self.name, self.revision = str(folder) if self.is_local else name, revision
        if self.is_local and not folder.is_dir():
            raise InputError(f"The model folder {name} does not exist.")
        if not (path := self.find(marker)):
            raise InputError(
                f"{name} is not a model: no {marker} was found in this folder."
                if self.is_local
                else f"Could not get {marker} of {name} from the Hub: there is no such model, "
                "or the Hub cannot be reached. See: harness list models"
            )
        self.marker = path
        self.revision = None if self.is_local else path.parent.name

    def find(self, file: str) -> Path | None:
        if self.is_local:
            path = Path(self.name, file)
            return path if path.is_file() else None
        try:
            return Path(hf_hub_download(self.name, file, revision=self.revision))
        except EntryNotFoundError:
            return None
        except GatedRepoError:
            raise InputError(
                f"{self.name} is gated. Accept its terms on the Hub, then run: hf auth login"
            ) from None
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.name!r} is not a folder, an alias (see: harness list models), or a model "
                f"that the Hub will give: {str(error).splitlines()[0]}"
            ) from None

    @cached_property
    def weights(self) -> list[Path]:
        """The files that transformers will load. They are downloaded if need be."""
        for name in _WEIGHTS:
            if whole := self.find(name):
                return [whole]
            if index := self.find(f"{name}.index.json"):
                shards = sorted(set(json.loads(read_text(index))["weight_map"].values()))
                paths = {shard: self.find(shard) for shard in shards}
                if missing := [shard for shard, path in paths.items() if not path]:
                    raise InputError(f"{self.name} lacks {missing[0]}.")
                return [path for path in paths.values() if path]
        raise InputError(f"{self.name} has no weights: neither {' nor '.join(_WEIGHTS)}.")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights and the configuration."""
        return fingerprint_files([*self.weights, self.marker])
