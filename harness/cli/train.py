"""`harness train`."""

from harness.cli.console import progress, show
from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag
from harness.training.trainable import TrainOptions


def train(
    task: TaskFlag, model: ModelFlag, options: TrainOptions, as_json: JsonFlag = False
) -> None:
    """Train ft-BASE, midi-BASE or lmedr on a task. The same command resumes after a stop."""
    import json

    from harness.training import api, processes

    checkpoint = api.train(task, model, options, progress)
    if not processes.is_main():
        return
    if as_json:
        manifest = checkpoint.manifest.model_dump(mode="json")
        print(json.dumps({"checkpoint": str(checkpoint.path)} | manifest, indent=2))
    else:
        show(str(checkpoint.path))
