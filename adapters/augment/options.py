"""What `augment` takes."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.options import ApiOptions, DataOptions, DecodingOptions, ModelOptions, Settings


class AugmentationOptions(Settings):
    """Augmentation"""

    style: Literal["splice", "rewrite"] | None = Field(
        None,
        description="splice (the default): ask for a turn's number and a sentence. rewrite (the "
        "thesis's, and so --protocol paper's): ask for the whole dialogue.",
    )
    detector: Path | None = Field(
        None, description="A counterfactual detector. Default: the usual one, trained if need be."
    )
    nli: str | None = Field(None, description="The NLI model that labels the new pairs.")


class AugmentOptions(DecodingOptions, ApiOptions, ModelOptions, DataOptions, AugmentationOptions):
    """What `augment` takes."""
