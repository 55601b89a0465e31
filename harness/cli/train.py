"""`harness train`."""

import json

from harness.cli.console import progress, show
from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag
from harness.training import api, processes


def train(
    task: TaskFlag, model: ModelFlag, options: api.TrainOptions, as_json: JsonFlag = False
) -> None:
    """Train a model on a task (see: harness list models). The same command resumes it."""
    checkpoint = api.train(task, model, options, progress)
    if not processes.is_main():
        return
    if as_json:
        manifest = checkpoint.manifest.model_dump(mode="json")
        print(json.dumps({"checkpoint": str(checkpoint.path)} | manifest, indent=2))
    else:
        show(str(checkpoint.path))
