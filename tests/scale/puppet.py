"""`puppet:FOLDER`, a model that workers can open too, and that does what its folder says."""

import json
import logging
import os
import time
from pathlib import Path

import harness
from harness.provider import Backend, Identity, Likelihoods, Reply

ENTRY_POINTS = "[harness.providers]\npuppet = tests.scale.puppet:BACKEND\n"


def script(**lines):
    """Writes the script, and gives the model's name. Its folder is a relative path on purpose."""
    Path("puppet").mkdir(exist_ok=True)
    Path("puppet/script.json").write_text(json.dumps(lines))
    return "puppet:puppet"


def calls():
    """Each reply that a worker has made: its round's key, and the worker's process."""
    return [json.loads(line) for line in Path("puppet/calls").read_text().splitlines()]


class Tangle(Exception):
    def __init__(self, message, *, knots):
        super().__init__(message)


class Puppet:
    def __init__(self, spec, job):
        self.folder = Path(spec.model.removeprefix("puppet:"))
        self.in_worker = "RAY_RAYLET_PID" in os.environ
        lines = json.loads((self.folder / "script.json").read_text())
        self.script = lines if self.in_worker else {}
        if self.script.get("stillborn"):
            os._exit(1)

    def identity(self):
        return Identity(weights=self.script.get("weights", "strings"))

    def reply(self, requests, decoding):
        for index, request in reversed(list(enumerate(requests))):
            if self.in_worker:
                self._act(list(request.key))
            yield index, Reply(f"{request.key} {decoding.seed} {request.history[-1].text}")

    def likelihoods(self, questions, decoding):
        for index, (_, texts) in enumerate(questions):
            yield index, Likelihoods([-len(text) / 7 for text in texts], [3] * len(texts))

    def rank(self, questions):
        for index, (request, texts) in enumerate(questions):
            yield index, [float(len(text) * request.key[1] % 11) for text in texts]

    def _act(self, key):
        script = self.script
        if key == script.get("die_at"):
            time.sleep(1)  # Ray sends results in the background, and would lose the last few
            os._exit(1)
        if key == script.get("fail_at"):
            if script["error"] == "unpicklable":
                raise Tangle("A string broke.", knots=2)
            raise harness.InputError("A string broke.")
        if key == script.get("warn_at"):
            logging.getLogger("harness.puppet").warning("A string is loose.")
        node = int(os.environ["RAY_RAYLET_PID"])
        if key[1] == 1 and script.get("stall_on") in ("any", node):
            (self.folder / "stalled").touch()
            time.sleep(300)
        while "stall_on" in script and key[1] == 1 and not (self.folder / "stalled").exists():
            time.sleep(0.05)  # or this worker would do everything before the other has started
        call = {"key": key, "pid": os.getpid(), "node": node}
        call |= {"threads": os.getenv("OMP_NUM_THREADS"), "gpus": os.getenv("CUDA_VISIBLE_DEVICES")}
        with (self.folder / "calls").open("a") as log:
            log.write(f"{json.dumps(call)}\n")


BACKEND = Backend({"puppet:FOLDER": ""}, lambda name: name.startswith("puppet:"), Puppet)
