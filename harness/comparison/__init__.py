"""Holds one run against another: `compare` says what changed, and `check` whether that is fine."""
