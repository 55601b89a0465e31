"""Runs every benchmark with its defaults, each in a process of its own."""

import subprocess
import sys

for name in ("text", "engine", "memory", "tuning", "estimators", "api", "leaderboard"):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
