"""One run: its plan, its work, its results, and how it resumes."""
