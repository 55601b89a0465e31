"""An OpenAI-compatible server on loopback, which can be told to misbehave.

    with Server(lambda call: "8", latency=0.2) as server:
        ...  # point OPENAI_BASE_URL at server.url

`answer` gets each `Call`, and returns the reply's text or a `Response`.
"""

import json
import re
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    number: int
    """Counts the requests for a completion from 0."""
    path: str
    headers: Mapping[str, str]
    body: dict

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])


class Response(NamedTuple):
    body: object
    status: int = 200
    headers: Mapping[str, str] = {}
    trickle: float = 0.0
    """Seconds between one byte of the body and the next."""


HANG_UP = Response(None, status=0)


def completion(text, finish="stop", refusal=None, reasoning=0, model="served-1"):
    """Each reports 100 prompt tokens, and 5 completion tokens besides its reasoning."""
    message = {"role": "assistant", "content": text, "refusal": refusal}
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 5 + reasoning,
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return Response({"model": model, "choices": [choice], "usage": usage})


def error(status, message, code=None, param=None, **headers):
    body = {"error": {"message": message, "type": "error", "code": code, "param": param}}
    return Response(body, status, {k.replace("_", "-"): str(v) for k, v in headers.items()})


def rate_limit(seconds=0.01):
    return error(429, "Rate limit reached", "rate_limit_exceeded", retry_after=seconds)


def out_of_quota():
    return error(429, "You have no credit left", "insufficient_quota")


def echo(call, logprob=lambda token: -0.5, generated=(" next",)):
    """Answers `/completions` with prompt log-probabilities. A token is a word or a line break."""
    choices = []
    for index, prompt in enumerate(call.body["prompt"]):
        tokens = ["<s>", *re.findall(r"<\|\w+\|>|\n| ?[^\s<]+|.", prompt), *generated]
        logprobs = {"tokens": tokens, "token_logprobs": [None, *map(logprob, tokens[1:])]}
        choices.append({"index": index, "text": "".join(tokens[1:]), "logprobs": logprobs})
    return Response({"choices": choices[::-1]})


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, answer=lambda call: "8", latency=0.0, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.latency, self.key = answer, latency, key
        self.model_card = Response({"id": "model", "object": "model"})
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls, self.answered, self.lookups = [], [], 0
        self.active = self.most_active = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def refusal(self, headers):
        given = headers.get("Authorization")
        if self.key and given != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        return None

    def complete(self, path, headers, body):
        with self.lock:
            self.calls.append(call := Call(len(self.calls), path, headers, body))
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        response = self.refusal(headers) or self.answer(call)
        response = completion(response) if isinstance(response, str) else response
        if response.status == 200:
            time.sleep(self.latency)
        with self.lock:
            self.active -= 1
            self.answered += [call] * (response.status == 200)
        return response


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.lookups += 1
        self._send(self.server.refusal(self.headers) or self.server.model_card)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(self.server.complete(self.path, self.headers, body))

    def _send(self, response):
        if response is HANG_UP:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        is_text = isinstance(response.body, str)
        content = (response.body if is_text else json.dumps(response.body)).encode()
        self.send_response(response.status)
        self.send_header("Content-Type", "text/html" if is_text else "application/json")
        for name, value in {"Content-Length": len(content), **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if not response.trickle:
            self.wfile.write(content)
            return
        for byte in content:
            self.wfile.write(bytes([byte]))
            time.sleep(response.trickle)

    def handle(self):
        with suppress(ConnectionError):  # a client that was killed
            super().handle()

    def log_message(self, *_):
        pass
