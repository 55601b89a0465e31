"""Turns run folders into a leaderboard: one HTML page, or CSV, Markdown, LaTeX or JSON."""
