"""A small data root."""

import json

TRAIN, VALID = "convai2/train_self_original.txt", "convai2/valid_self_original.txt"
PAIRS, DEV = "dnli/dialogue_nli_train.jsonl", "dnli/dialogue_nli_dev.jsonl"
PAIR = {"id": "0", "label": "positive", "sentence1": "i drink tea .", "sentence2": "i like tea ."}


def write_root(root, dialogues):
    pairs = json.dumps([PAIR])
    for name, text in {TRAIN: dialogues, VALID: dialogues, PAIRS: pairs, DEV: pairs}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root
