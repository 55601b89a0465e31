"""Fetching a model's files, from a stand-in for the Hub on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_error(404)


def test_a_mirror_is_reached_under_a_timeout_of_decades():
    command = "-m harness run --task personachat --sample --metrics f1 --model some/model"
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_OFFLINE": "0",
        }
        done = subprocess.run(
            [sys.executable, *command.split()], env=os.environ | settings, capture_output=True
        )
        hub.shutdown()
    assert done.returncode == 2, done.stderr
    assert hub.asked[0] == "/some/model/resolve/main/config.json"
