"""Runs ParlAI's own `eval_model` on a local file. Leaves world logs, and reports in out.json."""

import json
import random
import sys
from pathlib import Path


def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError(f"ParlAI reached for the network: {arguments}")


sys.addaudithook(refuse_network)

import torch  # noqa: E402
from parlai.scripts.eval_model import EvalModel  # noqa: E402
from parlai.scripts.train_model import TrainModel  # noqa: E402

kind, data = sys.argv[1:]
TASK = {"task": "fromfile:fbformat", "fromfile_datapath": data, "datapath": "downloads"}
reports = {}


def evaluate(name, **options):
    report = EvalModel.main(**TASK, world_logs=f"{name}.jsonl", **options)
    reports[name] = {key: float(value) for key, value in report.items()}


def train(name, **options):
    random.seed(2)  # the order of the examples
    torch.manual_seed(0)
    size = {"n_layers": 1, "n_heads": 2, "embedding_size": 32, "ffn_size": 32}
    course = {"batchsize": 16, "optimizer": "adam", "learningrate": 0.02, "lr_scheduler": "none"}
    end = {"max_train_steps": 30, "validation_max_exs": 1, "short_final_eval": True}
    TrainModel.main(
        **TASK, model=f"transformer/{name}", model_file=name, **size, **course, **end, **options
    )


if kind == "logs":
    evaluate("single", model="ir_baseline")
    evaluate("batched", model="ir_baseline", batchsize=5)
    evaluate("texts_only", model="ir_baseline", batchsize=5, log_keep_fields="text")
    evaluate("text_format", model="ir_baseline", batchsize=5, save_format="parlai")
    evaluate("cut", model="ir_baseline", batchsize=2, num_examples=12)
    evaluate("echo", model="repeat_query", batchsize=3)
else:
    train("generator", skip_generation=True, label_truncate=16, text_truncate=200)
    train("ranker", candidates="batch", truncate=200)
    evaluate("generator", model_file="generator", skip_generation=False, rank_candidates=True)
    evaluate("ranker", model_file="ranker")
    evaluate("dynamic", model_file="ranker", batchsize=4, dynamic_batching="full")
Path("out.json").write_text(json.dumps(reports))
