"""`harness train`."""

import json
from itertools import product

from harness.cli.console import progress, say, show
from harness.cli.flags import JsonFlag, TaskFlag
from harness.cli.study import ModelsFlag, SeedsFlag
from harness.errors import HarnessError, InputError, RunError
from harness.training import api, processes


def train(
    task: TaskFlag,
    model: ModelsFlag,
    options: api.TrainOptions,
    seed: SeedsFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Train models on a task (see: harness list models). The same command resumes."""
    seeds: list[int | None] = [*dict.fromkeys(seed)] if seed else [None]
    grid = list(product(dict.fromkeys(model), seeds))
    if len(grid) > 1 and options.out:
        raise InputError("--out holds one checkpoint. Leave it out to train several.")
    trained, failed = [], 0
    for name, number in grid:
        given = options.given() | {"seed": number}
        stem, _, variant = name.partition("@")
        if len(seeds) > 1:  # each seed is a variant, which `run` finds as MODEL@seed1
            prefix = variant or options.name
            name, given["name"] = stem, f"{prefix}-seed{number}" if prefix else f"seed{number}"
        try:
            checkpoint = api.train(task, name, type(options).parse(given), progress)
        except HarnessError as error:
            if len(grid) == 1:
                raise
            failed += 1
            say(f"{name}, seed {number or 0}: {error}", "red")
            continue
        trained.append(checkpoint)
        if processes.is_main() and not as_json:
            show(str(checkpoint.path))
    if as_json and processes.is_main():
        found = [{"checkpoint": str(c.path)} | c.manifest.model_dump(mode="json") for c in trained]
        print(json.dumps(found if len(grid) > 1 else found[0], indent=2))
    if failed:
        raise RunError(f"{failed} of {len(grid)} trainings failed. The same command resumes them.")
