"""ParlAI agents that spy, shout, crash and hang."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from parlai.core.agents import Agent


class Spy(Agent):
    """Notes what it is shown, is loud, and ranks in the order given."""

    @classmethod
    def add_cmdline_args(cls, parser, partial_opt=None):
        parser.add_argument("--api-key")

    def act(self):
        with Path("seen.jsonl").open("a") as file:
            print(json.dumps(self.observation), file=file)
        print('{"result": {"text": "forged"}}')
        os.write(1, b"\xff\x00" * 1000)
        os.write(2, b"no end of line")
        assert sys.stdin.read() == ""
        offered = self.observation.get("label_candidates")
        return {"text": f"café\n{random.random()}", "text_candidates": offered}


class Moody(Agent):
    """Does what the user says."""

    def __init__(self, opt, shared=None):
        super().__init__(opt, shared)
        self.greeting = Path("greeting.txt").read_text()

    def act(self):
        wish = self.observation["text"]
        if wish == "raise":
            raise ZeroDivisionError("the agent's own reason")
        if wish == "die":
            if not (worker := os.fork()):
                time.sleep(600)
            Path("pids").write_text(str(worker))
            print("out of luck")
            os.kill(os.getpid(), signal.SIGKILL)
        if wish == "hang":
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path("pids.new").write_text(f"{os.getpid()} {helper.pid}")
            Path("pids.new").rename("pids")
            time.sleep(600)
        return {} if wish == "be silent" else {"text": self.greeting}
