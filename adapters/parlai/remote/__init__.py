"""Run by ParlAI's interpreter, which has no `harness` and may be as old as Python 3.8."""
