"""Opens a classifier that this package trained."""

from pathlib import Path

from harness.errors import InputError, loading
from harness.options import ScoringOptions
from harness.training.checkpoint import Checkpoint

from .encoding import PassageEncoder
from .lazy import LazyClassifier


@loading()
def verified(folder: str | Path, kind: str, noun: str) -> Checkpoint:
    """The checkpoint in `folder`, if it is whole and of this kind, which errors call `noun`."""
    checkpoint = Checkpoint(Path(folder).expanduser())
    if (method := checkpoint.manifest.recipe.method) != kind:
        raise InputError(f"{folder} is not a {kind} {noun}: it holds {method}.")
    checkpoint.verify()
    return checkpoint


@loading()
def load(checkpoint: Checkpoint, options: ScoringOptions) -> LazyClassifier:
    from harness.local.files import ModelFiles

    return LazyClassifier(ModelFiles(str(checkpoint.path)), options)


@loading()
def encoder(classifier: LazyClassifier) -> PassageEncoder:
    """The classifier's tokenizer and window, without its weights."""
    from harness.local.loading import Loader

    return PassageEncoder(Loader(classifier.files, trust_remote_code=False).tokenizer())
