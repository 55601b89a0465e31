"""LMEDR: BART with an entailment memory and a discourse memory (Chen et al., AAAI 2023)."""

from contextlib import suppress
from pathlib import Path

from harness.options import Settings
from harness.provider import Backend, Job, ModelSpec, Provider

PLAIN, AUGMENTED = "lmedr", "lmedr-aug"
QUERY, RESPONSE, LATENT, PERSONA = MARKERS = ("<query>", "<response>", "<latent>", "<persona>")

_TOKEN_LISTS = ("added_tokens.json", "special_tokens_map.json", "tokenizer_config.json")


def is_lmedr(folder: Path) -> bool:
    """The authors' configuration is plain BART's, so only their added tokens tell them apart."""
    marks = {"config.json": b'"Lmedr"'} | dict.fromkeys(_TOKEN_LISTS, f'"{LATENT}"'.encode())
    found = set()
    for name, mark in marks.items():
        with suppress(OSError):
            if mark in (content := (folder / name).read_bytes()):
                found.add("marked")
            if name == "config.json" and b'"bart"' in content:
                found.add("bart")
    return found == {"marked", "bart"}


def _open(spec: ModelSpec, job: Job) -> Provider:
    from .named import NamedLmedr
    from .provider import LmedrProvider

    if spec.model in (PLAIN, AUGMENTED):
        return NamedLmedr(spec, job)
    return LmedrProvider(spec)


BACKEND = Backend(
    names={
        PLAIN: "LMEDR, trained on PersonaChat and Dialogue NLI (see: harness train)",
        AUGMENTED: "LMEDR, trained on their counterfactual augmentation (see: harness augment)",
    },
    claims=lambda name: name in (PLAIN, AUGMENTED) or is_lmedr(Path(name).expanduser()),
    open=_open,
    local=True,
    training_options=Settings,  # it can be trained, and adds no options
)
