"""Finds the labels that the options name: a public set, a run's table, or a file of dialogues."""

from pathlib import Path

from harness.agreement import own
from harness.agreement.labels import LabelledSet
from harness.agreement.options import ValidateOptions
from harness.agreement.public import PUBLIC
from harness.data.files import is_on_disk, read_text
from harness.data.records import find_header
from harness.errors import InputError, nearest
from harness.options import DataOptions
from harness.plugins.job import load_job
from harness.store.manifest import MANIFEST
from harness.store.reader import Run


def labelled_run(options: ValidateOptions) -> Run | None:
    """The run that --run names, or else the one in whose folder the table of labels lies."""
    file = None if options.labels in (None, *PUBLIC) else Path(str(options.labels)).expanduser()
    if options.run and not file:
        raise InputError("--run goes with --labels FILE: that run's turns.csv, with its labels.")
    if not file:
        return None
    if not is_on_disk(str(file)):
        hint = "".join(f" Did you mean {name}?" for name in nearest(str(file), PUBLIC))
        raise InputError(f"{file} is neither a file nor one of {', '.join(PUBLIC)}.{hint}")
    if options.run:
        return Run(options.run.expanduser())
    header = find_header(read_text(file).split("\n"), file, ["response"])
    if not (header and "round" in header[2]):
        return None
    if not (file.parent / MANIFEST).exists():
        raise InputError(f"{file} labels the turns of a run. Name that run's folder with --run.")
    return Run(file.parent)


def labelled_sets(options: ValidateOptions, run: Run | None, task: str) -> list[LabelledSet]:
    """The labels within --limit. Each set has both faulty and fine replies."""
    sets = [labels.subset(options.limit) for labels in _read(options, run, task)]
    for labels in sets:
        labels.require_both_classes()
    return sets


def _read(options: ValidateOptions, run: Run | None, task: str) -> list[LabelledSet]:
    if options.labels is None:
        return []
    if options.labels in PUBLIC:
        return PUBLIC[str(options.labels)](options.data)
    file = Path(options.labels).expanduser()
    if run:
        run.verify()
        return [own.read_turns(file, run)]
    dataset = load_job(task, DataOptions(data=file, instructions=options.instructions)).dataset
    return [own.read_dialogues(file, dataset)]
