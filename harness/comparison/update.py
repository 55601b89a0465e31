"""`check --update`: writes a run as the baseline file, without losing what the file held."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.comparison.baseline import BASELINE, Baseline
from harness.comparison.check import open_finished
from harness.comparison.series import Quantity, RunLike
from harness.errors import InputError, RunError
from harness.util.atomic import require_replaceable


def update(
    run: RunLike, path: Path, metrics: Sequence[str] | None = None, replace: bool = False
) -> Baseline:
    """Write the run's baseline file, with all its metrics or those named.

    An earlier baseline gets new values. Only `replace` lets it lose a task, metric or dialogue.
    """
    require_replaceable(path, BASELINE)
    ours = open_finished(run)
    if not ours.results.complete:
        raise RunError(f"The run in {ours.path} is incomplete, so it cannot be a baseline.")
    names = list(dict.fromkeys(Quantity.named(name).base for name in metrics or ()))
    if missing := [name for name in names if name not in ours.results.metrics]:
        raise InputError(f"The run in {ours.path} did not measure {missing[0]}.")
    baseline = Baseline.of(ours, names)
    if not replace and path.is_file() and path.stat().st_size:
        _require_no_loss(path, baseline)
    baseline.write(path)
    return baseline


def _require_no_loss(path: Path, new: Baseline) -> None:
    advice = "It was left as it is. Choose another path, or add --replace to drop what it holds."
    try:
        old = Baseline.read(path)
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    if lost := list(_losses(old, new)):
        raise InputError(f"--update would take from {path} {' and '.join(lost)}. {advice}")


def _losses(old: Baseline, new: Baseline) -> Iterator[str]:
    if old.scope.task != new.scope.task:
        yield f"the baseline of another task, {old.scope.task}"
        return
    if old.scope.simulator != new.scope.simulator:
        yield f"its dialogues with other users ({old.scope.simulator or 'the recorded ones'})"
    else:
        # Dialogues that differ only in their instruction have one hash.
        gone = Counter(old.scope.dialogues) - Counter(new.scope.dialogues)
        if gone:
            yield f"{gone.total():,} of its {len(old.scope.dialogues):,} dialogues"
    if metrics := [name for name in old.metrics if name not in new.metrics]:
        yield f"its {', '.join(metrics)}"
