"""What `harness validate` takes."""

from pathlib import Path

from pydantic import Field

from harness.options import ApiOptions, DataOptions, Names, ScoringOptions, Settings

DEFAULT_METRIC = "contradiction"
CONTROL_DIALOGUES = 50


class LabelOptions(Settings):
    """Labels and controls"""

    labels: str | Path | None = Field(
        None,
        description="decode, abc_eval, characterbench, or your own file: a run's turns.csv with a "
        "`label` column, or dialogues with a `label` on replies.",
    )
    run: Path | None = Field(None, description="The run folder whose turns.csv was labelled.")
    controls: bool = Field(
        False, description="Score the controls too. Without --labels, only they are scored."
    )
    task: str | None = Field(
        None,
        description="Gives the rubric, the estimator and the controls' dialogues. Default: the "
        "run's, else custom, and for the controls personachat unless --data is a file.",
    )
    threshold: float | None = Field(
        None, description="Mark a reply at this score or worse. It needs one metric in --metrics."
    )
    worst: int = Field(3, ge=0, description="How many misses, and false alarms, to quote.")
    out: Path | None = Field(
        None, description="The folder that keeps the scoring. Default: HARNESS_HOME/validations."
    )


class ValidateOptions(ApiOptions, ScoringOptions, DataOptions, LabelOptions):
    """Scoring"""

    limit: int | None = Field(
        None,
        ge=1,
        description="Use a fixed sample of N labelled dialogues, and the first N for the controls. "
        f"Default: all, and {CONTROL_DIALOGUES}.",
    )
    metrics: Names | None = Field(
        None,
        min_length=1,
        description="Names, separated by commas. Default: those of --run, else contradiction, "
        "with the grader where answers are known.",
    )

    @property
    def wants_controls(self) -> bool:
        return self.controls or self.labels is None
