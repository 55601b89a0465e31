"""`harness train-estimator`."""

from typing import TYPE_CHECKING, Annotated

import typer

from harness.classifier import CLASSIFIERS, ClassifierOptions
from harness.cli.console import progress, say, show, show_table
from harness.cli.flags import JsonFlag
from harness.data import config
from harness.training import processes
from harness.training.schedule import with_file_defaults

if TYPE_CHECKING:
    from harness.training.checkpoint import Checkpoint


def train_estimator(
    options: ClassifierOptions,
    task: Annotated[str | None, typer.Option(help="See: harness list tasks.")] = None,
    kind: Annotated[
        str, typer.Option(help="consistency, nli (on Dialogue NLI) or counterfactual (on AMCD).")
    ] = "consistency",
    as_json: JsonFlag = False,
) -> None:
    """Train a scorer. The same command resumes an interrupted training."""
    where = f"{config.CONFIG_FILE}, [estimator]"
    options = with_file_defaults(options, config.section("estimator"), where)
    checkpoint = CLASSIFIERS.get(kind).train(task, options, progress)
    if not processes.is_main():
        return
    if as_json:
        print(checkpoint.manifest.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _show(checkpoint)
    say(f"Saved in {checkpoint.path}", "dim")


def _show(checkpoint: Checkpoint) -> None:
    from harness.stats.formatting import MISSING

    from .quality import PLOTS, Quality

    recipe, quality = checkpoint.manifest.recipe, Quality.of(checkpoint)
    show(f"{recipe.method} on {recipe.family}, from {recipe.base.model}", "bold")
    show(f"{quality.examples:,} held-out examples\n")
    estimates = {"AUC": quality.auc, "Brier score": quality.brier, "Accuracy": quality.accuracy}
    if quality.f1:
        estimates["F1"] = quality.f1
    rows = [
        [name, f"{e.value:.3f}", MISSING if e.low is None else f"{e.low:.3f} to {e.high:.3f}"]
        for name, e in estimates.items()
    ]
    rows.append(["Calibration error", f"{quality.calibration_error:.3f}", MISSING])
    show_table(["Measure", "Value", "95% interval"], rows, numbers=2)
    show(f"\nROC and calibration curves: {checkpoint.path / PLOTS}")
