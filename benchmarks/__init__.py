"""Speed and memory, measured beside the peers. Run them all with `python -m benchmarks`."""
