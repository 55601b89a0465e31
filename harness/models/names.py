"""From a model's name to its provider."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from harness.data import config
from harness.data.files import is_on_disk
from harness.errors import InputError, nearest, unknown
from harness.options import ApiOptions, DecodingOptions, ModelOptions, Settings
from harness.plugins import registry
from harness.plugins.options import with_plugins
from harness.provider import Identity, Job, ModelSpec, Provider, Remote

log = logging.getLogger(__name__)

Model = str | PathLike[str] | Callable[..., Any]
"""A model as Python programs give it: by its name, by its folder, or as a function."""

PYTHON = "python:"
FUNCTIONS: WeakValueDictionary[str, Callable[..., Any]] = WeakValueDictionary()
"""The functions that this program has given as models, by their names."""
_KEPT: dict[int, Callable[..., Any]] = {}


def model_name(model: Model) -> str:
    """The name under which a model can be opened. A function's holds while the caller keeps it."""
    if isinstance(model, str | PathLike):
        return str(model)
    if not callable(model):
        raise InputError(
            f"A model is a name, a folder or a function, not a {type(model).__name__}."
        )
    if not type(model).__weakrefoffset__:  # an object with slots, which has to be kept
        model = _KEPT.setdefault(id(model), partial(model))
    inner = model.func if isinstance(model, partial) else model
    named = inner if hasattr(inner, "__name__") else type(inner)
    name = first = f"{PYTHON}{getattr(named, '__module__', 'builtins')}:{named.__name__}"
    for number in count(2):  # a bot and its judge may both be lambdas
        if FUNCTIONS.setdefault(name, model) == model:
            break
        name = f"{first}-{number}"
    FUNCTIONS[name] = model  # an equal bound method may be dropped sooner than this one
    return name


def aliases() -> dict[str, ModelSpec]:
    """The back ends' aliases, then those of `harness.toml`, which may build on or replace them."""
    known = {
        name: spec
        for backend in registry.BACKENDS.all().values()
        for name, spec in backend.aliases.items()
    }
    for name, entry in config.section("models").items():
        where = f"{config.CONFIG_FILE}, [models.{name}]"
        spec = with_plugins(ModelSpec).parse(
            entry if isinstance(entry, dict) else {"model": entry}, where
        )
        if spec.model in known:
            base = known[spec.model]
            spec = _updated(base, spec.given() | {"model": base.model})
        known[name] = spec
    return known


def resolve(name: str, options: Settings | None = None) -> ModelSpec:
    """Expand an alias. Model options that the user set in `options` win over the alias's."""
    spec = aliases().get(name) or ModelSpec(model=name)
    if not options:
        return spec
    return _updated(
        spec, with_plugins(ModelOptions).given_in(options) | ApiOptions.given_in(options)
    )


def _updated(spec: ModelSpec, changes: dict[str, Any]) -> ModelSpec:
    return with_plugins(ModelSpec).model_construct(**spec.given() | changes)


def open_model(spec: ModelSpec, job: Job) -> Provider:
    stem, _, variant = spec.model.rpartition("@")
    if stem and not is_on_disk(spec.model):  # a trained variant, as in ft-BASE@seed1
        trained = resolve(stem, spec)
        if any(
            registry.BACKENDS.where(lambda b: bool(b.training_options and b.claims(trained.model)))
        ):
            options = job.options.model_copy(update={"name": variant})
            return open_model(trained, replace(job, options=options))
    backends = registry.BACKENDS.all().values()
    names = [*aliases(), *(name for backend in backends for name in backend.names)]
    # A bare word can be a Hub id, as gpt2 is, but next to a known name it is a typo.
    typo = "/" not in spec.model and not is_on_disk(spec.model) and nearest(spec.model, names)
    claiming = registry.BACKENDS.where(lambda backend: backend.claims(spec.model))
    for backend in sorted(claiming, key=lambda backend: backend.fallback):
        if not (backend.fallback and typo):
            if backend.fallback:
                _require_local(spec)
            return _metered(backend.open(spec, job), spec, job)
    raise unknown("model", spec.model, names)


def _metered(provider: Provider, spec: ModelSpec, job: Job) -> Provider:
    """The provider, which now counts what it costs together with the job's other models."""
    if hasattr(provider, "spending"):
        provider.spending = job.spending
    if spec.max_cost is None or not isinstance(provider, Remote):
        return provider
    if spec.model.startswith(PYTHON):
        log.warning("--max-cost cannot see what %s itself spends.", spec.model)
    elif not hasattr(provider, "spending"):
        raise InputError(f"--max-cost cannot count what {spec.model} costs.")
    elif spec.price is None:
        raise InputError(
            f"--max-cost needs the price of {spec.model}. Give it an alias in {config.CONFIG_FILE} "
            "with price = { input = ..., output = ... } for a million tokens (0 if it is free)."
        )
    return provider


def _require_local(spec: ModelSpec) -> None:
    """Refuse a server's settings or a single file, where a local model's folder is expected."""
    name = spec.model
    if spec.base_url or spec.api_key_env or spec.parameters:
        raise InputError(
            f"{name} has a server's settings, but is not an API model. "
            f'In {config.CONFIG_FILE}, write model = "openai:{name}".'
        )
    path = Path(name).expanduser() if is_on_disk(name) else None
    if name.lower().endswith(".gguf") and not (path and path.is_dir()):
        raise InputError(
            f"{name} is a GGUF file, which is not loaded directly. Serve it with llama.cpp or "
            "Ollama, set OPENAI_BASE_URL to the server's address, and use openai:NAME as the model."
        )
    if path and path.is_file() and path.suffix == ".py":
        raise InputError(f"Name the function in {name} that replies, as in python:{name}:reply.")
    if path and path.is_file():
        raise InputError(
            f"{name} is a file, and a local model is a folder. Name the folder that holds the "
            "model's config.json. For a file of replies, use harness score."
        )


def open_second_model(name: str, job: Job) -> tuple[ModelSpec, Provider]:
    """A model that serves the run, such as a judge.

    The user's decoding and model options describe the model under test, so this one takes only
    the device and the API options from them, and the rest from its alias.
    """
    shared = ApiOptions.given_in(job.options)
    if device := ModelOptions.given_in(job.options).get("device"):
        shared["device"] = device
    spec = resolve(name).model_copy(update=shared)
    options = job.options.model_copy(update=dict.fromkeys([*DecodingOptions.model_fields, "name"]))
    return spec, open_model(spec, replace(job, options=options, second_model=True))


def signed_name(spec: ModelSpec, identity: Identity) -> str:
    """A second model's name in a signature, which for a local one leaves out its folder."""
    return f"{Path(spec.model).name}@{identity.weights}" if identity.weights else spec.model
