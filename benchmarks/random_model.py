"""Saves a model of a real one's shape with random weights, for a benchmark that needs no download.

Its tokenizer is trained on the bundled samples, so texts have about their usual number of tokens.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast, logging

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _text(width: int, inner: int, layers: int, heads: int, kv_heads: int, **more: Any) -> Any:
    return more | {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": 32000,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }


_EYE = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "7b": ("llama", _text(4096, 11008, 32, 32, 32)),
    "tiny": ("llama", _text(64, 128, 2, 4, 4)),
    # LFM2-350M's layers, half as many.
    "lfm2": ("lfm2", _text(1024, 6656, 8, 16, 8, full_attn_idxs=[2, 5, 7])),
    # Qwen3.5-0.8B's layers, a third as many.
    "qwen3_5": ("qwen3_5_text", _text(1024, 3584, 8, 8, 2, linear_num_value_heads=16)),
    # Gemma 3 270M's layers, inside the wrapper of the larger models.
    "gemma3": (
        "gemma3",
        {"text_config": _text(640, 2048, 18, 4, 1, sliding_window=512), "vision_config": _EYE},
    ),
}


def save(shape: str, folder: str, layers: int | None = None) -> None:
    config = AutoConfig.for_model(SHAPES[shape][0], **SHAPES[shape][1])
    text = config.get_text_config()
    text.num_hidden_layers = layers or text.num_hidden_layers
    samples = (files("harness.tasks") / "samples").iterdir()
    backend = ByteLevelBPETokenizer()
    special = ["<|im_start|>", "<|im_end|>"]
    texts = [path.read_text() for path in samples if path.is_file()]
    backend.train_from_iterator(texts, min_frequency=1, special_tokens=special, show_progress=False)
    # Every id gets a text, so that replies can be compared.
    layout = json.loads(backend.to_str())
    vocabulary = layout["model"]["vocab"]
    vocabulary |= {f"[{i}]": i for i in range(len(vocabulary), text.vocab_size)}
    PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(layout)),
        eos_token=special[1],
        chat_template=CHATML,
    ).save_pretrained(folder)
    torch.manual_seed(0)
    logging.disable_progress_bar()
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


@contextmanager
def located(model: str) -> Iterator[str]:
    """Yield a model's name as it is, or for `random:SHAPE` a temporary folder with such a model."""
    if not model.startswith("random:"):
        yield model
        return
    with tempfile.TemporaryDirectory() as folder:
        save(model.removeprefix("random:"), folder)
        torch.cuda.empty_cache()
        yield folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--shape", choices=SHAPES, default="7b")
    parser.add_argument("--layers", type=int, help="fewer than the shape has")
    args = parser.parse_args()
    save(args.shape, args.folder, args.layers)


if __name__ == "__main__":
    main()
