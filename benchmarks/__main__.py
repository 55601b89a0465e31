"""Runs every benchmark with its defaults, each in a process of its own."""

import subprocess
import sys

NAMES = """
engine llama_cpp startup text inputs growth tuning estimators api lmedr leaderboard
simulate probes lmeval service scale
"""

for name in NAMES.split():
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
