"""Conversations with a simulated user, and preferences between two runs' transcripts."""
