import subprocess
import sys

LATE_WRITERS = """
import atexit, os, sys, types
from harness.cli.main import main

sys.modules["triton"] = types.ModuleType("triton")
atexit.register(os.write, 2, b"leaked 4 instances!")
atexit.register(lambda: print("A late error.", file=sys.stderr))
main(["--version"])
"""


def test_tritons_leak_report_is_dropped_and_pythons_messages_are_not():
    done = subprocess.run([sys.executable, "-c", LATE_WRITERS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "A late error.\n")
