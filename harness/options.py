"""The core's options, declared once for the command line and the Python API.

A class's docstring is the heading under which `--help` lists its options. Plugins declare theirs in
classes of their own, which `harness.plugins.options` adds to these.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
)

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from harness.errors import InputError, explain, unknown

OptionKind = Literal["task", "metric", "provider", "training"]


class Settings(BaseModel):
    """Frozen, typed values that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    open_to: ClassVar[frozenset[OptionKind]] = frozenset()
    """The kinds of plugin option that a command takes if it takes these options."""

    @classmethod
    def parse(cls, values: Mapping[str, object], where: str = "") -> Self:
        """Validate a user's values. `where` names their source in the error."""
        prefix = f"{where}: " if where else ""
        for key in values:
            if key not in cls.model_fields:
                raise InputError(f"{prefix}{unknown('option', key, cls.model_fields)}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{prefix}Invalid {explain(error)}.") from None

    @classmethod
    def given_in(cls, other: Settings) -> dict[str, Any]:
        """The values that the user set in `other`, for the options that this class has."""
        names = other.model_fields_set & cls.model_fields.keys()
        return {name: value for name in names if (value := getattr(other, name)) is not None}

    @classmethod
    def of(cls, other: Settings) -> Self:
        """This class's part of a command's options. It is how a plugin reads its own."""
        return cls.parse(cls.given_in(other))

    def given(self) -> dict[str, Any]:
        """The options that the user set."""
        return self.given_in(self)


def shell_command(verb: str, options: Mapping[str, object]) -> str:
    """The `harness` command line that has these options, quoted for a shell."""
    words = ["harness", verb]
    for name, value in options.items():
        if value is None or value is False:
            continue
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words.append(",".join(map(str, value if isinstance(value, list | tuple) else [value])))
    return shlex.join(words)


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


def _check_ray_address(address: str) -> str:
    match = re.fullmatch(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[\w:.]+\]):([0-9]{1,5})", address)
    if address != "auto" and not (match and 0 < int(match[1]) < 1 << 16):
        raise ValueError("give auto or the head's HOST:PORT, and run this on a node of the cluster")
    return address


RayAddress = Annotated[str, AfterValidator(_check_ray_address)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Dtype = Literal["float32", "bfloat16", "float16"]


class DataOptions(Settings):
    """Data"""

    open_to = frozenset({"task"})

    data: Path | None = Field(
        None, description="A data folder or file. Default: HARNESS_DATA, else a verified download."
    )
    sample: bool = Field(False, description="Use the bundled, model-written dialogues.")
    limit: int | None = Field(None, ge=1, description="Use only the first N dialogues.")
    instructions: Path | None = Field(None, description="Another instruction template (Jinja).")


class ProtocolOptions(Settings):
    """Protocol"""

    protocol: Literal["default", "paper"] = Field(
        "default", description="paper: where our defaults differ from the papers, follow them."
    )


class DeviceOptions(Settings):
    """Model"""

    dtype: Dtype | None = Field(
        None, description="Default: float32 on a CPU, the checkpoint's on a GPU."
    )
    device: str | None = Field(None, description="cpu, cuda or cuda:N. Default: a GPU, if any.")


class LoadOptions(DeviceOptions, ProtocolOptions):
    """Model"""

    revision: str | None = Field(None, description="A branch, tag or commit on the Hub.")
    template: str | None = Field(
        None, description="vicuna, plain or a Jinja file. Default: the model's own, else plain."
    )
    context_window: int | None = Field(
        None, ge=2, description="Most tokens in a prompt and its reply. Default: the model's."
    )
    quantize: Literal["nf4", "none"] | None = Field(
        None, description="nf4: 4-bit weights. Default: as stored, or as the adapter was trained."
    )
    trust_remote_code: bool = Field(False, description="Run Python code that the model brings.")


class ModelOptions(LoadOptions):
    """Model"""

    open_to = frozenset({"provider"})

    batch_tokens: int | None = Field(None, ge=1, description="Most tokens in one forward pass.")
    train: bool = Field(False, description="Train the model first if it has no checkpoint yet.")


class Decoding(Settings):
    """Temperature is applied first, then top-k, then top-p."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    max_new_tokens: int = 100
    seed: int = 0


class DecodingOptions(Settings):
    """Decoding (default: the task's)"""

    temperature: float | None = Field(None, ge=0, description="0 is greedy.")
    top_p: float | None = Field(None, gt=0, le=1, description="1 keeps every token.")
    top_k: int | None = Field(None, ge=0, description="0 keeps every token.")
    max_new_tokens: int | None = Field(None, ge=1, description="Most tokens in a reply.")
    seed: int | None = Field(None, ge=0, description="Seeds sampling. Default: 0.")


class ScoringOptions(DeviceOptions, ProtocolOptions):
    """Scoring"""

    open_to = frozenset({"metric"})

    metrics: Names | None = Field(
        None, min_length=1, description="Names, separated by commas. Default: the task's."
    )
    judge: str | None = Field(
        None,
        description="The model that checks a character's rules, and rates replies from 1 to 10.",
    )
    rubric: Path | None = Field(None, description="Another rubric template for the judge (Jinja).")


class ApiOptions(Settings):
    """API models"""

    concurrency: int | None = Field(
        None, ge=1, le=512, description="Most requests in flight. Default: 48; to a function, 1."
    )
    timeout: float | None = Field(
        None, gt=0, le=86_400, description="Most seconds for one whole request. Default: 120."
    )
    max_cost: float | None = Field(
        None, gt=0, description="Stop, resumably, before spending more. It needs aliases' prices."
    )


class ScaleOptions(Settings):
    """Scale-out (local models; needs Ray)"""

    workers: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="Replicas of the model. Default: 1; on a cluster, one a GPU, else one a node.",
    )
    ray_address: RayAddress | None = Field(
        None, description="auto or HOST:PORT. Default: Ray is started on this machine alone."
    )

    @property
    def scales_out(self) -> bool:
        return self.ray_address is not None or (self.workers or 1) > 1


class OutputOptions(Settings):
    """Output"""

    out: Path | None = Field(
        None, description="The run folder. Default: one under HARNESS_HOME/runs, else ./runs."
    )
    name: str | None = Field(None, min_length=1, description="What to call the model in results.")


class SimulationOptions(Settings):
    """Simulated user"""

    user: str | None = Field(None, description="The model that plays the user. Required.")
    rounds: int = Field(8, ge=1, le=200, description="The agent's replies in each dialogue.")
    user_instructions: Path | None = Field(
        None, description="Another instruction template for the user (Jinja)."
    )
    user_temperature: float = Field(0.7, ge=0, description="0 is greedy.")
    user_max_tokens: int = Field(64, ge=1, description="Most tokens in a user's turn.")


# pydantic lists the fields of the last base first, and --help follows that order.
class ScoreOptions(OutputOptions, ApiOptions, ScoringOptions, DataOptions):
    """What `score` takes."""


class EvaluationOptions(DecodingOptions, ModelOptions, ScoreOptions):
    """What `run` and `simulate` have in common."""


class RunOptions(ScaleOptions, EvaluationOptions):
    """What `run` takes."""


class PromptOptions(DecodingOptions, ModelOptions, DataOptions):
    """What `prompts` takes."""


class SimulateOptions(EvaluationOptions, SimulationOptions):
    """What `simulate` takes."""


class ChatOptions(PromptOptions):
    """Chat"""

    dialogue: str | None = Field(
        None, description="The id of the dialogue whose instruction to use. Default: the first."
    )
