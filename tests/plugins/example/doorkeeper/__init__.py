"""A task, a metric and a provider for dialogue-harness."""
