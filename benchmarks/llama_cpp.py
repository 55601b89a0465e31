"""Greedy LIGHT replies beside a llama.cpp server, on the same weights, dtype, tokens and threads.

LLAMA_SERVER names its binary, and LLAMA_CONVERTER its convert_hf_to_gguf.py. Each of its clients
takes a dialogue at a time with the prompt cache on, which is how it is fastest.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path

import httpx2
import torch

from benchmarks.timing import header, row, timed
from benchmarks.workloads import GREEDY, Replies, warmed_up
from harness.adapters.hf.provider import LocalModel

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
TYPES = {"bfloat16": "bf16", "float32": "f32"}


def converted(ours: LocalModel, dtype: str, folder: Path) -> Path:
    path = folder / f"{Path(ours.spec.model).name}-{TYPES[dtype]}.gguf"
    if not path.exists():
        source = ours.loader.files.weights[0].parent
        command = [sys.executable, os.environ["LLAMA_CONVERTER"], source, "--outfile", path]
        subprocess.run([*command, "--outtype", TYPES[dtype]], check=True, capture_output=True)
    return path


@contextmanager
def serving(model: Path, slots: int, window: int) -> Iterator[httpx2.Client]:
    """Run a server on this machine until the block ends, and yield a client of it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    threads = torch.get_num_threads()
    flags = f"--offline --host 127.0.0.1 --port {port} -t {threads} -np {slots} -c {slots * window}"
    command = [os.environ["LLAMA_SERVER"], "--model", str(model), *flags.split()]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        address = f"http://127.0.0.1:{port}"
        with httpx2.Client(base_url=address, timeout=None, trust_env=False) as client:
            while not _is_ready(client):
                if server.poll() is not None:
                    sys.exit(f"The server ended at once: {' '.join(command)}")
                time.sleep(0.1)
            yield client
    finally:
        server.terminate()
        server.wait()


def _is_ready(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/health").is_success
    return False


def their_replies(client: httpx2.Client, work: Replies, slots: int) -> list[str]:
    def reply(prompt: list[int]) -> str:
        settings = {"n_predict": GREEDY.max_new_tokens, "temperature": 0, "cache_prompt": True}
        answer = client.post("/completion", json={"prompt": prompt, **settings})
        return answer.raise_for_status().json()["content"]

    turns = groupby(zip(work.requests, work.prompts, strict=True), lambda turn: turn[0].key[0])
    dialogues = [[encoded.prompt.tolist() for _, encoded in group] for _, group in turns]
    with ThreadPoolExecutor(slots) as clients:
        answered = clients.map(lambda prompts: list(map(reply, prompts)), dialogues)
        return [text for texts in answered for text in texts]


def match(args: argparse.Namespace, model: str, folder: Path) -> None:
    ours = warmed_up(model, args.dtype)
    work = Replies(ours, args.replied, args.sample)
    weights = converted(ours, args.dtype, folder)
    window = max(len(encoded.prompt) for encoded in work.prompts) + GREEDY.max_new_tokens + 1
    seconds, found = work.run(ours)
    for slots in args.slots:
        with serving(weights, slots, window) as client:
            peer, theirs = timed(partial(their_replies, client, work, slots))
        times = [f"{seconds:.1f} s", f"{peer:.1f} s ({slots} slots)", f"{peer / seconds:.1f}x"]
        row([work.title, Path(model).name, *times, work.agreement(found, theirs)])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--dtype", choices=TYPES, default="bfloat16")
    parser.add_argument("--slots", type=int, nargs="+", default=[8, 12, 24], help="a row for each")
    parser.add_argument("--replied", type=int, default=24, help="LIGHT dialogues")
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--gguf", type=Path, help="a folder that keeps the converted models")
    args = parser.parse_args(arguments)
    if not {"LLAMA_SERVER", "LLAMA_CONVERTER"} <= os.environ.keys():
        print("Left out: set LLAMA_SERVER and LLAMA_CONVERTER.")
        return
    header(f"Work, {args.dtype}", "Model", "Ours", "llama.cpp", "Ratio", "Agreement")
    with tempfile.TemporaryDirectory() as scratch:
        for model in args.models:
            match(args, model, args.gguf or Path(scratch))


if __name__ == "__main__":
    main()
