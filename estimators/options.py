"""The options of the metrics that a classifier scores."""

from pathlib import Path

from pydantic import Field

from harness.options import Dtype, Names, Settings


class ScorerOptions(Settings):
    """Scoring"""

    estimator: Path | None = Field(
        None, description="A consistency estimator. Default: the one trained for this data set."
    )
    nli: str | None = Field(None, description="The NLI model behind contradiction and c_score.")
    embedder: str | None = Field(
        None, description="The sentence encoder that picks the pairs for the NLI model."
    )
    nli_labels: Names | None = Field(
        None, description="The NLI model's labels in order, if it does not name them."
    )
    force_nli: bool = Field(False, description="Use the NLI model even if it fails its probe.")
    scorer_dtype: Dtype | None = Field(
        None, description="For these models. Default: float32, or score's --dtype."
    )
