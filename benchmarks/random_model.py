"""Saves a model with Llama 7B's shape and random weights, for a GPU that cannot download one.

Its tokenizer is trained on the bundled samples, so texts have about their usual number of tokens.
"""

import argparse
import json
from importlib.resources import files

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--layers", type=int, default=32)
    args = parser.parse_args()

    config = LlamaConfig(num_hidden_layers=args.layers, bos_token_id=0, eos_token_id=1)
    texts = [path.read_text() for path in (files("harness.tasks") / "samples").iterdir()]
    backend = ByteLevelBPETokenizer()
    special = ["<|im_start|>", "<|im_end|>"]
    backend.train_from_iterator(texts, min_frequency=1, special_tokens=special, show_progress=False)
    # Every id gets a text, so that replies can be compared.
    layout = json.loads(backend.to_str())
    vocabulary = layout["model"]["vocab"]
    vocabulary |= {f"[{i}]": i for i in range(len(vocabulary), config.vocab_size)}
    PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(layout)),
        eos_token=special[1],
        chat_template=CHATML,
    ).save_pretrained(args.folder)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(args.folder)


if __name__ == "__main__":
    main()
