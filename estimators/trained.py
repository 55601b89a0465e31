"""Opens a classifier that this package trained. Only `load` needs torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError, loading
from harness.options import ScoringOptions
from harness.training.checkpoint import Checkpoint

if TYPE_CHECKING:
    from .predictor import Predictor


@loading()
def verified(folder: str | Path, kind: str, noun: str) -> Checkpoint:
    """The checkpoint in `folder`, if it is whole and of this kind, which errors call `noun`."""
    checkpoint = Checkpoint(Path(folder).expanduser())
    if (method := checkpoint.manifest.recipe.method) != kind:
        raise InputError(f"{folder} is not a {kind} {noun}: it holds {method}.")
    checkpoint.verify()
    return checkpoint


@loading()
def load(checkpoint: Checkpoint, options: ScoringOptions) -> "Predictor":
    from harness.local.files import ModelFiles

    from .predictor import Predictor

    return Predictor(ModelFiles(str(checkpoint.path)), options)
