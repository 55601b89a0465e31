"""LMEDR's ranking beside encoding per candidate, and the output tokens of each augmentation style.

python -m benchmarks.lmedr --model FOLDER [--limit N] [--dtype bfloat16]
"""

import argparse
import tempfile
from pathlib import Path

import torch
from transformers import AutoTokenizer

from benchmarks.timing import header, row, timed
from harness.adapters.augment.styles import STYLES, examples, spliced
from harness.adapters.lmedr.loading import LmedrFiles
from harness.adapters.lmedr.passes import encode
from harness.adapters.lmedr.provider import LmedrProvider
from harness.options import DataOptions
from harness.plugins import registry
from harness.provider import LikelihoodRequest, ModelSpec

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@torch.inference_mode()
def per_candidate(provider, question):
    """A turn's candidates in one padded batch, each with its own persona and dialogue passes."""
    model, inputs = provider.model, provider.source.inputs
    context, replies = inputs.context(question.request), inputs.replies(question.continuations)
    persona, dialogue = (encode(model, [ids] * len(replies)).states for ids in context[:2])
    read = model.read_entailment(persona[:, 0]) + model.read_discourse(dialogue[:, 0])
    rows = [torch.tensor(reply[:-1], device=model.device) for reply in replies]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    states = model.model.decoder(
        inputs_embeds=model.with_read(model.embed([ids])[0], ids, read),
        encoder_hidden_states=dialogue,
        use_cache=False,
    )[0]
    last = states[range(len(rows)), [len(row) - 1 for row in rows]]
    return model.classification_head(last.float())[:, 0].tolist()


def ranking(folder, rounds, dtype):
    provider = LmedrProvider(ModelSpec(model=str(folder), dtype=dtype))
    questions = [LikelihoodRequest(round_.request(), round_.candidates) for round_ in rounds]
    per_candidate(provider, questions[0])  # loads the model, and warms it
    slow, expected = timed(lambda: [per_candidate(provider, q) for q in questions])
    fast, found = timed(lambda: [scores for _, scores in sorted(provider.rank(questions))])
    pairs = (pair for both in zip(expected, found, strict=True) for pair in zip(*both, strict=True))
    gap = max(abs(theirs - ours) for theirs, ours in pairs)
    header("Turns", "Per candidate", "Ours", "Ratio", "Largest difference in a score")
    row([len(rounds), f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.1f}x", f"{gap:.0e}"])


def output_tokens(dialogues):
    """Of a writer that adds the same sentence in each style, and makes no mistake."""
    tokenizer, sentence = AutoTokenizer.from_pretrained(TOKENIZER), examples()[0].sentence
    scripts = [[turn.text for turn in dialogue.turns] for dialogue in dialogues]
    header("Style", f"Mean output tokens over {len(scripts):,} dialogues")
    for name, style in STYLES.items():
        answers = [style.write(turns, spliced(turns, 1, sentence)) for turns in scripts]
        row([name, f"{sum(map(len, tokenizer(answers)['input_ids'])) / len(answers):.1f}"])


def untrained(folder):
    """bart-base with random memories and heads, which costs what a trained one does."""
    source = LmedrFiles(ModelSpec(model="facebook/bart-base"))
    source.load_to_train(torch.device("cpu")).save_pretrained(folder)
    source.tokenizer.save_pretrained(folder)
    return folder


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="An LMEDR folder. Default: an untrained one.")
    parser.add_argument("--limit", type=int, default=2, help="Dialogues to rank.")
    parser.add_argument("--dtype", default="float32")
    options, task = parser.parse_args(arguments), registry.TASKS.get("personachat")
    with tempfile.TemporaryDirectory() as scratch:
        rounds = task.load(DataOptions(limit=options.limit)).rounds
        ranking(options.model or untrained(scratch), rounds, options.dtype)
    output_tokens(task.load(DataOptions(), "train").dialogues)


if __name__ == "__main__":
    main()
