"""The checks of a character: exact rules, judged rules and probes, and their metrics."""
