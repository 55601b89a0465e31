"""Loads an encoder for training, with a head for a course's labels."""

from typing import Any

import torch
import transformers
from transformers import AutoModelForSequenceClassification

from harness.errors import InputError
from harness.local.loading import Loader

from .course import Course


def with_head(loader: Loader, course: Course, device: torch.device) -> Any:
    """Only the head may be new: any other weight that is missing is an error."""
    config = loader.config()
    own = [course.spelling(config.id2label[index]) for index in range(config.num_labels)]
    labels = own if sorted(map(str, own)) == sorted(course.labels) else course.labels
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "single_label_classification"
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would warn that the new head is new
    try:
        with loader.loading("weights"):
            model, report = AutoModelForSequenceClassification.from_pretrained(
                loader.files.name,
                config=config,
                dtype=torch.float32,
                # On a CPU, the fused kernel's backward pass is the slower one.
                attn_implementation="eager" if device.type == "cpu" else None,
                weights_only=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **loader.arguments,
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    body = f"{model.base_model_prefix}."
    if lost := sorted(name for name in new if name.startswith(body) and "pooler" not in name):
        raise InputError(f"{loader.files.name} lacks {lost[0]}, which would be random.")
    return model
