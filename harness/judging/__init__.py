"""What every LLM judge needs, whichever plugin it belongs to."""
