"""The metrics that need no second model."""
